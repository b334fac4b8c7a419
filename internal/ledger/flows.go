package ledger

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

func changingFlowColumns(f *task.Flow) columns {
	return columns{
		{"revision", number(&f.Revision)},
		{"status", text(&f.Status)},
		{"current_step", optText(&f.CurrentStep)},
		{"blocked_task_id", optText(&f.BlockedTaskID)},
		{"blocked_summary", optText(&f.BlockedSummary)},
		{"state_json", rawJSON{&f.State}},
		{"wait_json", rawJSON{&f.Wait}},
		{"cancel_requested_at", optNumber(&f.CancelRequestedAt)},
		{"updated_at", number(&f.UpdatedAt)},
		{"ended_at", optNumber(&f.EndedAt)},
	}
}

func flowColumns(f *task.Flow) columns {
	return append(columns{
		{"flow_id", text(&f.ID)},
		{"sync_mode", text(&f.Mode)},
		{"owner_key", text(&f.OwnerKey)},
		{"requester_origin_json", asJSON(&f.Origin)},
		{"controller_id", optText(&f.ControllerID)},
		{"notify_policy", text(&f.Notify)},
		{"goal", text(&f.Goal)},
		{"created_at", number(&f.CreatedAt)},
		{"import_notes", optText(&f.ImportNotes)},
	}, changingFlowColumns(f)...)
}

const newestFlowsFirst = ` ORDER BY created_at DESC, flow_id`

func (r reader) flows(ctx context.Context, rest string, args ...any) ([]task.Flow, error) {
	return collect(ctx, r.statements, func(f *task.Flow) []any { return flowColumns(f).fields() },
		`SELECT `+flowColumns(&task.Flow{}).names("")+` FROM flow_runs `+rest, args...)
}

// Flow returns the flow with exactly this id.
func (r reader) Flow(ctx context.Context, id task.FlowID) (task.Flow, error) {
	flows, err := r.flows(ctx, `WHERE flow_id = $1`, id)
	if err != nil {
		return task.Flow{}, err
	}
	if len(flows) == 0 {
		return task.Flow{}, errorOf(ErrNotFound, "no flow matches %q", id)
	}
	return flows[0], nil
}

// LookupFlow finds the flow that a person means by an id, a unique prefix of
// one, or an owner key: that owner's newest unfinished flow, else the newest.
func (r reader) LookupFlow(ctx context.Context, token string) (task.Flow, error) {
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
	flows, err := withPrefix(token, "flow_id", func(rest string, args ...any) ([]task.Flow, error) {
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
func (r reader) FlowPage(
	ctx context.Context, status task.FlowStatus, after Cursor, limit int,
) ([]task.Flow, Cursor, error) {
	var where conditions
	if status != "" {
		where.add(`status = %s`, status)
	}
	if after != (Cursor{}) {
		where.add(`created_at <= %[1]s AND (created_at < %[1]s OR flow_id > %[2]s)`, after.CreatedAt, after.ID)
	}
	flows, err := r.flows(ctx, where.String()+newestFlowsFirst+` LIMIT `+where.bind(max(limit, 0)), where.args...)
	if len(flows) == 0 || len(flows) < limit {
		return flows, Cursor{}, err
	}
	last := flows[len(flows)-1]
	return flows, Cursor{CreatedAt: last.CreatedAt, ID: string(last.ID)}, nil
}

// FlowTasks returns a flow's tasks, newest first.
func (r reader) FlowTasks(ctx context.Context, id task.FlowID) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE t.parent_flow_id = $1`+newestFirst, id)
}

// activeIn returns the ids of a flow's active tasks.
func (r reader) activeIn(ctx context.Context, id task.FlowID) ([]task.ID, error) {
	return collect(ctx, r.statements, oneText[task.ID],
		`SELECT task_id FROM task_runs WHERE parent_flow_id = $1 AND status || '' IN ('queued', 'running')`, id)
}

func (tx *tx) insertFlow(ctx context.Context, f task.Flow, extra ...column) error {
	cs := append(flowColumns(&f), extra...)
	return tx.send(ctx, cs.insertInto("flow_runs"), cs.fields()...)
}

// saveFlow stores a changed flow as its next revision.
func (tx *tx) saveFlow(ctx context.Context, f task.Flow) (task.Flow, error) {
	stored, err := tx.Flow(ctx, f.ID)
	if err != nil {
		return f, err
	}
	if stored.Revision != f.Revision {
		return f, conflict("flow %s changed meanwhile; read it again", f.ID.Short())
	}
	return tx.replaceFlow(ctx, stored, f)
}

// replaceFlow is saveFlow for a caller that has just read the flow.
func (tx *tx) replaceFlow(ctx context.Context, stored, f task.Flow) (_ task.Flow, err error) {
	f.Revision++
	cs := changingFlowColumns(&f).changedFrom(changingFlowColumns(&stored))
	err = tx.send(ctx, `UPDATE flow_runs SET `+cs.assignments(2)+` WHERE flow_id = $1`,
		append([]any{f.ID}, cs.fields()...)...)
	return f, err
}

// joinFlow checks the flow that a new task names. An agent's task that names
// none gets a flow that mirrors it.
func (tx *tx) joinFlow(ctx context.Context, t *task.Task) error {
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

// followTask gives a task's change its effect on the task's flow.
func (tx *tx) followTask(ctx context.Context, t task.Task) error {
	f, err := tx.Flow(ctx, t.ParentFlowID)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil // An imported task may name a flow that is gone.
	case err != nil || f.Finished() || !f.Status.Known():
		return err
	case f.Mode == task.Mirrored:
		next := mirror(f, t)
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
func (tx *tx) settleCancel(ctx context.Context, f task.Flow) (task.Flow, error) {
	active, err := tx.activeIn(ctx, f.ID)
	if err != nil || len(active) > 0 || unfinished(f) != nil {
		return f, err
	}
	endFlow(&f, task.FlowCancelled, tx.now)
	return tx.saveFlow(ctx, f)
}

func endFlow(f *task.Flow, status task.FlowStatus, now task.Time) {
	f.Status, f.Wait, f.BlockedTaskID, f.BlockedSummary = status, nil, "", ""
	f.UpdatedAt = max(now, f.UpdatedAt, f.CreatedAt)
	f.EndedAt = f.UpdatedAt
}
