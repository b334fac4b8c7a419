package acp

import (
	"context"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand-run/errand/task"
)

// maxPermissionBytes bounds a request that can be put to a person.
const maxPermissionBytes = 256 << 10

// refusal is a permission that the agent did not get.
type refusal struct {
	permission Permission
	answer     Answer
	// spokeAfter says that the agent has had something to say since.
	spokeAfter bool
}

// requestPermission blocks until the request is answered. ctx ends if the
// agent withdraws it.
func (t *activeTurn) requestPermission(ctx context.Context, request *permissionRequest) sdk.RequestPermissionOutcome {
	id, permission, ok := t.openRequest(request)
	if !ok {
		return sdk.NewRequestPermissionOutcomeCancelled()
	}
	outcome, answer := choose(request.Options, t.decide(ctx, permission))
	t.closeRequest(id, permission, answer)
	if t.ctx.Err() != nil {
		// Told in the other order, the agent would try to carry on without the tool.
		t.sendCancel()
	}
	return outcome
}

// openRequest records a request, unless the turn is over.
func (t *activeTurn) openRequest(request *permissionRequest) (toolID string, p Permission, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return "", Permission{}, false
	}
	t.started.Store(true)
	t.asking.Add(1)
	call := t.useTool(&request.ToolCall)
	t.answer.end()
	p = describe(call, t.dir)
	t.rec.permission(call.id, p)
	return call.id, p, true
}

func (t *activeTurn) closeRequest(toolID string, p Permission, answer Answer) {
	defer t.asking.Done()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rec.answer(toolID, p, answer)
	if answer.Decision != Allow {
		t.refusal = &refusal{permission: p, answer: answer}
	}
}

func (t *activeTurn) decide(request context.Context, p Permission) Answer {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(request, cancel)()

	answer := Answer{Decision: Deny}
	switch {
	case t.settings.ReadOnly:
		answer.Reason = "--read-only"
	case p.incomplete && t.settings.Approve != task.ApproveAll:
		answer.Reason = "it is over 256 KiB, which is too large to show whole"
	case t.ask == nil:
		answer.Reason = "there is nobody to ask"
	case ctx.Err() == nil:
		answer = t.ask(ctx, p)
	}
	if ctx.Err() != nil { // An approval that loses the race with a cancel is void.
		return Answer{Decision: Cancelled}
	}
	return answer
}

// choose returns the outcome to send, and the answer that it amounts to. It
// goes by kind because the ids and order of options differ between agents.
func choose(options []sdk.PermissionOption, answer Answer) (sdk.RequestPermissionOutcome, Answer) {
	switch answer.Decision {
	case Cancelled:
		return sdk.NewRequestPermissionOutcomeCancelled(), answer
	case Allow:
		outcome := firstOf(options, sdk.PermissionOptionKindAllowOnce, sdk.PermissionOptionKindAllowAlways)
		if outcome.Selected != nil {
			return outcome, answer
		}
		answer.Reason = "the agent offered no way to allow it"
	}
	answer.Decision = Deny
	return firstOf(options, sdk.PermissionOptionKindRejectOnce, sdk.PermissionOptionKindRejectAlways), answer
}

// firstOf selects an option of the earliest kind on offer, or else cancels.
func firstOf(options []sdk.PermissionOption, kinds ...sdk.PermissionOptionKind) sdk.RequestPermissionOutcome {
	for _, kind := range kinds {
		for _, option := range options {
			if option.Kind == kind {
				return sdk.NewRequestPermissionOutcomeSelected(option.OptionId)
			}
		}
	}
	return sdk.NewRequestPermissionOutcomeCancelled()
}

// describe says what a call would do. The title alone will not serve: it can
// be as vague as "Run the tests", whatever the command. dir, the agent's own, goes unsaid.
func describe(call *toolCall, dir string) Permission {
	lines := []string{call.title}
	if !strings.Contains(call.title, call.command) {
		lines = append(lines, "command: "+call.command)
	}
	for path := range strings.SplitSeq(call.paths, "\n") {
		if path != dir && !strings.Contains(call.title, path) {
			lines = append(lines, "path: "+path)
		}
	}
	summary := oneLine(spellOut(strings.Join(lines, " ")), maxTitleBytes)
	if call.diff != "" {
		lines = append(lines, strings.TrimSuffix(call.diff, "\n"))
	} else if call.input != "" {
		lines = append(lines, "input: "+call.input)
	}
	text := spellOut(strings.Join(lines, "\n"))
	return Permission{
		Title:      clip(text, maxPermissionBytes),
		summary:    summary,
		incomplete: call.incomplete || len(text) > maxPermissionBytes,
	}
}
