package flow

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file reads and writes the table flow_runs.

const (
	newestFirstSQL = ` ORDER BY created_at DESC, flow_id`
	// isFinishedSQL is task.Flow.Finished. The concatenation keeps a planner from using the index on
	// status, through which it would read every finished flow.
	isFinishedSQL = `(status || '' IN ('succeeded', 'failed', 'cancelled', 'lost')
		OR status || '' = 'blocked' AND ended_at IS NOT NULL)`
)

// changingColumns are those that can change once the flow is stored.
func changingColumns(f *task.Flow) sqldb.Columns {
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
		sqldb.Col("params_json", sqldb.JSONMap(&f.Params)),
		sqldb.Col("created_at", sqldb.Number(&f.CreatedAt)),
		sqldb.Col("import_notes", sqldb.OptText(&f.ImportNotes)),
	}, changingColumns(f)...)
}

// selectFlows runs a query, of which rest is what follows the table's name.
func selectFlows(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]task.Flow, error) {
	return sqldb.Select(ctx, r, flowColumns, `FROM flow_runs `+rest, args...)
}

// Get returns the flow with exactly this id.
func Get(ctx context.Context, r ledger.Reader, id task.FlowID) (task.Flow, error) {
	flows, err := selectFlows(ctx, r, `WHERE flow_id = $1`, id)
	if err != nil {
		return task.Flow{}, err
	}
	if len(flows) == 0 {
		return task.Flow{}, ledger.NotFound("no flow matches %q", id)
	}
	return flows[0], nil
}

// flowOf returns the flow that a task is a part of. An imported task may name one that is gone.
func flowOf(ctx context.Context, tx *ledger.Tx, t task.Task) (f task.Flow, found bool, err error) {
	if t.ParentFlowID == "" {
		return f, false, nil
	}
	f, err = Get(ctx, tx.Reader, t.ParentFlowID)
	if errors.Is(err, ledger.ErrNotFound) {
		return f, false, nil
	}
	return f, err == nil, err
}

// Find returns the flow that a person means by an id, an owner key or a unique prefix of an id.
// An owner key means that owner's newest unfinished flow, or else the newest.
func (fs Flows) Find(ctx context.Context, lookup string) (task.Flow, error) {
	if err := input.CheckSize("the id", len(lookup), input.MaxLabel); err != nil {
		return task.Flow{}, err
	}
	lookup = strings.TrimSpace(lookup)
	flows, err := matching(ctx, fs.Ledger.Reader, lookup)
	switch {
	case err != nil:
		return task.Flow{}, err
	case len(flows) == 0:
		return task.Flow{}, input.NotFound("errand tasks flow list", "no flow matches %q", lookup)
	case len(flows) == 1:
		return flows[0], nil
	}
	lines := make([]string, len(flows))
	for i, f := range flows {
		lines[i] = fmt.Sprintf("%s  %-9s  %s", plain.Line(string(f.ID)), plain.Line(string(f.Status)),
			plain.Fit(f.Goal, 60))
	}
	return task.Flow{}, input.Ambiguous(fmt.Sprintf("%q matches more than one id", lookup), lines)
}

func matching(ctx context.Context, r ledger.Reader, lookup string) ([]task.Flow, error) {
	f, err := Get(ctx, r, task.FlowID(lookup))
	switch {
	case !errors.Is(err, ledger.ErrNotFound):
		return []task.Flow{f}, err
	case lookup == "":
		return nil, nil
	}
	for _, condition := range []string{` AND NOT ` + isFinishedSQL, ``} {
		flows, err := selectFlows(ctx, r, `WHERE owner_key = $1`+condition+newestFirstSQL+` LIMIT 1`, lookup)
		if err != nil || len(flows) > 0 {
			return flows, err
		}
	}
	return ledger.FindByPrefix(lookup, "flow_id", func(condition string, args ...any) ([]task.Flow, error) {
		return selectFlows(ctx, r, `WHERE `+condition, args...)
	})
}

func page(
	ctx context.Context, r ledger.Reader, filter Filter, after ledger.Cursor, limit int,
) ([]task.Flow, ledger.Cursor, error) {
	var where sqldb.Where
	if filter.Status != "" {
		where.Add(`status = %s`, filter.Status)
	}
	if filter.Mode != "" {
		where.Add(`sync_mode = %s`, filter.Mode)
	}
	if after != (ledger.Cursor{}) {
		where.Add(`created_at <= %[1]s AND (created_at < %[1]s OR flow_id > %[2]s)`, after.CreatedAt, after.ID)
	}
	rest := where.String() + newestFirstSQL + ` LIMIT ` + where.Bind(max(limit, 0))
	flows, err := selectFlows(ctx, r, rest, where.Args...)
	if len(flows) == 0 || len(flows) < limit {
		return flows, ledger.Cursor{}, err
	}
	last := flows[len(flows)-1]
	return flows, ledger.Cursor{CreatedAt: last.CreatedAt, ID: string(last.ID)}, nil
}

// tasksOf returns a flow's tasks, newest first.
func tasksOf(ctx context.Context, r ledger.Reader, id task.FlowID) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.parent_flow_id = $1`+ledger.NewestFirstSQL, id)
}

func hasActiveTask(ctx context.Context, r ledger.Reader, id task.FlowID) (bool, error) {
	found, err := r.Number(ctx,
		`SELECT 1 FROM task_runs WHERE parent_flow_id = $1 AND status || '' IN ('queued', 'running') LIMIT 1`, id)
	return found > 0, err
}

func insert(ctx context.Context, tx *ledger.Tx, f task.Flow, extra ...sqldb.Column) error {
	return tx.Insert(ctx, "flow_runs", append(flowColumns(&f), extra...))
}

// save stores next as the revision after stored. A change of a task can change its flow, so stored must
// have been read since the last such change.
func save(ctx context.Context, tx *ledger.Tx, stored, next task.Flow) error {
	next.Revision = stored.Revision + 1
	changed := changingColumns(&next).ChangedFrom(changingColumns(&stored))
	return tx.Update(ctx, "flow_runs", sqldb.Col("flow_id", sqldb.Text(&next.ID)), changed)
}

func remove(ctx context.Context, tx *ledger.Tx, id task.FlowID) error {
	if err := tx.Send(ctx, `DELETE FROM flow_steps WHERE flow_id = $1`, id); err != nil {
		return err
	}
	return tx.Send(ctx, `DELETE FROM flow_runs WHERE flow_id = $1`, id)
}
