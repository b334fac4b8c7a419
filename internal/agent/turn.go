package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// turn is one turn, as this process runs it.
type turn struct {
	*Runtime
	key    string
	taskID task.ID
	cancel context.CancelCauseFunc
	wake   map[ledger.Topic]bool // guarded by the runtime's mu
	draft  draft

	session session.Session
	task    *task.Task // nil for a turn that has none
	request task.Request
	agent   config.Agent
	// workspace is the agent's own, except for a sandboxed task.
	workspace, agentWorkspace string
	// callerSecrets are the secrets of whoever asked for the task.
	callerSecrets secret.Set
	// history is the end of the transcript, and has the whole of this turn.
	history []task.Message
	// summary stands for all that came before the history.
	summary string
	// steps counts the model's replies to the task, or else in this turn.
	steps int

	// mcpTools are those of the user's servers, and mcpProblems tells of servers that gave none.
	mcpTools    []Tool
	mcpProblems string

	// images are those that the turn has read, by their paths.
	images map[string]model.Image
	// system is the system prompt, once it has been written.
	system string
	// models are those that the turn has asked, by their names in the config.
	models map[string]*chatModel
	// fallback is the fallback model that last answered. It is asked first until fallbackUntil.
	fallback      string
	fallbackUntil task.Time
	outage        session.Outage
	// garbled counts the replies in a row that had to be asked for again, and flaw is that of the last.
	garbled int
	flaw    string
}

// run carries the turn on from what is stored, until it ends, pauses or the gateway stops.
func (t *turn) run(ctx context.Context) {
	stopped, unwatch := t.Ledger.Watch(session.TopicStop(t.key))
	defer unwatch()
	var open bool
	if err := t.retryLedger(func() (err error) { open, err = t.load(t.ctx); return err }); err != nil || !open {
		return
	}
	if t.task == nil { // A task's turn is stopped by the engine instead.
		id := t.session.Turn.ID
		t.turns.Go(func() { t.cancelOnStop(ctx, stopped, id) })
	}
	if t.session.TombstonedAt != 0 {
		t.finish(t.failure(task.Lost,
			"the gateway died each time that its turn was resumed, so the turn was given up after three resumes"))
		return
	}
	until := t.deadline()
	if until != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, until.Sub(t.Ledger.Now()), errTimedOut)
		defer cancel()
	}
	end, err := t.runSteps(ctx)
	if err == nil {
		err = t.complete(ctx, end)
	}
	cause := context.Cause(ctx)
	switch {
	case err == nil, errors.Is(err, session.ErrTurnOver), errors.Is(err, errPaused):
	case t.ctx.Err() == nil && isDatabaseDown(err):
		// As after a crash, it is run again from what is stored, once that can be read.
	case t.ctx.Err() != nil:
		// If this fails, the stop counts as a crash.
		_ = session.SuspendTurn(context.WithoutCancel(ctx), t.Ledger, t.session)
	case errors.Is(cause, errCancelled):
		t.finish(t.failure(task.Cancelled, "it was cancelled"))
	case errors.Is(cause, errTimedOut):
		why := "timed out after " + plain.Duration(t.request.Timeout())
		if t.outage.Cause != "" {
			why += ", while it waited for " + t.outage.Cause
		}
		t.finish(t.failure(task.TimedOut, why))
	default:
		t.finish(t.failure(task.Failed, err.Error()))
	}
}

// cancelOnStop cancels the turn with this id once a person has stopped it, through any gateway.
func (t *turn) cancelOnStop(ctx context.Context, stopped <-chan struct{}, id string) {
	for {
		select {
		case <-stopped:
			if s, _, err := session.Find(ctx, t.Ledger.Reader, t.key); err == nil &&
				(s.Turn == nil || s.Turn.ID != id) {
				t.cancel(errCancelled)
			}
		case <-ctx.Done():
			return
		}
	}
}

// isDatabaseDown reports an error that comes from an unreachable database, and not from the work.
func isDatabaseDown(err error) bool {
	return errors.Is(err, ledger.ErrUnreachable) || api.HasCode(err, api.CodeUnavailable)
}

// load reads the turn, and reports whether it is still open.
func (t *turn) load(ctx context.Context) (open bool, err error) {
	t.session, _, err = session.Find(ctx, t.Ledger.Reader, t.key)
	if !t.session.Busy || t.session.TaskID != t.taskID {
		return false, err
	}
	if t.session.Turn == nil {
		return false, session.BeginChatTurn(ctx, t.Ledger, t.key) // That frees a session whose turn cannot be read.
	}
	if t.taskID != "" {
		own, err := t.Ledger.Task(ctx, t.taskID)
		if err != nil || own.PausedAt != 0 { // A paused task's turn waits for it to leave the queue.
			return false, err
		}
		t.task, t.steps = &own, own.Usage.Steps
		if t.callerSecrets, err = t.Work.SecretsOf(ctx, own.ID); err != nil {
			return false, err
		}
		// Its prompt is in the transcript, so a damaged request costs only its limits.
		if t.request, err = t.Ledger.Request(ctx, own.ID); err != nil && !errors.Is(err, ledger.ErrDamaged) {
			return false, err
		}
	}
	t.agent, _ = t.Config().Agent(t.session.AgentID) // One that is gone has no model, which the turn reports.
	if err := t.readHistory(ctx); err != nil {
		return false, err
	}
	if t.task == nil {
		t.steps = len(slices.DeleteFunc(t.ownMessages(), func(m task.Message) bool {
			return m.Role != task.RoleAssistant
		}))
	}
	t.outage = t.session.Turn.Outage
	// A turn that only waits, for another task or for a model, cannot be what killed the gateway.
	_, calls := t.pendingCalls()
	waits := t.outage.Since != 0 || len(calls) > 0 && t.tool(calls[0].Name).waits
	t.session, err = session.ResumeTurn(ctx, t.Ledger, t.session, !waits)
	return err == nil, err
}

// deadline returns when the task's attempt must be over, or zero.
func (t *turn) deadline() task.Time {
	if t.request.TimeoutMs == 0 {
		return 0
	}
	return cmp.Or(t.task.AttemptStartedAt, t.task.StartedAt).Add(t.request.Timeout())
}

// retryLedger repeats a call to the ledger until it works or is refused, so that a turn
// survives a full disk.
func (t *turn) retryLedger(use func() error) error {
	backoff := pace.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
	for {
		err := use()
		if err == nil || errors.Is(err, session.ErrTurnOver) || errors.Is(err, ledger.ErrConflict) ||
			t.ctx.Err() != nil {
			return err
		}
		if backoff.Tries() == 0 {
			t.Log.Warn("a turn cannot use the ledger; trying again", "session", t.key, "error", err)
		}
		pace.Sleep(t.ctx, backoff.Next())
	}
}

// store commits a step.
func (t *turn) store(m session.TurnUpdate) error {
	m.ID = rand.Text()
	return t.retryLedger(func() error {
		// What is paid for or done is stored, even while the gateway stops.
		added, err := session.UpdateTurn(context.WithoutCancel(t.ctx), t.Ledger, t.session, m)
		t.history = append(t.history, added...)
		return err
	})
}

// runSteps goes back and forth between the model and the tools until the model has
// answered. The answer's step is not stored yet.
func (t *turn) runSteps(ctx context.Context) (end session.TurnEnd, err error) {
	if t.agentWorkspace, err = t.Root.Workspace(t.agent.ID, t.agent.Workspace); err != nil {
		return end, err
	}
	t.workspace = t.agentWorkspace
	if t.IsSandboxedTask() {
		t.workspace = sandboxedWorkspace(t.agentWorkspace, *t.task)
	}
	if t.task != nil && t.task.Worktree != nil {
		t.workspace = t.task.Worktree.Path
	}
	t.loadMCPTools(ctx)
	for ctx.Err() == nil {
		asked, calls := t.pendingCalls()
		if len(calls) > 0 {
			if err := t.callTool(ctx, asked, calls); err != nil {
				return end, err
			}
			continue
		}
		end.Yielded = t.yielded()
		if end.Yielded {
			return end, nil
		}
		own := t.ownMessages()
		if len(own) > 0 && own[len(own)-1].Role == task.RoleAssistant {
			return end, nil // It had answered before a restart.
		}
		if err := t.checkBudgets(ctx); err != nil {
			return end, err
		}
		reply, step, err := t.ask(ctx)
		if err != nil {
			return end, err
		}
		seam.At(seam.ModelReplied)
		if reply.Stop != model.Finished {
			// Half an answer is no result, and half a call must not run.
			step.Messages, step.Progress = nil, ""
			if err := cmp.Or(t.store(step), t.reject(reply)); err != nil {
				return end, err
			}
			continue
		}
		t.garbled, t.flaw = 0, ""
		if len(reply.Calls) == 0 {
			end.TurnUpdate = step
			return end, nil
		}
		if err := t.store(step); err != nil {
			return end, err
		}
	}
	return end, ctx.Err()
}

// dir returns where the turn's commands run.
func (t *turn) dir() string {
	if t.request.Dir != "" {
		return string(t.request.Dir)
	}
	return t.workspace
}

func (t *turn) secrets() secret.Set { return slices.Concat(t.Secrets(), t.callerSecrets) }

// oneLine makes text fit for one line of a task's record.
func (t *turn) oneLine(text string) string { return plain.Cut(plain.Line(t.secrets().Hide(text)), 500) }

// ownMessages returns a copy of the messages of this turn that a model sees.
func (t *turn) ownMessages() []task.Message {
	return slices.DeleteFunc(slices.Clone(t.history), func(m task.Message) bool {
		return m.Seq < t.session.Turn.First || m.Role == task.RoleNotice
	})
}

// lastStep returns the model's last message in this turn, and what has come since.
func (t *turn) lastStep() (asked task.Message, since []task.Message) {
	own := t.ownMessages()
	for i, m := range slices.Backward(own) {
		if m.Role == task.RoleAssistant {
			return m, own[i+1:]
		}
	}
	return asked, nil
}

// pendingCalls returns the calls that have no result yet, and the message they are in.
func (t *turn) pendingCalls() (task.Message, []task.ToolCall) {
	asked, since := t.lastStep()
	return asked, slices.DeleteFunc(slices.Clone(asked.Calls), func(c task.ToolCall) bool {
		return slices.ContainsFunc(since, func(m task.Message) bool { return m.CallID == c.ID })
	})
}

// yielded reports whether the model's last step was to wait for its tasks, with
// nothing to steer it since.
func (t *turn) yielded() bool {
	asked, since := t.lastStep()
	return !slices.ContainsFunc(since, func(m task.Message) bool { return m.Role != task.RoleTool }) &&
		slices.ContainsFunc(asked.Calls, func(c task.ToolCall) bool {
			return c.Name == yieldTool && slices.ContainsFunc(since, func(m task.Message) bool {
				return m.CallID == c.ID && !m.Failed
			})
		})
}
