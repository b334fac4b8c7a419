package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// These must match the indexes task_runs_finished and task_runs_outcome. A damaged row
// counts as finished, so that paging leaves nothing out.
const (
	endTime    = `COALESCE(t.ended_at, t.created_at)`
	isFinished = `t.status NOT IN ('queued', 'running')`

	// isAsking keeps the query planner on the index task_runs_asking.
	isAsking = `t.approval_id IS NOT NULL AND t.status || '' IN ('queued', 'running')`

	lastEndedFirst = ` ORDER BY ` + endTime + ` DESC, t.task_id DESC`
)

// Selection narrows the lists that a person browses. A zero field selects all.
type Selection struct {
	Runtime task.Runtime
	// Agent selects what an agent ran, and what it asked for.
	Agent string
	// Search is as in Filter, and a word may also start the id.
	Search string
	// Batch selects the tasks of one batch. Unbatched selects those of none, with each batch's own task.
	Batch     task.ID
	Unbatched bool
}

// Listing is one page of a list.
type Listing struct {
	Tasks []task.Task
	// Next is zero on the last page.
	Next Cursor
	// Total counts all pages. Finished leaves it zero.
	Total int
}

// whereSelected returns a WHERE clause with one term, and those of a selection. A column is written as
// `x || ”` to keep the query planner off its index, which would need a sort.
func (l *Ledger) whereSelected(s Selection, term string, args ...any) *sqldb.Where {
	where := &sqldb.Where{}
	where.Add(term, args...)
	if s.Runtime != "" {
		where.Add(`t.runtime || '' = %s`, s.Runtime)
	}
	if s.Agent != "" {
		where.Add(`(t.agent_id || '' = %[1]s OR t.requester_agent_id || '' = %[1]s)`, s.Agent)
	}
	if s.Batch != "" {
		where.Add(`t.batch_id || '' = %s`, s.Batch)
	}
	if s.Unbatched {
		where.Add(`t.batch_id IS NULL`)
	}
	l.addSearch(where, parseBoxSearch(s.Search))
	return where
}

func (l *Ledger) count(ctx context.Context, where *sqldb.Where) (int, error) {
	n, err := l.Number(ctx, `SELECT COUNT(*) FROM task_runs t `+where.String(), where.Args...)
	return int(n), err
}

// Active lists the queued or the running tasks, oldest first.
func (l *Ledger) Active(
	ctx context.Context, s Selection, status task.Status, after Cursor, limit int,
) (Listing, error) {
	return l.oldest(ctx, l.whereSelected(s, `t.status = %s`, status), after, limit)
}

// Asking lists the tasks that wait for an answer, oldest first.
func (l *Ledger) Asking(ctx context.Context, s Selection, after Cursor, limit int) (Listing, error) {
	return l.oldest(ctx, l.whereSelected(s, isAsking), after, limit)
}

// ActiveBatches counts the batches that have not ended.
func (l *Ledger) ActiveBatches(ctx context.Context) (int, error) {
	return l.count(ctx, l.whereSelected(Selection{}, `t.status = 'running' AND t.batch_json IS NOT NULL`))
}

// CountBatched counts the queued or the running tasks that are in a batch.
func (l *Ledger) CountBatched(ctx context.Context, status task.Status) (int, error) {
	return l.count(ctx, l.whereSelected(Selection{}, `t.status = %s AND t.batch_id || '' <> ''`, status))
}

func (l *Ledger) oldest(ctx context.Context, where *sqldb.Where, after Cursor, limit int) (page Listing, err error) {
	if page.Total, err = l.count(ctx, where); err != nil || page.Total == 0 || limit == 0 {
		return page, err
	}
	page.Tasks, page.Next, err = l.sortedPage(ctx, where, ByCreation, ascending, after, limit)
	return page, err
}

// Undelivered lists the tasks whose result reached nobody, or is overdue, the last to end first.
func (l *Ledger) Undelivered(ctx context.Context, s Selection, after Cursor, limit int) (Listing, error) {
	var parts []*sqldb.Where
	total := 0
	// These are three queries, so that each can use its own index.
	for _, where := range []*sqldb.Where{
		l.whereSelected(s, `t.delivery_status = 'failed'`),
		l.whereSelected(s, `t.delivery_status = 'parent_missing'`),
		l.whereSelected(s, isOverdue, l.overdueSince()),
	} {
		n, err := l.count(ctx, where)
		if err != nil {
			return Listing{}, err
		}
		total += n
		if n > 0 && limit > 0 {
			parts = append(parts, where)
		}
	}
	page, err := l.lastEnded(ctx, after, limit, parts...)
	page.Total = total
	return page, err
}

// Finished lists the tasks that have ended, with one status or any, the last to end first.
func (l *Ledger) Finished(
	ctx context.Context, s Selection, status task.Status, after Cursor, limit int,
) (Listing, error) {
	return l.FinishedAs(ctx, s, []task.Status{status}, after, limit)
}

// FinishedAs is Finished for several statuses.
func (l *Ledger) FinishedAs(
	ctx context.Context, s Selection, statuses []task.Status, after Cursor, limit int,
) (Listing, error) {
	var parts []*sqldb.Where
	for _, status := range statuses {
		parts = append(parts, l.whereFinished(s, status)...)
	}
	return l.lastEnded(ctx, after, limit, parts...)
}

// whereFinished returns the clauses for one status, or any. Each has an index that is in order.
func (l *Ledger) whereFinished(s Selection, status task.Status) (parts []*sqldb.Where) {
	if s.Agent == "" {
		where := l.whereSelected(s, isFinished)
		if status != "" {
			where.Add(`t.status = %s`, status)
		}
		return []*sqldb.Where{where}
	}
	// An agent either runs a task or asks for it, and each of those columns has its own index.
	others := s
	others.Agent = ""
	for _, column := range []string{"agent_id", "requester_agent_id"} {
		where := l.whereSelected(others, `t.`+column+` = %s AND t.status || '' NOT IN ('queued', 'running')`, s.Agent)
		if status != "" {
			where.Add(`t.status || '' = %s`, status)
		}
		parts = append(parts, where)
	}
	return parts
}

// lastEnded returns a page of the tasks that any of the clauses selects.
func (l *Ledger) lastEnded(
	ctx context.Context, after Cursor, limit int, clauses ...*sqldb.Where,
) (page Listing, err error) {
	for _, where := range clauses {
		if after != (Cursor{}) {
			where.Add(endTime+` <= %[1]s AND (`+endTime+` < %[1]s OR t.task_id < %[2]s)`, after.CreatedAt, after.ID)
		}
		// The ids are chosen first, so that no sort handles whole rows.
		found, err := l.SelectTasks(ctx,
			`WHERE t.task_id IN (SELECT t.task_id FROM task_runs t `+where.String()+lastEndedFirst+` LIMIT `+
				where.Bind(limit+1)+`)`, where.Args...)
		if err != nil {
			return page, err
		}
		page.Tasks = append(page.Tasks, found...)
	}
	end := func(t task.Task) task.Time { return cmp.Or(t.EndedAt, t.CreatedAt) }
	slices.SortFunc(page.Tasks, func(a, b task.Task) int {
		return cmp.Or(cmp.Compare(end(b), end(a)), cmp.Compare(b.ID, a.ID))
	})
	page.Tasks = slices.CompactFunc(page.Tasks, func(a, b task.Task) bool { return a.ID == b.ID })
	if len(page.Tasks) > limit {
		last := page.Tasks[limit-1]
		page.Tasks, page.Next = page.Tasks[:limit], Cursor{CreatedAt: end(last), ID: string(last.ID)}
	}
	return page, nil
}

// Outcomes counts, by status, the tasks that ended at from or later, and before to.
func (r Reader) Outcomes(ctx context.Context, from, to task.Time) (map[task.Status]int, error) {
	counts := map[task.Status]int{}
	for _, status := range slices.DeleteFunc(task.Statuses(), task.Status.Active) {
		n, err := r.Number(ctx,
			`SELECT COUNT(*) FROM task_runs t WHERE t.status = $1 AND `+isFinished+` AND `+endTime+` >= $2 AND `+
				endTime+` < $3`, status, from, to)
		if err != nil {
			return nil, err
		}
		counts[status] = int(n)
	}
	return counts, nil
}

// AgentIDs returns the first names, in order, of the agents that have run a task.
func (r Reader) AgentIDs(ctx context.Context, limit int) (ids []string, err error) {
	// One step in the index for each name, where DISTINCT would read it all.
	for last := ""; len(ids) < limit; ids = append(ids, last) {
		var found bool
		last, found, err = sqldb.First(ctx, r, sqldb.OneText[string], `SELECT agent_id FROM task_runs
			WHERE agent_id > $1
			ORDER BY agent_id LIMIT 1`, last)
		if !found {
			break
		}
	}
	return ids, err
}
