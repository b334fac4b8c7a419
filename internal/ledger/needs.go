package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// Need names a task that must end before another starts.
type Need struct {
	// Name is as in task.Need.
	Name string
	ID   task.ID
}

// Needs returns the tasks that an active task waits for, or has waited for.
func (r reader) Needs(ctx context.Context, id task.ID) ([]task.Need, error) {
	return collect(ctx, r.statements, func(n *task.Need) []any {
		return append([]any{text(&n.Name)}, taskFields(&n.Task)...)
	},
		`SELECT n.name, `+selectTasks()+`JOIN task_needs n ON n.needed_id = t.task_id WHERE n.task_id = $1
			ORDER BY n.position`, id)
}

func (tx *tx) addNeeds(ctx context.Context, id task.ID, needs []Need) error {
	for i, need := range needs {
		n, err := tx.exec(ctx, `INSERT INTO task_needs (task_id, position, needed_id, name)
			SELECT $1, $2, task_id, $4 FROM task_runs WHERE task_id = $3`, id, i, need.ID, need.Name)
		if err != nil {
			return err
		}
		if n == 0 {
			return errorOf(ErrNotFound, "task %s, which this was to follow, has just been pruned", need.ID.Short())
		}
	}
	return nil
}

// passOn gives a task's end its effect on the tasks that wait for it.
func (tx *tx) passOn(ctx context.Context, t task.Task) error {
	if err := tx.send(ctx, `DELETE FROM task_needs WHERE task_id = $1`, t.ID); err != nil {
		return err
	}
	waiting, err := collect(ctx, tx.statements, oneText[task.ID],
		`SELECT n.task_id FROM task_needs n JOIN task_runs t ON t.task_id = n.task_id WHERE n.needed_id = $1
			ORDER BY t.created_order`, t.ID)
	for _, id := range waiting {
		// One that came before it in the list may have ended or released it.
		next, err := tx.Task(ctx, id)
		switch {
		case err != nil:
			return err
		case leadsFlow(next):
			if err := tx.settleSteps(ctx, next); err != nil {
				return err
			}
		case next.Status == task.Queued && next.PausedAt != 0 && next.ApprovalID == "":
			if _, err := tx.review(ctx, next); err != nil {
				return err
			}
			seam.At(seam.FlowAdvanced)
		}
	}
	return err
}

// review lets a task that has not started go ahead, wait or be skipped, as the tasks
// that it needs stand.
func (tx *tx) review(ctx context.Context, t task.Task) (task.Task, error) {
	needs, err := tx.Needs(ctx, t.ID)
	if err != nil {
		return t, err
	}
	active := slices.DeleteFunc(slices.Clone(needs), func(n task.Need) bool { return n.Task.Status.Terminal() })
	if t.Kind == task.KindStep {
		// A step is not skipped early, or a clean-up behind it would run beside other work.
		if len(active) == 0 {
			return tx.decideStep(ctx, t, needs)
		}
	} else if i := slices.IndexFunc(needs, didNotSucceed); i >= 0 {
		return tx.skip(ctx, t, describe.Unmet(needs[i]))
	} else if len(active) == 0 {
		return tx.launch(ctx, t, needs)
	}
	if t.PausedAt == 0 {
		return tx.pause(ctx, t, describe.Needs(active), 0)
	}
	t.WaitingFor = describe.Needs(active)
	_, err = tx.save(ctx, t)
	return t, err
}

func didNotSucceed(n task.Need) bool {
	return n.Task.Status.Terminal() && n.Task.Status != task.Succeeded
}

// launch queues a task that has nothing more to wait for but a slot.
func (tx *tx) launch(ctx context.Context, t task.Task, needs []task.Need) (task.Task, error) {
	var request task.Request
	var err error
	if t.Runner != task.RunnerProcess {
		if request, err = tx.Request(ctx, t.ID); err != nil {
			return tx.conclude(ctx, t, task.Ending{Status: task.Failed, Error: err.Error()})
		}
	}
	if t.PausedAt != 0 {
		if _, err := tx.takeFromQueue(ctx, t.ID); err != nil {
			return t, err
		}
		if t.WaitingFor, err = tx.slotFor(ctx, t); err != nil {
			return t, err
		}
		t.PausedAt = 0
		touch(&t, tx.now)
		if t, err = tx.record(ctx, t, task.EventResumed, "what it waited for has ended"); err != nil {
			return t, err
		}
	}
	switch {
	case leadsFlow(t):
		return tx.beginSteps(ctx, t)
	case t.Runner == task.RunnerLedger:
		return tx.holdAtGate(ctx, t, Gate{Title: request.Prompt, Timeout: request.Timeout()})
	case t.Runner == task.RunnerAgent:
		way, err := tx.way(ctx, t)
		if err != nil {
			return t, err
		}
		if err := tx.prompt(ctx, t, task.Request{Prompt: describe.WithResults(request.Prompt, needs)},
			way.Depth); err != nil {
			return t, err
		}
	}
	return t, tx.enqueue(ctx, t)
}

// skip ends a task that is not to run. A step or a run sends nothing, but whoever
// asked for any other task is told.
func (tx *tx) skip(ctx context.Context, t task.Task, reason string) (task.Task, error) {
	return tx.conclude(ctx, t, task.Ending{Status: task.Cancelled, Error: describe.Skipped + reason})
}

// conclude ends a task for which nothing runs.
func (tx *tx) conclude(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	_, err := tx.takeFromQueue(ctx, t.ID)
	if err == nil && !t.Status.CanBecome(end.Status) {
		t, err = tx.start(ctx, t)
	}
	if err != nil {
		return t, err
	}
	end.At = max(tx.now, t.LastActive())
	return tx.finish(ctx, t, end)
}
