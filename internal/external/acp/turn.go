package acp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	sdk "github.com/coder/acp-go-sdk"
)

// activeTurn is what is known of a prompt in progress.
type activeTurn struct {
	session  *session
	dir      string
	settings Settings
	onTool   func(ToolUse)
	ask      func(context.Context, Permission) Answer

	// ctx ends, by stop or with its parent, when the turn is cancelled or over. A *Failure
	// that is given to stop becomes the turn's outcome.
	ctx  context.Context
	stop context.CancelCauseFunc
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
	// cost is what the turn has added to the session's, in US dollars.
	cost     float64
	meter    tokenMeter
	codex    codexSignals
	gemini   geminiSignals
	opencode opencodeSignals
}

func newActiveTurn(ctx context.Context, s *session, t Turn, rec *recorder) *activeTurn {
	ctx, stop := context.WithCancelCause(ctx)
	return &activeTurn{
		session: s, dir: t.Dir, settings: t.Settings, onTool: t.OnTool, ask: t.Ask,
		ctx: ctx, stop: stop, sendCancel: s.canceller(), rec: rec,
	}
}

// whyStopped returns the outcome of a turn whose context has ended.
func (t *activeTurn) whyStopped() *Failure {
	if failure, ok := errors.AsType[*Failure](context.Cause(t.ctx)); ok {
		return failure
	}
	return promptFailure(causeCancelled)
}

// finish closes the turn. Nothing is recorded or called after it returns.
func (t *activeTurn) finish() {
	t.mu.Lock()
	t.over = true
	for call := range t.tools.all() {
		t.recordPendingOutput(call)
	}
	t.mu.Unlock()
	t.stop(nil)
	t.asking.Wait()
}

func (t *activeTurn) update(u *update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return
	}
	t.observeSignals(u)
	t.meter.observe(u, t.session.agentName)
	if t.observeSession(u) {
		return // These also come from an idle agent, so they are no sign of work.
	}
	switch u.Type {
	case "agent_message_chunk":
		t.say(u.MessageID, u.text())
	case "agent_thought_chunk":
		if u.Meta.Retry {
			t.answer.discard()
			t.rec.note("notice", "the model's reply broke off, and is asked for again")
		}
		t.rec.thought(u.text())
	case "tool_call", "tool_call_update":
		t.useTool(&u.toolReport)
	case "plan", "plan_update", "compaction_update":
		// Not recorded, but a sign of work.
	default:
		return
	}
	t.started.Store(true)
}

// observeSignals looks for the signs of a failed model that each agent has of its own.
func (t *activeTurn) observeSignals(u *update) {
	switch t.session.agentName {
	case geminiName:
		t.gemini.observe(u)
	case opencodeName:
		if t.opencode.observe(u) {
			t.stop(promptFailure(causeModelFailed + "its replies keep breaking off"))
		}
	default:
		t.codex.observe(u) // Its signals bear its name, so they are known in any wrapper.
	}
}

// observeSession takes in an update about the session as a whole, and reports whether u was one.
func (t *activeTurn) observeSession(u *update) bool {
	options := &t.session.options
	switch u.Type {
	case "notice":
		t.rec.note("notice", strings.TrimSuffix(u.Title+": "+u.Description, ": "))
	case "usage_update":
		if u.Cost.Currency == "USD" {
			t.cost += addedCost(t.session.conversation.Cost, u.Cost.Amount)
			t.session.conversation.Cost = u.Cost.Amount
		}
		t.stopAtBudget()
	case "config_option_update":
		options.update(u.ConfigOptions)
		t.enterMode(options.mode.current)
	case "current_mode_update":
		t.enterMode(u.CurrentModeID)
	default:
		mode, ok := geminiModeUpdate(u)
		if !ok || t.session.agentName != geminiName {
			return false
		}
		t.enterMode(mode)
	}
	return true
}

// enterMode notes the agent's mode, and stops an agent that has left the turn's limits.
func (t *activeTurn) enterMode(mode string) {
	modes := modesOf(t.session.options.mode)
	t.session.options.mode.current = oneLine(mode, maxWordBytes)
	if modes.escapes(mode, t.settings) {
		t.stop(promptFailure(fmt.Sprintf(
			"the agent moved to the mode %q, which the task does not allow, and was stopped",
			t.session.options.mode.current)))
	}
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

// noteShortened notes that a permission request about a call was too large to read whole.
func (t *activeTurn) noteShortened(toolID string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tools.markShortened(toolID)
}

// useTool takes in a report and returns the call that it is about. Any report
// may be the first: some agents name a call only in a permission request.
func (t *activeTurn) useTool(report *toolReport) *toolCall {
	call, isNew := t.tools.find(report.ID)
	before := call.toolSummary
	news := call.apply(report)
	news.isNew = isNew
	// A piece of a command's output is no entry of its own. It is kept until the command ends.
	if news != (toolNews{}) || call.toolSummary != before {
		t.rec.tool(call, news)
	}

	// Only a new call ends a message. An old one may finish in mid-sentence.
	if isNew {
		t.answer.end()
	}
	retitled := call.title != before.title
	if !call.logged && !call.isPlaceholder(report) || retitled && !isNew && before.status == sdk.ToolCallStatusPending {
		call.logged = true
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
	old := t.tools.outdated()
	if isNew && old != nil {
		t.recordPendingOutput(old)
		old.forgetDetails()
	}
	return call
}

// recordPendingOutput records what a command that has not ended has printed so far.
func (t *activeTurn) recordPendingOutput(call *toolCall) {
	output := call.output.takeIfNew()
	if output != "" {
		t.rec.tool(call, toolNews{output: output})
	}
}
