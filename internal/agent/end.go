package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// cleanUpTime bounds the wait for a task's commands to stop.
const cleanUpTime = 30 * time.Second

// complete ends a turn in which the model has given its answer.
func (t *turn) complete(ctx context.Context, end session.TurnEnd) error {
	end.Ending.Status, end.Until = task.Succeeded, t.deadline()
	unstored := end.Messages
	if t.task == nil {
		return t.endWithReply(ctx, end, append(t.ownMessages(), unstored...))
	}
	// Whether the task ends here depends on its active children, which only the commit knows.
	if t.request.Check != "" || t.mayHaveChildren() {
		end.Provisional = true
		if over, err := t.commit(end); over || err != nil {
			return err
		}
		end.TurnUpdate, end.Provisional = session.TurnUpdate{}, false
	}
	var err error
	if end.Ending, err = t.result(ctx, append(slices.Clone(t.history), unstored...)); err != nil {
		return err
	}
	if t.task.MaxTokens > 0 {
		now, err := t.Ledger.Task(ctx, t.taskID)
		if err != nil {
			return err
		}
		used := now.TreeUsage.Plus(end.Usage)
		if used.Tokens() >= now.MaxTokens {
			end.Ending.Note = describe.Join(end.Ending.Note, "with its last reply it "+tokenLimitReached(*t.task, used))
		}
	}
	if end.Ending.Status == task.Succeeded && t.request.Check != "" {
		if end.Ending, err = t.check(ctx, end.Ending); err != nil {
			return err
		}
	}
	t.finish(end)
	return nil
}

// mayHaveChildren reports whether the turn's task has used a tool, and so may have started other tasks.
func (t *turn) mayHaveChildren() bool {
	return t.task.ToolUseCount != nil || slices.ContainsFunc(t.history, func(m task.Message) bool {
		return len(m.Calls) > 0 && t.mustSend(m)
	})
}

// endWithReply ends a turn that has no task, and queues its reply for its route.
func (t *turn) endWithReply(ctx context.Context, end session.TurnEnd, said []task.Message) error {
	var last task.Message
	for _, m := range said {
		if m.Role == task.RoleAssistant {
			last = m
		}
	}
	reply, route := ReadReply(last.Text), t.session.Turn.Route
	if strings.TrimSpace(last.Text) == "" && len(last.Calls) == 0 && t.session.Turn.Asked {
		failed := t.failure(task.Failed, "the model's reply was empty")
		failed.Usage, failed.Day = end.Usage, end.Day
		end = failed
	} else if route != nil && (reply.Text != "" || len(reply.Files) > 0) {
		files, _ := t.attachments(ctx, reply.Files) // The text is worth sending without a file that is not there.
		end.Outgoing = &ledger.Content{To: route.Origin, Text: reply.Text, Files: files}
	}
	_, err := t.commit(end)
	return err
}

// check runs the task's check as a command below it. Whoever gave the check has
// approved it.
func (t *turn) check(ctx context.Context, end task.Ending) (task.Ending, error) {
	c := &Call{turn: t, id: t.idFor("check")}
	spec := TaskSpec{Kind: task.KindExec, Label: task.CheckLabel, Request: shell(t.request.Check, t.dir(), 0)}
	if err := t.confine(&spec.Request); err != nil {
		return end, err
	}
	checked, err := c.Start(ctx, spec)
	if err == nil {
		checked, err = c.await(ctx, checked.ID, noDeadline)
	}
	if err != nil {
		return end, err
	}
	output := t.secrets().Hide(checked.Result())
	update := session.TurnUpdate{Reported: []task.ID{checked.ID}}
	if output != "" {
		update.Messages = []task.Message{{Role: task.RoleNotice, CallID: task.CheckCallID, Text: output}}
	}
	if err := t.store(update); err != nil {
		return end, err
	}
	if checked.Status != task.Succeeded {
		end.Status, end.Check = task.Failed, task.CheckFailed
		end.ExitCode = checked.ExitCode
		end.Error = describe.Join("the check failed", checked.Error)
		end.FailedCheck = &task.FailedCheck{Output: output, Tree: t.Work.TreeAfter(checked)}
	}
	t.discard(checked.ID) // The check is a part of this task, and no work of its own.
	return end, nil
}

// failure returns the end of a turn that went wrong.
func (t *turn) failure(status task.Status, cause string) session.TurnEnd {
	cause = plain.Cut(plain.Text(t.secrets().Hide(cause)), 2000)
	words := "The agent could not answer: " + cause
	end := session.TurnEnd{Ending: task.Ending{Status: status, Error: cause}}
	end.Messages = []task.Message{{Role: task.RoleNotice, Text: words, Failed: true}}
	if t.task != nil {
		return end
	}
	t.Log.Warn("a turn failed", "session", t.key, "error", cause)
	turn := t.session.Turn
	if turn.Route != nil && (turn.Asked || !t.noticesFollow() && !t.failedLastTime()) {
		end.Outgoing = &ledger.Content{To: turn.Route.Origin, Text: words, Plain: true}
	}
	return end
}

// noticesFollow reports whether the user will learn of the tasks that woke the turn even if it
// fails. The outbox holds a plain notice for each such task, except for the agent's own commands.
func (t *turn) noticesFollow() bool {
	return slices.ContainsFunc(t.session.Turn.About, func(id task.ID) bool {
		about, err := t.Ledger.Task(t.ctx, id)
		return err == nil && !about.IsExecCall()
	})
}

// failedLastTime reports whether the turn before this one failed. A heartbeat that keeps failing
// says so only once.
func (t *turn) failedLastTime() bool {
	i := slices.IndexFunc(t.history, t.mustSend)
	return i > 0 && t.history[i-1].Role == task.RoleNotice && t.history[i-1].Failed
}

// finish cleans up after a task that has a session to itself, and stores the end.
func (t *turn) finish(end session.TurnEnd) {
	if t.session.Kind == task.SessionTask && t.mayHaveChildren() {
		if err := errors.Join(t.Browser.CloseAll(t.key), t.stopCommands()); err != nil {
			end.Ending.Note = describe.Join(end.Ending.Note, t.oneLine("the clean-up was incomplete: "+err.Error()))
		}
	}
	_, _ = t.commit(end) // It fails only if the turn is over or the gateway stops.
}

func (t *turn) commit(end session.TurnEnd) (over bool, err error) {
	end.ID = rand.Text()
	err = t.retryLedger(func() (err error) {
		over, err = session.EndTurn(context.WithoutCancel(t.ctx), t.Ledger, t.session, end)
		return err
	})
	seam.At(seam.TurnEnded)
	return over, err
}

func (t *turn) stopCommands() error {
	ctx, cancel := context.WithTimeout(t.ctx, cleanUpTime)
	defer cancel()
	out, err := session.ActiveTasks(ctx, t.Ledger.Reader, t.key)
	out = slices.DeleteFunc(out, func(c task.Task) bool { return !c.IsExecCall() })
	for _, command := range out {
		_, withdrawErr := t.Ledger.Withdraw(ctx, command.ID,
			"stopped because task "+t.taskID.Short()+", which started it, ended")
		err = cmp.Or(err, withdrawErr)
	}
	for _, command := range out {
		_, waitErr := t.await(ctx, command.ID, noDeadline)
		err = cmp.Or(err, waitErr)
	}
	return err
}
