package ledger

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

func changingFlowColumns(f *task.Flow) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("revision", sqldb.Number(&f.Revision)),
		sqldb.Col("status", sqldb.Text(&f.Status)),
		sqldb.Col("current_step", sqldb.OptText(&f.CurrentStep)),
		sqldb.Col("blocked_task_id", sqldb.OptText(&f.BlockedTaskID)),
		sqldb.Col("blocked_summary", sqldb.OptText(&f.BlockedSummary)),
		sqldb.Col("state_json", sqldb.RawJSON(&f.State)),
		sqldb.Col("wait_json", sqldb.RawJSON(&f.Wait)),
		sqldb.Col("cancel_requested_at", sqldb.OptNumber(&f.CancelRequestedAt)),
		sqldb.Col("updated_at", sqldb.Number(&f.UpdatedAt)),
		sqldb.Col("ended_at", sqldb.OptNumber(&f.EndedAt)),
	}
}

func flowColumns(f *task.Flow) sqldb.Columns {
	return append(sqldb.Columns{
		sqldb.Col("flow_id", sqldb.Text(&f.ID)),
		sqldb.Col("sync_mode", sqldb.Text(&f.Mode)),
		sqldb.Col("owner_key", sqldb.Text(&f.OwnerKey)),
		sqldb.Col("requester_origin_json", sqldb.JSON(&f.Origin)),
		sqldb.Col("controller_id", sqldb.OptText(&f.ControllerID)),
		sqldb.Col("notify_policy", sqldb.Text(&f.Notify)),
		sqldb.Col("goal", sqldb.Text(&f.Goal)),
		sqldb.Col("created_at", sqldb.Number(&f.CreatedAt)),
		sqldb.Col("import_notes", sqldb.OptText(&f.ImportNotes)),
	}, changingFlowColumns(f)...)
}

const newestFlowsFirst = ` ORDER BY created_at DESC, flow_id`

func (r Reader) flows(ctx context.Context, rest string, args ...any) ([]task.Flow, error) {
	return sqldb.All(ctx, r, func(f *task.Flow) []any { return flowColumns(f).Fields() },
		`SELECT `+flowColumns(&task.Flow{}).Names("")+` FROM flow_runs `+rest, args...)
}

// Flow returns the flow with exactly this id.
func (r Reader) Flow(ctx context.Context, id task.FlowID) (task.Flow, error) {
	flows, err := r.flows(ctx, `WHERE flow_id = $1`, id)
	if err != nil {
		return task.Flow{}, err
	}
	if len(flows) == 0 {
		return task.Flow{}, NotFound("no flow matches %q", id)
	}
	return flows[0], nil
}

// LookupFlow finds the flow that a person means by an id, a unique prefix of
// one, or an owner key: that owner's newest unfinished flow, else the newest.
func (r Reader) LookupFlow(ctx context.Context, token string) (task.Flow, error) {
	token = strings.TrimSpace(token)
	f, notFound := r.Flow(ctx, task.FlowID(token))
	if token == "" || !errors.Is(notFound, ErrNotFound) {
		return f, notFound
	}
	for _, condition := range []string{` AND NOT ` + flowIsFinished, ``} {
		if flows, err := r.flows(ctx, `WHERE owner_key = $1`+condition+newestFlowsFirst+` LIMIT 1`, token); err != nil {
			return f, err
		} else if len(flows) == 1 {
			return flows[0], nil
		}
	}
	flows, err := FindByPrefix(token, "flow_id", func(rest string, args ...any) ([]task.Flow, error) {
		return r.flows(ctx, `WHERE `+rest, args...)
	})
	switch len(flows) {
	case 0:
		return f, cmp.Or(err, notFound)
	case 1:
		return flows[0], nil
	}
	return f, &AmbiguousError{Prefix: token, Flows: flows}
}

// flowIsFinished is task.Flow.Finished in SQL. The concatenation keeps a planner
// off the index on status, through which it would visit every finished flow.
const flowIsFinished = `(status || '' IN ('succeeded', 'failed', 'cancelled', 'lost') OR status || '' = 'blocked'
	AND ended_at IS NOT NULL)`

// FlowPage is Page for flows. An empty status selects all.
func (r Reader) FlowPage(
	ctx context.Context, status task.FlowStatus, after Cursor, limit int,
) ([]task.Flow, Cursor, error) {
	var where sqldb.Where
	if status != "" {
		where.Add(`status = %s`, status)
	}
	if after != (Cursor{}) {
		where.Add(`created_at <= %[1]s AND (created_at < %[1]s OR flow_id > %[2]s)`, after.CreatedAt, after.ID)
	}
	flows, err := r.flows(ctx, where.String()+newestFlowsFirst+` LIMIT `+where.Bind(max(limit, 0)), where.Args...)
	if len(flows) == 0 || len(flows) < limit {
		return flows, Cursor{}, err
	}
	last := flows[len(flows)-1]
	return flows, Cursor{CreatedAt: last.CreatedAt, ID: string(last.ID)}, nil
}

// FlowTasks returns a flow's tasks, newest first.
func (r Reader) FlowTasks(ctx context.Context, id task.FlowID) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.parent_flow_id = $1`+NewestFirstSQL, id)
}

// activeIn returns the ids of a flow's active tasks.
func (r Reader) activeIn(ctx context.Context, id task.FlowID) ([]task.ID, error) {
	return sqldb.All(ctx, r, sqldb.OneText[task.ID],
		`SELECT task_id FROM task_runs WHERE parent_flow_id = $1 AND status || '' IN ('queued', 'running')`, id)
}

func (tx *Tx) insertFlow(ctx context.Context, f task.Flow, extra ...sqldb.Column) error {
	cs := append(flowColumns(&f), extra...)
	return tx.Insert(ctx, "flow_runs", cs)
}

// saveFlow stores a changed flow as its next revision.
func (tx *Tx) saveFlow(ctx context.Context, f task.Flow) (task.Flow, error) {
	stored, err := tx.Flow(ctx, f.ID)
	if err != nil {
		return f, err
	}
	if stored.Revision != f.Revision {
		return f, Conflict("flow %s changed meanwhile; read it again", f.ID.Short())
	}
	return tx.replaceFlow(ctx, stored, f)
}

// replaceFlow is saveFlow for a caller that has just read the flow.
func (tx *Tx) replaceFlow(ctx context.Context, stored, f task.Flow) (_ task.Flow, err error) {
	f.Revision++
	cs := changingFlowColumns(&f).ChangedFrom(changingFlowColumns(&stored))
	err = tx.Update(ctx, "flow_runs", sqldb.Col("flow_id", sqldb.Text(&f.ID)), cs)
	return f, err
}

// JoinFlow checks the flow that a new task names. An agent's task that names
// none gets a flow that mirrors it.
func JoinFlow(ctx context.Context, tx *Tx, t *task.Task) error {
	if t.ParentFlowID != "" {
		f, err := tx.Flow(ctx, t.ParentFlowID)
		if err != nil {
			return err
		}
		return acceptsTask(f, *t)
	}
	if t.Runtime != task.ACP && t.Runtime != task.Subagent {
		return nil
	}
	t.ParentFlowID = task.FlowID(uuid.NewString())
	return tx.insertFlow(ctx, mirror(task.Flow{
		ID: t.ParentFlowID, Mode: task.Mirrored, OwnerKey: t.OwnerKey, Origin: t.Origin,
		Notify: t.Notify, Goal: describe.Title(*t, 500), CreatedAt: t.CreatedAt,
	}, *t))
}

// mirror returns the flow as its one task makes it.
func mirror(f task.Flow, t task.Task) task.Flow {
	f.Status = task.FlowStatus(t.Status)
	if t.Status == task.TimedOut {
		f.Status = task.FlowFailed
	}
	f.UpdatedAt = max(t.LastActive(), f.CreatedAt)
	if t.Status.Terminal() {
		f.EndedAt = max(t.EndedAt, f.CreatedAt)
		f.UpdatedAt = f.EndedAt
	}
	return f
}

// FollowTask gives a task's change its effect on the task's flow.
func FollowTask(ctx context.Context, tx *Tx, before task.Task, t *TxTask) error {
	if !before.Status.Active() || t.ParentFlowID == "" {
		return nil
	}
	f, err := tx.Flow(ctx, t.ParentFlowID)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil // An imported task may name a flow that is gone.
	case err != nil || f.Finished() || !f.Status.Known():
		return err
	case f.Mode == task.Mirrored:
		next := mirror(f, t.Task)
		if next.Status != f.Status || next.UpdatedAt != f.UpdatedAt {
			_, err = tx.replaceFlow(ctx, f, next)
		}
	case f.ControllerID == task.FileController:
		err = tx.followStep(ctx, f)
	case f.CancelRequestedAt != 0 && t.Status.Terminal():
		_, err = tx.settleCancel(ctx, f)
	}
	return err
}

// settleCancel ends a flow that was asked to stop, once none of its tasks is
// active.
func (tx *Tx) settleCancel(ctx context.Context, f task.Flow) (task.Flow, error) {
	active, err := tx.activeIn(ctx, f.ID)
	if err != nil || len(active) > 0 || unfinished(f) != nil {
		return f, err
	}
	endFlow(&f, task.FlowCancelled, tx.Now)
	return tx.saveFlow(ctx, f)
}

func endFlow(f *task.Flow, status task.FlowStatus, now task.Time) {
	f.Status, f.Wait, f.BlockedTaskID, f.BlockedSummary = status, nil, "", ""
	f.UpdatedAt = max(now, f.UpdatedAt, f.CreatedAt)
	f.EndedAt = f.UpdatedAt
}
