package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// isDisordered is the condition of the index task_runs_disordered.
const isDisordered = `(t.started_at < t.created_at OR t.ended_at < t.started_at OR t.ended_at < t.created_at)`

// Survey is all that an audit needs: the counts, and every record that a rule
// could object to. Records that ended well are counted and not read.
type Survey struct {
	// Counts leaves the settled tasks out of its Failures.
	Counts task.Counts
	Tasks  []task.Task
	// BrokenJSON has those of Tasks with a column that should be JSON and is not.
	BrokenJSON map[task.ID]bool
	// Order has each of Tasks' rank among those that were created at the same time.
	Order  map[task.ID]int64
	Unsent []audit.UnsentMessages
	Pauses task.Pauses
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

	groups, err := l.countByClass(ctx)
	if err != nil {
		return s, err
	}
	for _, g := range groups {
		s.Counts.Add(g.status, g.runtime, g.count)
		if g.status.Failure() {
			s.Counts.Failures -= g.settled
		}
		isDamaged := !g.status.Known() || !slices.Contains(task.Runtimes(), g.runtime)
		if isDamaged || g.status == task.Running || g.status == task.Lost {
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
	if s.Pauses, err = l.Pauses(ctx); err != nil {
		return s, err
	}
	queued := l.whereQueuedAmiss(s.Pauses)
	if err := include(queued.String(), queued.Args...); err != nil {
		return s, err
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

// whereQueuedAmiss selects the queued tasks that may be stale, or have more to say than that they wait.
// A queue can hold many thousands that have not.
func (l *Ledger) whereQueuedAmiss(pauses task.Pauses) *sqldb.Where {
	where := &sqldb.Where{}
	now := l.Now()
	staleSince := now.Add(-audit.StaleQueuedAfter)
	mayBeStale := `t.paused_at IS NULL AND ` + ByUpdate.column() + ` <= ` + where.Bind(staleSince)
	for _, queue := range slices.Sorted(maps.Keys(pauses)) {
		if pauses.HeldUntil(queue, now) <= staleSince {
			continue
		}
		// A pause makes no task stale that it holds. See task.Task.AwaitsStart.
		notHeld := `COALESCE(t.runner, '') NOT IN ('process', 'agent') OR COALESCE(t.task_kind, '') = 'exec'`
		if queue != AllWork {
			notHeld += ` OR COALESCE(t.queue, '') <> ` + where.Bind(queue)
		}
		mayBeStale += ` AND (` + notHeld + `)`
		if queue == AllWork {
			break
		}
	}
	where.Add(`t.status = 'queued' AND (t.approval_id IS NOT NULL OR t.gone_since IS NOT NULL
		OR t.ended_at IS NOT NULL OR ` + mayBeStale + `)`)
	return where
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
