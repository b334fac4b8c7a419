package acp

import (
	"context"
	"sync"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
)

// activeTurn is what is known of a prompt in progress.
type activeTurn struct {
	session sdk.SessionId
	onTool  func(ToolUse)
	ask     func(context.Context, Permission) Answer

	// ctx ends, by stop or with its parent, when the turn is cancelled or over.
	ctx  context.Context
	stop context.CancelFunc
	// sendCancel returns once session/cancel has been sent, by whichever caller.
	sendCancel func()
	// started says that the agent has shown it is working on the prompt.
	started atomic.Bool
	// asking counts the open permission requests.
	asking sync.WaitGroup

	mu      sync.Mutex // guards the fields below until finish returns
	over    bool
	rec     *recorder
	answer  lastMessage
	tools   toolTable
	refusal *refusal // the latest
}

func newActiveTurn(ctx context.Context, id sdk.SessionId, t Turn, rec *recorder, sendCancel func()) *activeTurn {
	ctx, stop := context.WithCancel(ctx)
	return &activeTurn{
		session: id, onTool: t.OnTool, ask: t.Ask,
		ctx: ctx, stop: stop, sendCancel: sendCancel, rec: rec,
	}
}

// finish closes the turn. Nothing is recorded or called after it returns.
func (t *activeTurn) finish() {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	t.stop()
	t.asking.Wait()
}

func (t *activeTurn) update(u *update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return
	}
	switch u.Type {
	case "agent_message_chunk":
		t.say(u.MessageID, u.text())
	case "agent_thought_chunk":
		t.rec.thought(u.text())
	case "tool_call", "tool_call_update":
		t.useTool(&u.toolReport)
	case "plan", "plan_update", "compaction_update":
		// Not recorded, but a sign of work.
	default:
		// Lists of commands, modes and the like also come from an idle agent.
		return
	}
	t.started.Store(true)
}

func (t *activeTurn) say(messageID, text string) {
	text = plain(text)
	if text == "" {
		return
	}
	if t.answer.switchTo(messageID) {
		text = "\n\n" + text
	}
	t.answer.add(text)
	t.rec.message(text)
	if t.refusal != nil && !isBlank(text) {
		t.refusal.spokeAfter = true
	}
}

// useTool takes in a report and returns the call that it is about. Any report
// may be the first: some agents name a call only in a permission request.
func (t *activeTurn) useTool(report *toolReport) *toolCall {
	call, isNew := t.tools.find(report.ID)
	before := *call
	call.apply(report)
	t.rec.tool(call, report, isNew)

	// Only a new call ends a message. An old one may finish in mid-sentence.
	if isNew {
		t.answer.end()
	}
	// Some agents announce a call before they know its arguments.
	retitled := call.title != before.title
	if isNew || retitled && before.status == sdk.ToolCallStatusPending {
		t.rec.note("tool", call.title)
	}
	if call.enters(sdk.ToolCallStatusFailed, before) {
		t.rec.note("tool failed", call.title)
	}

	isCurrent := call == t.tools.current
	if isNew || isCurrent && retitled || !isCurrent && call.enters(sdk.ToolCallStatusInProgress, before) {
		t.tools.current = call
		if t.onTool != nil {
			t.onTool(ToolUse{Title: oneLine(call.title, maxTitleBytes), Kind: call.kind, Count: t.tools.count})
		}
	}
	return call
}
