package acp

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	// maxToolCalls is how many of the latest calls are remembered. News of an
	// older one is taken for a new call.
	maxToolCalls = 1024
	maxIDBytes   = 1 << 10
	maxWordBytes = 64
)

// toolCall is the sum of the reports about one call.
type toolCall struct {
	id, title, kind string
	status          sdk.ToolCallStatus
	// command and paths are kept for a permission request that gives only an id.
	command string
	paths   string // one per line
}

// toolTable holds the latest tool calls of a turn.
type toolTable struct {
	byID    map[string]*toolCall
	recent  [maxToolCalls]*toolCall // a ring, indexed by count
	count   int
	current *toolCall
}

// find returns the call with the given id, and whether it had to be added.
func (t *toolTable) find(id string) (*toolCall, bool) {
	id = clip(id, maxIDBytes)
	if call, ok := t.byID[id]; ok {
		return call, false
	}
	if t.byID == nil {
		t.byID = make(map[string]*toolCall)
	}
	slot := &t.recent[t.count%maxToolCalls]
	if *slot != nil {
		delete(t.byID, (*slot).id)
	}
	call := &toolCall{id: id, title: "untitled tool call", status: sdk.ToolCallStatusPending}
	*slot = call
	t.count++
	if id != "" { // Calls without an id have nothing to do with each other.
		t.byID[id] = call
	}
	return call, true
}

func (c *toolCall) apply(r *toolReport) {
	c.title = cmp.Or(clip(r.Title, maxPermissionBytes), c.title)
	c.kind = cmp.Or(oneLine(r.Kind, maxWordBytes), c.kind)
	c.status = cmp.Or(sdk.ToolCallStatus(oneLine(string(r.Status), maxWordBytes)), c.status)

	input, _ := decode[toolInput](r.RawInput)
	c.command = cmp.Or(clip(input.commandLine(), maxPermissionBytes), c.command)
	c.paths = cmp.Or(clip(strings.Join(r.paths(input), "\n"), maxPermissionBytes), c.paths)
}

// enters reports whether the call has only just reached a status.
func (c *toolCall) enters(status sdk.ToolCallStatus, before toolCall) bool {
	return c.status == status && before.status != status
}

// toolInput holds the names that agents give to a tool's command and file. The
// protocol leaves them open.
type toolInput struct {
	Command       json.RawMessage `json:"command"` // a string or an argument list
	Cmd           string          `json:"cmd"`
	Path          string          `json:"path"`
	FilePathSnake string          `json:"file_path"`
	FilePathCamel string          `json:"filePath"`
}

var (
	systemShell = regexp.MustCompile(`^(/usr)?(/bin/)?(ba|z|da)?sh$`)
	bareWord    = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// commandLine returns the command as a person would type it.
func (in toolInput) commandLine() string {
	argv, _ := decode[[]string](in.Command)
	if len(argv) == 0 {
		line, _ := decode[string](in.Command)
		return cmp.Or(line, in.Cmd)
	}
	if len(argv) == 3 && systemShell.MatchString(argv[0]) && (argv[1] == "-c" || argv[1] == "-lc") {
		return argv[2]
	}
	for i, arg := range argv {
		if !bareWord.MatchString(arg) {
			argv[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(argv, " ")
}

// paths returns the files that the report names, sorted.
func (r *toolReport) paths(input toolInput) []string {
	paths := []string{input.Path, input.FilePathSnake, input.FilePathCamel}
	for _, location := range r.Locations {
		paths = append(paths, location.Path)
	}
	contents, _ := decode[[]toolContent](r.Content)
	for _, content := range contents {
		paths = append(paths, content.Path)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), isBlank)
}

// output returns what the tool produced: its text for display if there is any,
// or else its raw output.
func (r *toolReport) output() string {
	var texts []string
	contents, _ := decode[[]toolContent](r.Content)
	for _, content := range contents {
		if content.Content.Text != "" {
			texts = append(texts, content.Content.Text)
		}
	}
	return cmp.Or(strings.Join(texts, "\n"), string(r.RawOutput))
}
