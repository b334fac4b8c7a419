package flow

import (
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

const (
	// isUnsettledSQL is the condition of the index flow_runs_unsettled, and must stay the same text.
	isUnsettledSQL = `(
    status NOT IN ('succeeded', 'failed', 'cancelled', 'lost') OR sync_mode NOT IN ('managed', 'task_mirrored')
    OR notify_policy NOT IN ('done_only', 'state_changes', 'silent')
    OR ended_at IS NULL OR updated_at < created_at OR ended_at < updated_at)`

	// The concatenations keep a planner from the indexes on mode and status, which hold every flow.
	hasDisorderedTimesSQL = `sync_mode || '' = 'task_mirrored' AND ` + isFinishedSQL +
		` AND updated_at > ended_at AND ended_at >= created_at`
	isBeingCancelledSQL = `sync_mode || '' = 'managed' AND status || '' IN ('queued', 'running', 'waiting', 'blocked')
		AND NOT ` + isFinishedSQL + ` AND cancel_requested_at IS NOT NULL`
)

// ForAudit returns the flows that an audit could object to, with their tasks. It reads none that ended well.
func ForAudit(ctx context.Context, r ledger.Reader) ([]audit.Flow, error) {
	flows, err := selectFlows(ctx, r, `WHERE `+isUnsettledSQL)
	if err != nil {
		return nil, err
	}
	all := make([]audit.Flow, len(flows))
	for i, f := range flows {
		all[i].Flow = f
		if all[i].Tasks, err = tasksOf(ctx, r, f.ID); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Chores finds the flows to reconcile, which should have ended or have their times out of order, and the
// flows that are past their retention. A flow gets one chore in a sweep.
func Chores(ctx context.Context, l *ledger.Ledger) ([]ledger.Chore, error) {
	unsettled, err := selectFlows(ctx, l.Reader,
		`WHERE `+isUnsettledSQL+` AND (`+hasDisorderedTimesSQL+` OR `+isBeingCancelledSQL+`) ORDER BY flow_id`)
	if err != nil {
		return nil, err
	}
	expired, err := sqldb.All(ctx, l, sqldb.OneText[task.FlowID],
		`SELECT flow_id FROM flow_runs WHERE COALESCE(ended_at, updated_at) <= $1 AND `+isFinishedSQL,
		l.Now().Add(-l.Retention().Ended))
	if err != nil {
		return nil, err
	}

	var chores []ledger.Chore
	hasChore := map[task.FlowID]bool{}
	add := func(id task.FlowID, action api.Action, do func(context.Context, *ledger.Tx, task.FlowID) error) {
		hasChore[id] = true
		chores = append(chores, ledger.Chore{
			Kind: api.KindFlow, Action: action, ID: string(id),
			Do: func(ctx context.Context, tx *ledger.Tx) error { return do(ctx, tx, id) },
		})
	}
	for _, f := range unsettled {
		pending, err := hasPendingTask(ctx, l.Reader, f.ID)
		if err != nil {
			return nil, err
		}
		if f.Finished() || !pending {
			add(f.ID, api.ActionReconcile, reconcile)
		}
	}
	for _, id := range expired {
		pending, err := hasPendingTask(ctx, l.Reader, id)
		if err != nil {
			return nil, err
		}
		if !pending && !hasChore[id] {
			add(id, api.ActionPrune, remove)
		}
	}
	return chores, nil
}

// hasPendingTask reports whether a flow has a task whose outcome may still change, as the audit judges that.
func hasPendingTask(ctx context.Context, r ledger.Reader, id task.FlowID) (bool, error) {
	tasks, err := r.SelectTasks(ctx,
		`WHERE t.parent_flow_id = $1 AND t.status || '' IN ('queued', 'running', 'cancelled')`, id)
	return slices.ContainsFunc(tasks, audit.IsPending), err
}

func reconcile(ctx context.Context, tx *ledger.Tx, id task.FlowID) error {
	f, err := Get(ctx, tx.Reader, id)
	if err != nil {
		return err
	}
	if !f.Finished() {
		return completeCancel(ctx, tx, f)
	}
	ordered := f
	ordered.UpdatedAt = f.EndedAt
	return save(ctx, tx, f, ordered)
}
