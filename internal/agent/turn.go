package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/model"
	"github.com/errand-run/errand/internal/pace"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/seam"
	"github.com/errand-run/errand/internal/secret"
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

	session   ledger.Session
	task      *task.Task // nil for a turn that has none
	request   task.Request
	agent     config.Agent
	workspace string
	// callers are the secrets of whoever asked for the task.
	callers secret.Set
	// history is the end of the transcript, and has the whole of this turn.
	history []task.Message
	// steps counts the model's replies to the task, or else in this turn.
	steps int
}

func (t *turn) run(ctx context.Context) {
	stopped, unwatch := t.Ledger.Watch(ledger.TopicStop(t.key))
	defer unwatch()
	var open bool
	if err := t.persist(func() (err error) { open, err = t.load(t.ctx); return err }); err != nil || !open {
		return
	}
	if t.task == nil { // A task's turn has a supervisor for that.
		id := t.session.Turn.ID
		t.turns.Go(func() { t.heed(ctx, stopped, id) })
	}
	if t.session.TombstonedAt != 0 {
		t.finish(t.failure(task.Lost, "the gateway died each time that its turn was resumed, so the turn was given up after three resumes"))
		return
	}
	if until := t.deadline(); until != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, until.Sub(t.Ledger.Now()), errTimedOut)
		defer cancel()
	}
	end, err := t.converse(ctx)
	if err == nil {
		err = t.conclude(ctx, end)
	}
	switch cause := context.Cause(ctx); {
	case err == nil, errors.Is(err, ledger.ErrTurnOver):
	case t.ctx.Err() == nil && isOutage(err):
		// As after a crash, it is run again from what is stored, once that can be read.
	case t.ctx.Err() != nil:
		_ = t.Ledger.Suspend(context.WithoutCancel(ctx), t.session) // At worst the resume counts against it.
	case errors.Is(cause, errCancelled):
		t.finish(t.failure(task.Cancelled, "it was cancelled"))
	case errors.Is(cause, errTimedOut):
		t.finish(t.failure(task.TimedOut, "timed out after "+describe.Duration(t.request.Timeout())))
	default:
		t.finish(t.failure(task.Failed, err.Error()))
	}
}

// heed breaks off what the turn is waiting for once it has been stopped, through any gateway.
func (t *turn) heed(ctx context.Context, stopped <-chan struct{}, id string) {
	for {
		select {
		case <-stopped:
			if s, _, err := t.Ledger.FindSession(ctx, t.key); err == nil && (s.Turn == nil || s.Turn.ID != id) {
				t.cancel(errCancelled)
			}
		case <-ctx.Done():
			return
		}
	}
}

// isOutage reports a database that is away, which says nothing about the work.
func isOutage(err error) bool {
	return errors.Is(err, ledger.ErrUnreachable) || api.HasCode(err, api.CodeUnavailable)
}

// load reads the turn, and reports whether it is still open.
func (t *turn) load(ctx context.Context) (open bool, err error) {
	if t.session, _, err = t.Ledger.FindSession(ctx, t.key); !t.session.Busy || t.session.TaskID != t.taskID {
		return false, err
	}
	if t.session.Turn == nil {
		return false, t.Ledger.BeginTurn(ctx, t.key) // That frees a session whose turn cannot be read.
	}
	if t.taskID != "" {
		own, err := t.Ledger.Task(ctx, t.taskID)
		if err != nil {
			return false, err
		}
		t.task, t.steps = &own, own.Usage.Steps
		if t.callers, err = t.Work.SecretsOf(ctx, own.ID); err != nil {
			return false, err
		}
		// Its prompt is in the transcript, so a damaged request costs only its limits.
		if t.request, err = t.Ledger.Request(ctx, own.ID); err != nil && !errors.Is(err, ledger.ErrDamaged) {
			return false, err
		}
	}
	t.agent, _ = t.Config().Agent(t.session.AgentID) // One that is gone has no model, which the turn reports.
	if t.history, err = t.readHistory(ctx); err != nil {
		return false, err
	}
	if t.task == nil {
		t.steps = len(slices.DeleteFunc(t.own(), func(m task.Message) bool { return m.Role != task.RoleAssistant }))
	}
	// A turn that only waits for another task cannot be what killed the gateway.
	_, calls := t.unanswered()
	t.session, err = t.Ledger.Resume(ctx, t.session, len(calls) == 0 || !t.tool(calls[0].Name).waits)
	return err == nil, err
}

// deadline returns when the task's attempt must be over, or zero.
func (t *turn) deadline() task.Time {
	if t.request.TimeoutMs == 0 {
		return 0
	}
	return cmp.Or(t.task.AttemptStartedAt, t.task.StartedAt).Add(t.request.Timeout())
}

// persist repeats a use of the ledger until it works, as it will when a full disk has
// room again.
func (t *turn) persist(use func() error) error {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := use()
		if err == nil || errors.Is(err, ledger.ErrTurnOver) || errors.Is(err, ledger.ErrConflict) || t.ctx.Err() != nil {
			return err
		}
		if pause == 50*time.Millisecond {
			t.Log.Warn("a turn cannot use the ledger; trying again", "session", t.key, "error", err)
		}
		pace.Sleep(t.ctx, pause)
	}
}

// store commits a step.
func (t *turn) store(m ledger.Move) error {
	m.ID = rand.Text()
	return t.persist(func() error {
		// What is paid for or done is stored, even while the gateway stops.
		added, err := t.Ledger.Move(context.WithoutCancel(t.ctx), t.session, m)
		t.history = append(t.history, added...)
		return err
	})
}

// converse goes back and forth between the model and the tools until the model has
// answered. The answer's move is not stored yet.
func (t *turn) converse(ctx context.Context) (end ledger.TurnEnd, err error) {
	if t.workspace, err = t.Root.Workspace(t.agent.ID, t.agent.Workspace); err != nil {
		return end, err
	}
	for ctx.Err() == nil {
		if asked, calls := t.unanswered(); len(calls) > 0 {
			if err := t.use(ctx, asked, calls); err != nil {
				return end, err
			}
			continue
		}
		if end.Yielded = t.yielded(); end.Yielded {
			return end, nil
		}
		if own := t.own(); len(own) > 0 && own[len(own)-1].Role == task.RoleAssistant {
			return end, nil // It had answered before a restart.
		}
		if err := t.checkBudgets(ctx); err != nil {
			return end, err
		}
		reply, move, err := t.ask(ctx)
		if err != nil {
			return end, err
		}
		seam.At(seam.ModelReplied)
		if reply.Stop != model.Finished {
			move.Messages = nil // Half an answer is no result, and half a call must not run.
			return end, cmp.Or(t.store(move), stopped(reply))
		}
		if len(reply.Calls) == 0 {
			end.Move = move
			return end, nil
		}
		if err := t.store(move); err != nil {
			return end, err
		}
	}
	return end, ctx.Err()
}

func stopped(reply model.Reply) error {
	if reply.Stop == model.Refused {
		return errors.New(describe.Join("the model refused", plain.Fit(reply.Text, 200)))
	}
	return errors.New("the model's reply was cut off at its length limit; ask for less at once")
}

// ask gets the model's next reply.
func (t *turn) ask(ctx context.Context) (reply model.Reply, move ledger.Move, err error) {
	settings := t.Config()
	provider, name, err := settings.ChatModel(t.agent)
	if err != nil {
		return reply, move, err
	}
	to := model.Provider{
		Name: provider.Name, API: model.API(provider.API), BaseURL: provider.BaseURL, Silence: provider.Timeout.Duration,
		Key: strings.TrimSpace(settings.Getenv(provider.APIKeyEnv)), KeyEnv: provider.APIKeyEnv,
	}
	request := model.Request{
		Model: name, System: t.instructions(), Tools: t.offer(),
		OnText: func(piece string) {
			t.draft.add(piece)
			t.Ledger.Wake(ledger.TopicSession(t.key))
		},
		OnRetry: func(cause string, wait time.Duration) {
			t.draft.reset()
			if t.task != nil {
				_ = t.store(ledger.Move{Progress: t.line(fmt.Sprintf("asking the model again in %s: %s", describe.Duration(wait), cause))})
			}
		},
	}
	defer t.draft.reset()
	request.Messages = t.fit(t.room(request))
	reply, err = model.Complete(ctx, to, request)
	// The model's context is smaller than context_tokens says.
	for errors.Is(err, model.ErrContextFull) {
		sent := size(request.Messages)
		if request.Messages = t.fit(sent / 2); size(request.Messages) > sent*9/10 {
			break
		}
		reply, err = model.Complete(ctx, to, request)
	}
	if err != nil {
		return reply, move, err
	}

	t.steps++
	price, secrets := provider.Prices[name], t.secrets()
	message := task.Message{Role: task.RoleAssistant, Text: secrets.Hide(reply.Text)}
	for _, c := range reply.Calls {
		message.Calls = append(message.Calls, task.ToolCall{ID: c.ID, Name: c.Name, Arguments: secrets.Hide(c.Arguments)})
	}
	move = ledger.Move{
		Messages: []task.Message{message}, Day: t.agent.Day(t.Ledger.Now().Time()),
		Usage: task.Usage{
			InputTokens: reply.InputTokens, OutputTokens: reply.OutputTokens, Steps: 1,
			Cost: (float64(reply.InputTokens)*price.Input + float64(reply.OutputTokens)*price.Output) / 1e6,
		},
	}
	if len(message.Calls) > 0 {
		move.Progress = t.line("using " + message.Calls[0].Name)
	}
	return reply, move, nil
}

func (t *turn) secrets() secret.Set { return slices.Concat(t.Secrets(), t.callers) }

// line makes text fit for one line of a task's record.
func (t *turn) line(text string) string { return plain.Cut(plain.Line(t.secrets().Hide(text)), 500) }

// own returns a copy of the messages of this turn that a model sees.
func (t *turn) own() []task.Message {
	return slices.DeleteFunc(slices.Clone(t.history), func(m task.Message) bool { return m.Seq < t.session.Turn.First || m.Role == task.RoleNotice })
}

// lastStep returns the model's last message in this turn, and what has come since.
func (t *turn) lastStep() (asked task.Message, since []task.Message) {
	own := t.own()
	for i, m := range slices.Backward(own) {
		if m.Role == task.RoleAssistant {
			return m, own[i+1:]
		}
	}
	return asked, nil
}

// unanswered returns the calls that have no result yet, and the message they are in.
func (t *turn) unanswered() (task.Message, []task.ToolCall) {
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
			return c.Name == yieldTool && slices.ContainsFunc(since, func(m task.Message) bool { return m.CallID == c.ID && !m.Failed })
		})
}
