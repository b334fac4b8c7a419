package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// Need names a task that must end before another starts.
type Need struct {
	// Name is as in task.Need.
	Name string
	ID   task.ID
	// AnyEnd is set if it need not succeed.
	AnyEnd bool
}

// Needs returns the tasks that an active task waits for, or has waited for.
func (r Reader) Needs(ctx context.Context, id task.ID) ([]task.Need, error) {
	return sqldb.All(ctx, r, func(n *task.Need) []any {
		return append([]any{sqldb.Text(&n.Name), sqldb.Bool(&n.AnyEnd)}, taskFields(&n.Task)...)
	},
		`SELECT n.name, n.any_end, `+taskSelectList()+`JOIN task_needs n ON n.needed_id = t.task_id WHERE n.task_id = $1
			ORDER BY n.position`, id)
}

// Inputs returns the outputs of earlier steps that a flow's step is given, with their secrets masked.
func (r Reader) Inputs(ctx context.Context, t task.Task) (map[string]string, error) {
	values := map[string]string{}
	outputsOf := map[task.ID]map[string]string{}
	for name, id := range t.Inputs {
		if outputsOf[id] == nil {
			setter, err := r.Task(ctx, id)
			if err != nil {
				return nil, err
			}
			outputsOf[id] = setter.Outputs
		}
		values[name] = outputsOf[id][name]
	}
	return values, nil
}

// WithVariables returns an agent's prompt followed, if the task is a flow's step, by its parameters and inputs.
func (r Reader) WithVariables(ctx context.Context, t task.Task, prompt string) (string, error) {
	if !t.IsStep() {
		return prompt, nil
	}
	request, err := r.Request(ctx, t.ID)
	if err != nil {
		return "", err
	}
	inputs, err := r.Inputs(ctx, t)
	values := map[string]string{}
	maps.Copy(values, request.Params)
	maps.Copy(values, inputs)
	return describe.WithVariables(prompt, values), err
}

// AddNeeds stores the tasks that a task waits for.
func (tx *Tx) AddNeeds(ctx context.Context, id task.ID, needs []Need) error {
	for i, need := range needs {
		n, err := tx.Exec(ctx, `INSERT INTO task_needs (task_id, position, needed_id, name, any_end)
			SELECT $1, $2, task_id, $4, $5 FROM task_runs WHERE task_id = $3 AND COALESCE(cleanup_after, 0) <> $6`,
			id, i, need.ID, need.Name, sqldb.Bool(&need.AnyEnd), removedAt)
		if err != nil {
			return err
		}
		if n == 0 {
			return NotFound("task %s, which this was to follow, has just been pruned", need.ID.Short())
		}
	}
	return nil
}

// advanceDependents gives a task's end its effect on the tasks that wait for it.
func (tx *Tx) advanceDependents(ctx context.Context, t task.Task) error {
	if err := tx.Send(ctx, `DELETE FROM task_needs WHERE task_id = $1`, t.ID); err != nil {
		return err
	}
	waiting, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID],
		`SELECT n.task_id FROM task_needs n JOIN task_runs t ON t.task_id = n.task_id WHERE n.needed_id = $1
			ORDER BY t.created_order`, t.ID)
	for _, id := range waiting {
		if err := tx.advance(ctx, id); err != nil {
			return err
		}
	}
	return err
}

func (tx *Tx) advance(ctx context.Context, id task.ID) error {
	t, err := tx.Load(ctx, id)
	if err != nil {
		return err
	}
	handled, err := tx.runOverrides(ctx, tx.opts.Hooks.NeedEnded, t)
	if handled || err != nil || !t.WaitsForNeeds() { // An earlier task's end may have launched or skipped it.
		return err
	}
	defer seam.At(seam.FlowAdvanced)
	return tx.CheckNeeds(ctx, t)
}

// WaitsForNeeds reports whether a task that has needs has been neither launched nor skipped yet.
func (t *TxTask) WaitsForNeeds() bool {
	return t.Status == task.Queued && t.PausedAt != 0 && t.ApprovalID == ""
}

// CheckNeeds lets a task that has not started go ahead, wait or be skipped, as the tasks
// that it needs stand.
func (tx *Tx) CheckNeeds(ctx context.Context, t *TxTask) error {
	needs, err := tx.Needs(ctx, t.ID)
	if err != nil {
		return err
	}
	active := slices.DeleteFunc(slices.Clone(needs), func(n task.Need) bool { return n.Task.Status.Terminal() })
	unmet := slices.IndexFunc(needs, isUnmet)
	switch {
	case unmet >= 0:
		return tx.Skip(ctx, t, describe.Unmet(needs[unmet]))
	case len(active) == 0:
		return tx.Launch(ctx, t, needs)
	case t.PausedAt == 0:
		return tx.Pause(ctx, t, describe.Needs(active), 0)
	}
	t.SetWait(task.Wait{For: describe.Needs(active)})
	return tx.Save(ctx, t)
}

func isUnmet(n task.Need) bool {
	return !n.AnyEnd && n.Task.Status.Terminal() && n.Task.Status != task.Succeeded
}

// Launch queues a task that needs no other task any more. If its start time is still to come, it
// is paused until then, and launched again.
func (tx *Tx) Launch(ctx context.Context, t *TxTask, needs []task.Need) error {
	if t.StartAt > tx.Now {
		if _, err := tx.Dequeue(ctx, t.ID); err != nil {
			return err
		}
		return tx.pause(ctx, t, task.LaneFree, describe.StartTime(t.StartAt), t.StartAt)
	}
	var request task.Request
	var err error
	if !t.IsProcess() {
		if request, err = tx.Request(ctx, t.ID); err != nil {
			return tx.Finish(ctx, t, task.Ending{Status: task.Failed, Error: err.Error()})
		}
	}
	if t.PausedAt != 0 {
		if _, err := tx.Dequeue(ctx, t.ID); err != nil {
			return err
		}
		if err := tx.setReadyWait(ctx, &t.Task); err != nil {
			return err
		}
		t.PausedAt = 0
		t.MarkActive(tx.Now)
		why := "what it waited for has ended"
		if len(needs) == 0 && t.StartAt != 0 {
			why = "its start time has come"
		}
		if err := tx.Record(ctx, t, task.EventResumed, why); err != nil {
			return err
		}
	}
	if t.LeadsFlow() {
		pauses, err := tx.Pauses(ctx)
		if err != nil {
			return err
		}
		if t.Queue != "" || pauses.Hold(AllWork) {
			return tx.enqueueInLane(ctx, t, task.LaneFree) // It needs no slot, and is launched once it is claimed.
		}
	}
	if handled, err := tx.runOverrides(ctx, tx.opts.Hooks.Launching, t); handled || err != nil {
		return err
	}
	switch {
	case t.RunsNothing():
		return tx.HoldAtGate(ctx, t, Gate{Title: request.Prompt, Timeout: request.Timeout()})
	case t.IsBuiltinAgent():
		if tx.opts.WithOutput != nil {
			needs = tx.opts.WithOutput(ctx, needs)
		}
		prompt, err := tx.WithVariables(ctx, t.Task, request.Prompt)
		if err != nil {
			return err
		}
		if err := tx.MarkReady(ctx, t, describe.WithResults(prompt, needs)); err != nil {
			return err
		}
	}
	return tx.Enqueue(ctx, t)
}

// WithOutput returns a task as an agent that follows it is shown it: if it is a command that has
// ended, its summary is the end of its output, masked.
func (l *Ledger) WithOutput(ctx context.Context, t task.Task) task.Task {
	if l.opts.WithOutput == nil || t.Status.Active() {
		return t
	}
	return l.opts.WithOutput(ctx, []task.Need{{Task: t}})[0].Task
}
