package acp

import (
	"cmp"
	"iter"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	// maxToolCalls is how many of the latest calls are remembered. News of an
	// older one is taken for a new call.
	maxToolCalls = 1024
	// maxDetailedCalls is how many of those keep their command, diff and output, which can be large.
	maxDetailedCalls = 64
	maxIDBytes       = 1 << 10
	maxWordBytes     = 64
)

// toolCall is the sum of the reports about one call.
type toolCall struct {
	toolSummary

	// These are kept for a permission request that gives only an id.
	command string
	paths   string // one per line
	diff    string
	input   string // the raw input, if it has more than a command or a path
	// incomplete says that one of them has lost a part.
	incomplete bool

	// content is that of a file which the call writes.
	content string
	output  commandOutput
	// recordedInput is the input as the transcript last got it.
	recordedInput string
	// logged says that the log has a line for the call.
	logged bool
}

// toolSummary is what each entry of the transcript says of a call.
type toolSummary struct {
	id, title, kind string
	status          sdk.ToolCallStatus
}

// toolNews is what a report adds to the record of a call, besides its summary.
type toolNews struct {
	isNew               bool
	input, output, diff string
	exitCode            *int
}

// toolTable holds the latest tool calls of a turn.
type toolTable struct {
	byID    map[string]*toolCall
	recent  [maxToolCalls]*toolCall // a ring, indexed by count
	count   int
	current *toolCall
	// shortened holds the ids that markShortened was given and find has yet to see.
	shortened map[string]bool
}

// find returns the call with the given id, and whether it had to be added.
func (t *toolTable) find(id string) (call *toolCall, isNew bool) {
	id = clip(id, maxIDBytes)
	call, known := t.byID[id]
	if !known {
		call = t.add(id)
	}
	if t.shortened[id] {
		delete(t.shortened, id)
		call.incomplete = true
	}
	return call, !known
}

func (t *toolTable) add(id string) *toolCall {
	if t.byID == nil {
		t.byID = make(map[string]*toolCall)
	}
	slot := &t.recent[t.count%maxToolCalls]
	if *slot != nil {
		delete(t.byID, (*slot).id)
	}
	call := &toolCall{toolSummary: toolSummary{id: id, title: "untitled tool call", status: sdk.ToolCallStatusPending}}
	*slot = call
	t.count++
	if id != "" { // Calls without an id have nothing to do with each other.
		t.byID[id] = call
	}
	return call
}

// markShortened makes a call incomplete from the next time that it is found.
func (t *toolTable) markShortened(id string) {
	if t.shortened == nil {
		t.shortened = make(map[string]bool)
	}
	t.shortened[clip(id, maxIDBytes)] = true
}

// outdated returns the newest call that is too old to keep its details, if there is one.
func (t *toolTable) outdated() *toolCall {
	if t.count <= maxDetailedCalls {
		return nil
	}
	return t.recent[(t.count-1-maxDetailedCalls)%maxToolCalls]
}

// all yields the calls that are remembered, oldest first.
func (t *toolTable) all() iter.Seq[*toolCall] {
	return func(yield func(*toolCall) bool) {
		for n := max(t.count-maxToolCalls, 0); n < t.count; n++ {
			if !yield(t.recent[n%maxToolCalls]) {
				return
			}
		}
	}
}

// apply takes in a report, and returns what is new in it.
func (c *toolCall) apply(r *toolReport) toolNews {
	c.title = cmp.Or(c.bound(r.Title), c.title)
	c.kind = cmp.Or(oneLine(r.Kind, maxWordBytes), c.kind)
	c.status = cmp.Or(sdk.ToolCallStatus(oneLine(string(r.Status), maxWordBytes)), c.status)
	c.incomplete = c.incomplete || r.shortened

	input, _ := decode[toolInput](r.RawInput)
	c.command = cmp.Or(c.bound(input.commandLine()), c.command)
	c.paths = cmp.Or(c.bound(strings.Join(r.paths(input), "\n")), c.paths)
	c.content = cmp.Or(c.bound(input.Content), c.content)
	if len(r.RawInput) > 0 {
		c.input = c.bound(otherInput(r.RawInput, input))
	}

	news := toolNews{exitCode: r.exitCode()}
	raw := clip(string(r.RawInput), maxEntryInputBytes)
	if raw != "" && raw != c.recordedInput {
		c.recordedInput, news.input = raw, raw
	}
	diff := c.bound(cmp.Or(r.diff(), opencodeWrite(r.RawOutput, c.content)))
	if diff != "" && diff != c.diff {
		c.diff, news.diff = diff, diff
	}
	c.output.append(r.Meta.TerminalOutput.Data)
	c.output.replace(r.output())
	if c.status == sdk.ToolCallStatusCompleted || c.status == sdk.ToolCallStatusFailed {
		news.output = c.output.takeIfNew()
	}
	return news
}

// bound returns as much of a detail as a permission request can show.
func (c *toolCall) bound(detail string) string {
	c.incomplete = c.incomplete || len(detail) > maxPermissionBytes
	return clip(detail, maxPermissionBytes)
}

// forgetDetails frees all but the summary.
func (c *toolCall) forgetDetails() {
	lost := c.incomplete || c.command+c.paths+c.diff+c.input != "" || len(c.title) > maxEntryInputBytes
	*c = toolCall{toolSummary: c.toolSummary, incomplete: lost, logged: true}
	c.title = strings.Clone(clip(c.title, maxEntryInputBytes))
}

// isPlaceholder reports whether a report only announces a call whose arguments are still to come.
func (c *toolCall) isPlaceholder(r *toolReport) bool {
	input, _ := decode[toolInput](r.RawInput)
	hasArguments := c.command != "" || c.diff != "" || c.input != "" || c.paths != input.Cwd
	return c.status == sdk.ToolCallStatusPending && len(r.RawInput) > 0 && !hasArguments
}

// enters reports whether the call has only just reached a status.
func (c *toolCall) enters(status sdk.ToolCallStatus, before toolSummary) bool {
	return c.status == status && before.status != status
}
