package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// A flow from a file has no controller. All of its steps are admitted at once, and the
// transaction that ends one releases or skips those that need it. The flow's own task
// needs them all, and so ends with the last.

// PlannedStep is a step on its way into the ledger.
type PlannedStep struct {
	task.Step
	// Admission is nil for a step that is reused.
	Admission *Admission
}

// skipping says whether a step was skipped, and why. It is stored.
type skipping int

const (
	notSkipped skipping = iota
	notCalledFor
	afterFailure
)

type storedStep struct {
	task.Step
	skipping skipping
}

func stepColumns(s *storedStep) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("step_id", sqldb.Text(&s.ID)),
		sqldb.Col("task_id", sqldb.Text(&s.TaskID)),
		sqldb.Col("needs_json", sqldb.JSONList(&s.Needs)),
		sqldb.Col("run_when", sqldb.Text(&s.When)),
		sqldb.Col("reused", sqldb.Bool(&s.Reused)),
		sqldb.Col("skipped", sqldb.Number(&s.skipping)),
	}
}

func (r Reader) steps(ctx context.Context, rest string, args ...any) ([]storedStep, error) {
	return sqldb.All(ctx, r, func(s *storedStep) []any { return stepColumns(s).Fields() },
		`SELECT `+stepColumns(&storedStep{}).Names("")+` FROM flow_steps `+rest, args...)
}

// Steps returns a flow's steps, each after those that it needs. tasks are the flow's,
// as far as the caller has them.
func (r Reader) Steps(ctx context.Context, id task.FlowID, tasks []task.Task) ([]task.Step, error) {
	stored, err := r.steps(ctx, `WHERE flow_id = $1 ORDER BY position`, id)
	steps := make([]task.Step, len(stored))
	for i, s := range stored {
		at := slices.IndexFunc(tasks, func(t task.Task) bool { return t.ID == s.TaskID })
		if at >= 0 {
			s.Task = &tasks[at]
		} else if found, err := r.byID(ctx, string(s.TaskID)); err != nil {
			return nil, err
		} else if len(found) == 1 {
			s.Task = &found[0]
		}
		// The caller's tasks may be from before the step was skipped.
		s.Skipped = s.skipping != notSkipped && (s.Task == nil || s.Task.Status.Terminal())
		steps[i] = s.Step
	}
	return steps, err
}

func leadsFlow(t task.Task) bool {
	return t.Runner == task.RunnerLedger &&
		(t.Kind == task.KindFlow || t.IsJobRun() && t.RunDetail().Payload == task.PayloadFlow)
}

// addSteps stores the flow of a new task. No step starts before beginSteps.
func (tx *Tx) addSteps(ctx context.Context, lead task.Task, steps []PlannedStep) error {
	id := task.FlowID(lead.ID)
	err := tx.insertFlow(ctx, task.Flow{
		ID: id, Mode: task.Managed, ControllerID: task.FileController, Status: task.FlowQueued, Goal: lead.Text,
		OwnerKey: lead.OwnerKey, Origin: lead.Origin, Notify: lead.Notify, CreatedAt: tx.Now, UpdatedAt: tx.Now,
	})
	if err != nil {
		return err
	}
	all, byName := make([]Need, len(steps)), map[string]task.ID{}
	for i, s := range steps {
		all[i], byName[s.ID] = Need{s.ID, s.TaskID}, s.TaskID
		cs := append(stepColumns(&storedStep{Step: s.Step}), sqldb.Col("flow_id", sqldb.Text(&id)),
			sqldb.Col("position", sqldb.Number(&i)))
		if err := tx.Insert(ctx, "flow_steps", cs); err != nil {
			return err
		}
		if s.Admission == nil {
			continue
		}
		a := *s.Admission
		a.Task.ParentTaskID, a.Task.ParentFlowID, a.Task.OwnerKey, a.Task.Lane = lead.ID, id, lead.OwnerKey, lead.Lane
		for _, name := range s.Needs {
			a.Needs = append(a.Needs, Need{name, byName[name]})
		}
		t, err := tx.Create(ctx, a)
		if err == nil {
			err = tx.Pause(ctx, t, describe.Steps(s.Needs), 0)
		}
		if err != nil {
			return err
		}
	}
	return tx.AddNeeds(ctx, lead.ID, all)
}

// beginSteps starts a flow's task, and the steps that need none but reused ones.
func (tx *Tx) beginSteps(ctx context.Context, lead *TxTask) error {
	err := tx.Start(ctx, lead)
	if err == nil {
		err = tx.Pause(ctx, lead, "the steps of flow "+lead.ID.Short(), 0)
	}
	if err != nil {
		return err
	}
	f, err := tx.Flow(ctx, task.FlowID(lead.ID))
	if err != nil {
		return err
	}
	f.Status = task.FlowRunning
	if _, err := tx.saveFlow(ctx, f); err != nil {
		return err
	}
	steps, err := tx.steps(ctx, `WHERE flow_id = $1 ORDER BY position`, f.ID)
	if err != nil {
		return err
	}
	reused := map[string]bool{}
	for _, s := range steps {
		reused[s.ID] = s.Reused
		if s.Reused || slices.ContainsFunc(s.Needs, func(id string) bool { return !reused[id] }) {
			continue
		}
		t, err := tx.Load(ctx, s.TaskID)
		if err == nil && t.Status == task.Queued && t.PausedAt != 0 && t.ApprovalID == "" {
			err = tx.CheckNeeds(ctx, t)
		}
		if err != nil {
			return err
		}
	}
	return tx.settleSteps(ctx, lead) // All of them may have been reused.
}

// decideStep launches or skips a step, all of whose needs have ended.
func (tx *Tx) decideStep(ctx context.Context, t *TxTask, needs []task.Need) error {
	if f, err := tx.Flow(ctx, t.ParentFlowID); err != nil || f.CancelRequestedAt != 0 {
		return err // The cancel comes to this step too.
	}
	step, err := tx.stepOf(ctx, t.Task)
	if err != nil {
		return err
	}
	why, reason := notCalledFor, ""
	for _, need := range needs {
		if !didNotSucceed(need) {
			continue
		}
		needed, err := tx.stepOf(ctx, need.Task)
		if err != nil {
			return err
		}
		reason = describe.Unmet(need)
		if needed.skipping != notCalledFor {
			why = afterFailure
			break
		}
	}
	switch {
	case step.When == task.WhenFailure && why != afterFailure:
		reason = "it is for a failure, and none of the steps that it needs failed"
	case step.When != task.WhenSuccess, reason == "":
		return tx.Launch(ctx, t, needs)
	}
	if err := tx.Send(ctx, `UPDATE flow_steps SET skipped = $1 WHERE task_id = $2`, sqldb.Number(&why),
		t.ID); err != nil {
		return err
	}
	return tx.Skip(ctx, t, reason)
}

func (tx *Tx) stepOf(ctx context.Context, t task.Task) (storedStep, error) {
	steps, err := tx.steps(ctx, `WHERE task_id = $1`, t.ID)
	if len(steps) == 0 {
		return storedStep{Step: task.Step{When: task.WhenSuccess}}, err
	}
	return steps[0], nil
}

// followStep keeps a flow's status and current step true to its steps.
func (tx *Tx) followStep(ctx context.Context, f task.Flow) error {
	if f.Status == task.FlowQueued {
		return nil
	}
	type current struct{ id, approval string }
	steps, err := sqldb.All(ctx, tx, func(c *current) []any {
		return []any{sqldb.Text(&c.id), sqldb.OptText(&c.approval)}
	},
		`SELECT s.step_id, t.approval_id FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
			WHERE s.flow_id = $1 AND t.ended_at IS NULL
		AND (t.paused_at IS NULL OR t.started_at IS NOT NULL OR t.approval_id IS NOT NULL) ORDER BY s.position`, f.ID)
	if len(steps) == 0 {
		return err // It is between two steps, or about to end.
	}
	status, names := task.FlowWaiting, make([]string, len(steps))
	for i, s := range steps {
		names[i] = s.id
		if s.approval == "" {
			status = task.FlowRunning
		}
	}
	step := plain.Cut(strings.Join(names, ", "), 200)
	if status != f.Status || step != f.CurrentStep || tx.Now.Sub(f.UpdatedAt) >= signOfLife {
		f.Status, f.CurrentStep, f.UpdatedAt = status, step, max(tx.Now, f.UpdatedAt)
		_, err = tx.saveFlow(ctx, f)
	}
	return err
}

// stopSteps is for the cancel of a flow's task, which goes on to each of its steps.
func (tx *Tx) stopSteps(ctx context.Context, lead task.Task) error {
	f, err := tx.Flow(ctx, task.FlowID(lead.ID))
	if err != nil || f.CancelRequestedAt != 0 {
		return err
	}
	f.UpdatedAt = max(tx.Now, f.UpdatedAt)
	f.CancelRequestedAt = f.UpdatedAt
	_, err = tx.saveFlow(ctx, f)
	return err
}

// settleSteps ends a flow and its task, once no step is active.
func (tx *Tx) settleSteps(ctx context.Context, lead *TxTask) error {
	id := task.FlowID(lead.ID)
	active, err := tx.Number(ctx, `SELECT 1 FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
		WHERE s.flow_id = $1 AND t.ended_at IS NULL ORDER BY s.position DESC LIMIT 1`, id)
	if err != nil || active > 0 || !lead.Status.Active() {
		return err
	}
	f, err := tx.Flow(ctx, id)
	if err != nil {
		return err
	}
	steps, err := tx.Steps(ctx, id, nil)
	if err != nil {
		return err
	}
	end := task.Ending{Status: task.Succeeded, Summary: describe.StepCounts(steps), Error: describe.StepFailures(steps)}
	switch {
	case f.CancelRequestedAt != 0:
		end.Status, end.Error = task.Cancelled, "cancelled with flow "+id.Short()
		if lead.CancelRequestedAt != 0 {
			end.Error, _, err = sqldb.First(ctx, tx, sqldb.OneText[string], `SELECT cancel_reason FROM task_runs
				WHERE task_id = $1`, lead.ID)
		}
	case end.Error != "":
		end.Status = task.Failed
	}
	if err != nil {
		return err
	}
	f.CurrentStep = ""
	endFlow(&f, task.FlowStatus(end.Status), tx.Now)
	if _, err := tx.saveFlow(ctx, f); err != nil {
		return err
	}
	if err := tx.Finish(ctx, lead, end); err != nil {
		return err
	}
	// However long the flow took, its steps are there to resume from for as long as it is.
	return tx.UpdateTasks(ctx, `UPDATE task_runs SET cleanup_after = $2
		WHERE task_id IN (SELECT task_id FROM flow_steps WHERE flow_id = $1) AND cleanup_after + 0 < $2
		RETURNING task_id`, id,
		lead.CleanupAfter)
}
