package ledger

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Filter selects tasks for Page. A zero field selects all.
type Filter struct {
	Runtime task.Runtime
	Status  task.Status
	Batch   task.ID
	Queue   string
	// Label is the whole label, in any letter case.
	Label string
	// Search has words and quoted phrases that must each be in the label, the input, the error or the result.
	Search string
	// Since and Until bound when a task ended or, if it has not, when it was made. Until is not included.
	Since, Until task.Time
	// Active selects the tasks that have not ended. NotRerun selects those that have, and have no rerun.
	Active, NotRerun bool
	// Blocked selects successes that need a person: those that OpenClaw marked
	// so, and those whose result could not be delivered.
	Blocked bool
}

// Cursor is a place in a list, which stays valid as rows come and go. The zero
// Cursor is the start.
type Cursor struct {
	CreatedAt task.Time
	Order     int64
	ID        string
}

// Page returns up to limit tasks after the cursor, newest first, and the cursor
// for the next page, which is zero after the last.
func (r Reader) Page(ctx context.Context, filter Filter, after Cursor, limit int) ([]task.Task, Cursor, error) {
	var where sqldb.Where
	switch {
	case filter.Runtime != "" && filter.Blocked:
		where.Add(`t.runtime || '' = %s`, filter.Runtime) // Keeps a planner on task_runs_blocked.
	case filter.Runtime != "":
		where.Add(`t.runtime = %s`, filter.Runtime)
	}
	if filter.Status != "" {
		where.Add(`t.status = %s`, filter.Status)
	}
	if filter.Batch != "" {
		where.Add(`t.batch_id = %s`, filter.Batch)
	}
	if filter.Queue != "" {
		where.Add(`t.queue = %s`, filter.Queue)
	}
	if filter.Label != "" {
		r.addMatch(&where, wholeText, filter.Label, `t.label`)
	}
	r.addSearch(&where, parseSearch(filter.Search))
	if filter.Since != 0 {
		where.Add(endTime+` >= %s`, filter.Since)
	}
	if filter.Until != 0 {
		where.Add(endTime+` < %s`, filter.Until)
	}
	if filter.Active {
		where.Add(IsActiveSQL)
	}
	if filter.NotRerun {
		where.Add(HasEndedSQL + ` AND t.rerun_as IS NULL`)
	}
	if filter.Blocked {
		where.Add(`t.status = 'succeeded' AND (t.terminal_outcome = 'blocked' OR t.delivery_status = 'failed'
			AND t.runner <> 'imported')`)
	}
	return r.PageWhere(ctx, where, after, limit)
}

// PageWhere is Page with any condition on task_runs t.
func (r Reader) PageWhere(
	ctx context.Context, where sqldb.Where, after Cursor, limit int,
) ([]task.Task, Cursor, error) {
	if after != (Cursor{}) {
		where.Add(`(t.created_at, t.created_order, t.task_id) < (%s, %s, %s)`, after.CreatedAt, after.Order, after.ID)
	}
	var order int64 // Ends up as that of the last row.
	scan := sqldb.NewScanner(func(t *task.Task) []any { return append([]any{sqldb.Number(&order)}, taskFields(t)...) })
	if after != (Cursor{}) {
		scan.Expected = max(limit, 0) // The page before was full.
	}
	tasks, err := scan.All(ctx, r,
		`SELECT t.created_order, `+taskSelectList()+where.String()+NewestFirstSQL+` LIMIT `+where.Bind(max(limit, 0)),
		where.Args...)
	if len(tasks) == 0 || len(tasks) < limit {
		return tasks, Cursor{}, err
	}
	last := tasks[len(tasks)-1]
	return tasks, Cursor{last.CreatedAt, order, string(last.ID)}, nil
}

// TaskFilter selects tasks for FilterTasks. A zero field selects all.
type TaskFilter struct {
	Statuses []task.Status
	AgentID  string
	// SessionKey selects the tasks that a session owns, asked for or runs.
	SessionKey string
	By         SortKey
}

// SortKey is the time that a list is sorted by.
type SortKey int

// The sort keys. Only the first has an index.
const (
	ByCreation SortKey = iota
	ByUpdate
	ByEnd // a task that has not ended goes by its last update
)

func (k SortKey) column() string {
	const updated = `t.last_event_at, t.started_at, t.created_at`
	return [...]string{`t.created_at`, `COALESCE(` + updated + `)`, `COALESCE(t.ended_at, ` + updated + `)`}[k]
}

// FilterTasks is Page with other filters and orders. Its cursor holds the sort key's time.
func (r Reader) FilterTasks(ctx context.Context, f TaskFilter, after Cursor, limit int) ([]task.Task, Cursor, error) {
	var where sqldb.Where
	if len(f.Statuses) > 0 {
		sqldb.In(&where, `t.status`, f.Statuses)
	}
	if f.AgentID != "" {
		where.Add(`COALESCE(t.agent_id, t.requester_agent_id) = %s`, f.AgentID)
	}
	if f.SessionKey != "" {
		where.Add(`(t.owner_key = %[1]s OR t.requester_session_key = %[1]s OR t.child_session_key = %[1]s)`,
			f.SessionKey)
	}
	return r.sortedPage(ctx, &where, f.By, descending, after, limit)
}

// direction is the order of a list, as SQL: the suffix of a sort term, and how later rows compare.
type direction struct{ suffix, later string }

var (
	ascending  = direction{"", ">"}
	descending = direction{" DESC", "<"}
)

// sortedPage returns a page of tasks, and the cursor of the next page if there is one.
func (r Reader) sortedPage(
	ctx context.Context, where *sqldb.Where, by SortKey, order direction, after Cursor, limit int,
) (tasks []task.Task, next Cursor, err error) {
	terms := []string{by.column(), `t.created_order`, `t.task_id`}
	if after != (Cursor{}) {
		where.Add(`(`+strings.Join(terms, ", ")+`) `+order.later+` (%s, %s, %s)`,
			after.CreatedAt, after.Order, after.ID)
	}
	orderBy := ` ORDER BY ` + strings.Join(terms, order.suffix+", ") + order.suffix
	// One row more than was asked for shows whether there is another page.
	rest := where.String() + orderBy + ` LIMIT ` + where.Bind(limit+1)
	rows, err := r.rankedTasks(ctx, by, rest, where.Args...)
	tasks = make([]task.Task, min(len(rows), limit))
	for i := range tasks {
		tasks[i] = rows[i].Task
		if len(rows) > limit {
			next = Cursor{rows[i].sortTime, rows[i].order, string(rows[i].ID)}
		}
	}
	return tasks, next, err
}

// rankedTask is a task with its place in a list.
type rankedTask struct {
	task.Task
	sortTime task.Time
	// order breaks ties between tasks that have the same time.
	order int64
}

// rankedTasks is SelectTasks with each task's place in a list.
func (r Reader) rankedTasks(ctx context.Context, by SortKey, rest string, args ...any) ([]rankedTask, error) {
	fields := func(row *rankedTask) []any {
		return append([]any{sqldb.Number(&row.sortTime), sqldb.Number(&row.order)}, taskFields(&row.Task)...)
	}
	return sqldb.All(ctx, r, fields, `SELECT `+by.column()+`, t.created_order, `+taskSelectList()+rest, args...)
}
