package flow

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file reads and writes the table flow_steps.

// skipCause says whether a step was skipped, and why. Its values are stored.
type skipCause int

const (
	notSkipped skipCause = iota
	// notCalledFor is for a step that handles a failure which did not happen, and for those that need it.
	notCalledFor
	afterFailure
)

type stepRow struct {
	task.Step
	skipped skipCause
}

func stepColumns(s *stepRow) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("step_id", sqldb.Text(&s.ID)),
		sqldb.Col("task_id", sqldb.Text(&s.TaskID)),
		sqldb.Col("needs_json", sqldb.JSONList(&s.Needs)),
		sqldb.Col("run_when", sqldb.Text(&s.When)),
		sqldb.Col("item", sqldb.OptText(&s.Item)),
		sqldb.Col("env_names_json", sqldb.JSONList(&s.EnvNames)),
		sqldb.Col("reused", sqldb.Bool(&s.Reused)),
		sqldb.Col("skipped", sqldb.Number(&s.skipped)),
	}
}

func selectSteps(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]stepRow, error) {
	return sqldb.Select(ctx, r, stepColumns, `FROM flow_steps `+rest, args...)
}

// stepsOf returns a flow's steps, each after those that it needs.
func stepsOf(ctx context.Context, r ledger.Reader, id task.FlowID) ([]stepRow, error) {
	return selectSteps(ctx, r, `WHERE flow_id = $1 ORDER BY position`, id)
}

// stepOf returns the step that a task does. If its row is gone, that is an ordinary step.
func stepOf(ctx context.Context, r ledger.Reader, id task.ID) (stepRow, error) {
	steps, err := selectSteps(ctx, r, `WHERE task_id = $1`, id)
	if len(steps) == 0 {
		return stepRow{Step: task.Step{When: task.WhenSuccess}}, err
	}
	return steps[0], nil
}

// stepsWithTasks is stepsOf with each step's task, which it takes from known if that has it.
func stepsWithTasks(ctx context.Context, r ledger.Reader, id task.FlowID, known []task.Task) ([]task.Step, error) {
	rows, err := stepsOf(ctx, r, id)
	if err != nil {
		return nil, err
	}
	byID := map[task.ID]task.Task{}
	for _, t := range known {
		byID[t.ID] = t
	}
	steps := make([]task.Step, len(rows))
	for i, row := range rows {
		t, found := byID[row.TaskID]
		if !found {
			if t, found, err = r.FindTask(ctx, row.TaskID); err != nil {
				return nil, err
			}
		}
		if found {
			row.Task = &t
		}
		// A known task may have been read before its step was skipped, and the two must agree.
		row.Skipped = row.skipped != notSkipped && (!found || t.Status.Terminal())
		steps[i] = row.Step
	}
	return steps, nil
}

// currentStep is a step that is queued for a slot, running, or waiting for an approval.
type currentStep struct{ id, approvalID string }

func currentSteps(ctx context.Context, r ledger.Reader, id task.FlowID) ([]currentStep, error) {
	fields := func(s *currentStep) []any { return []any{sqldb.Text(&s.id), sqldb.OptText(&s.approvalID)} }
	return sqldb.All(ctx, r, fields,
		`SELECT s.step_id, t.approval_id FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
		WHERE s.flow_id = $1 AND t.ended_at IS NULL
		AND (t.paused_at IS NULL OR t.started_at IS NOT NULL OR t.approval_id IS NOT NULL) ORDER BY s.position`, id)
}

// hasActiveStep looks from the last step backwards, since that is the likeliest to be active.
func hasActiveStep(ctx context.Context, r ledger.Reader, id task.FlowID) (bool, error) {
	found, err := r.Number(ctx, `SELECT 1 FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
		WHERE s.flow_id = $1 AND t.ended_at IS NULL ORDER BY s.position DESC LIMIT 1`, id)
	return found > 0, err
}

// activeSteps returns the ids of the steps that have not ended.
func activeSteps(ctx context.Context, r ledger.Reader, id task.FlowID) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string],
		`SELECT s.step_id FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
		WHERE s.flow_id = $1 AND t.ended_at IS NULL ORDER BY s.position`, id)
}

// cleanupsWithNoActiveNeed returns the tasks of the clean-up steps that wait, though all that they need has ended.
func cleanupsWithNoActiveNeed(ctx context.Context, r ledger.Reader, id task.FlowID) ([]task.ID, error) {
	return sqldb.All(ctx, r, sqldb.OneText[task.ID],
		`SELECT s.task_id FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
		WHERE s.flow_id = $1 AND s.run_when = $2 AND t.paused_at IS NOT NULL AND NOT EXISTS (
			SELECT 1 FROM task_needs n JOIN task_runs needed ON needed.task_id = n.needed_id
			WHERE n.task_id = s.task_id AND needed.ended_at IS NULL)
		ORDER BY s.position`, id, task.WhenFinally)
}

// settersOf returns the steps that have set outputs, each after those that it needs.
func settersOf(ctx context.Context, r ledger.Reader, id task.FlowID) ([]setter, error) {
	fields := func(s *setter) []any {
		return []any{sqldb.Text(&s.stepID), sqldb.Text(&s.taskID), sqldb.JSONMap(&s.outputs)}
	}
	return sqldb.All(ctx, r, fields,
		`SELECT s.step_id, s.task_id, t.outputs_json FROM flow_steps s JOIN task_runs t ON t.task_id = s.task_id
		WHERE s.flow_id = $1 AND t.outputs_json IS NOT NULL ORDER BY s.position`, id)
}

func insertStep(ctx context.Context, tx *ledger.Tx, id task.FlowID, position int, step task.Step) error {
	return tx.Insert(ctx, "flow_steps", append(stepColumns(&stepRow{Step: step}),
		sqldb.Col("flow_id", sqldb.Text(&id)),
		sqldb.Col("position", sqldb.Number(&position))))
}

func markSkipped(ctx context.Context, tx *ledger.Tx, id task.ID, cause skipCause) error {
	return tx.Send(ctx, `UPDATE flow_steps SET skipped = $1 WHERE task_id = $2`, sqldb.Number(&cause), id)
}
