package flow

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// This file has the rules for clean-up steps, which are those with when = "finally".

// cleanupsToSpare returns the tasks that a cancel of a flow leaves to run. A flow that has not started has
// nothing to clean up, and a second cancel spares nothing.
func cleanupsToSpare(ctx context.Context, tx *ledger.Tx, f task.Flow) ([]task.ID, error) {
	// One change can reach a flow twice, as when it cancels both the flow and the task that started it.
	isFirst := f.CancelRequestedAt == 0 || f.CancelRequestedAt == tx.Now
	if !isFirst || !isFromFile(f) || f.Status == task.FlowQueued || f.Finished() {
		return nil, nil
	}
	steps, err := selectSteps(ctx, tx.Reader, `WHERE flow_id = $1 AND run_when = $2`, f.ID, task.WhenFinally)
	var ids []task.ID
	for _, step := range steps {
		ids = append(ids, step.TaskID)
	}
	return ids, err
}

// activeBefore returns the steps that are active, and come before a step. A cancel ends a waiting step at
// once, so all that a clean-up needs may have ended while what those needed is still stopping.
func activeBefore(ctx context.Context, r ledger.Reader, id task.FlowID, stepID string) ([]string, error) {
	order, err := orderOf(ctx, r, id)
	if err != nil {
		return nil, err
	}
	active, err := activeSteps(ctx, r, id)
	return slices.DeleteFunc(active, func(other string) bool { return !order.before(other, stepID) }), err
}

// reviewCleanups launches the clean-up steps that activeBefore has held back, if they can now run.
func reviewCleanups(ctx context.Context, tx *ledger.Tx, id task.FlowID) error {
	ids, err := cleanupsWithNoActiveNeed(ctx, tx.Reader, id)
	for _, id := range ids {
		t, err := tx.Load(ctx, id)
		if err == nil && t.WaitsForNeeds() {
			err = reviewStep(ctx, tx, t)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// withFailedCleanups adds to the reason for a flow's cancel what was not cleaned up.
func withFailedCleanups(reason string, steps []task.Step) string {
	cleanups := slices.DeleteFunc(slices.Clone(steps), func(s task.Step) bool { return s.When != task.WhenFinally })
	failures := describe.StepFailures(cleanups)
	if failures == "" {
		return reason
	}
	return reason + "; " + failures
}
