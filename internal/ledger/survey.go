package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// isDisordered is the condition of the index task_runs_disordered.
const isDisordered = `(t.started_at < t.created_at OR t.ended_at < t.started_at OR t.ended_at < t.created_at)`

// Survey is all that an audit needs: the counts, and every record that a rule
// could object to. Records that ended well are counted and not read.
type Survey struct {
	Counts task.Counts
	Tasks  []task.Task
	// BrokenJSON has those of Tasks with a column that should be JSON and is not.
	BrokenJSON map[task.ID]bool
	// Order has each of Tasks' rank among those that were created at the same time.
	Order  map[task.ID]int64
	Unsent []UnsentMessages
}

// Survey reads the ledger for an audit.
func (l *Ledger) Survey(ctx context.Context) (Survey, error) {
	s := Survey{Counts: task.NewCounts(), BrokenJSON: map[task.ID]bool{}, Order: map[task.ID]int64{}}
	include := func(rest string, args ...any) error {
		rows, err := l.rankedTasks(ctx, ByCreation, rest, args...)
		for _, r := range rows {
			if _, seen := s.Order[r.ID]; !seen {
				s.Order[r.ID], s.Tasks = r.order, append(s.Tasks, r.Task)
			}
		}
		return err
	}

	groups, err := l.groups(ctx)
	if err != nil {
		return s, err
	}
	for _, g := range groups {
		s.Counts.Add(g.status, g.runtime, g.count)
		if !g.status.Terminal() || g.status == task.Lost || !slices.Contains(task.Runtimes(), g.runtime) {
			if err := include(`WHERE t.status = $1 AND t.runtime = $2`, g.status, g.runtime); err != nil {
				return s, err
			}
		}
	}
	for _, condition := range []string{
		`t.delivery_status = 'failed'`, `t.delivery_status = 'parent_missing'`,
		`t.cleanup_after IS NULL AND ` + HasEndedSQL, isDisordered,
	} {
		if err := include(`WHERE ` + condition); err != nil {
			return s, err
		}
	}
	var overdue sqldb.Where
	overdue.Add(isOverdue, l.overdueSince())
	if err := include(overdue.String(), overdue.Args...); err != nil {
		return s, err
	}
	broken, err := l.brokenJSON(ctx)
	if err != nil {
		return s, err
	}
	for _, id := range broken {
		s.BrokenJSON[id] = true
		if err := include(`WHERE t.task_id = $1`, id); err != nil {
			return s, err
		}
	}

	s.Unsent, err = l.unsentMessages(ctx)
	return s, err
}

type classCount struct {
	status  task.Status
	runtime task.Runtime
	count   int
}

func (r Reader) groups(ctx context.Context) ([]classCount, error) {
	return sqldb.All(ctx, r, func(g *classCount) []any {
		return []any{sqldb.Text(&g.status), sqldb.Text(&g.runtime), sqldb.Number(&g.count)}
	},
		`SELECT status, runtime, COUNT(*) FROM task_runs GROUP BY status, runtime`)
}

func (l *Ledger) brokenJSON(ctx context.Context) ([]task.ID, error) {
	if l.Dialect() != sqldb.SQLite {
		return nil, nil
	}
	return sqldb.All(ctx, l, sqldb.OneText[task.ID], `
		SELECT task_id FROM task_runs WHERE (json_valid(COALESCE(detail_json, '0')) = 0
		OR json_valid(COALESCE(request_json, '0')) = 0)
		UNION ALL SELECT task_id FROM task_delivery_state WHERE json_valid(COALESCE(requester_origin_json, '0')) = 0`)
}
