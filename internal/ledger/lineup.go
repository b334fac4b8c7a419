package ledger

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Lineup is the active tasks of a queue. Its lists have no cursors.
type Lineup struct {
	Running Listing
	// InLine are ready to start, in the order of their turns.
	InLine Listing
	// Held wait for something else first, such as a start time or another task.
	Held Listing
}

// Lineup returns the first tasks of each list of a queue. The empty name is for the tasks that are in none.
func (l *Ledger) Lineup(ctx context.Context, queue string, limit int) (Lineup, error) {
	now := l.Now()
	running, runningErr := l.runningIn(ctx, queue, now, limit)
	inLine, inLineErr := l.inLine(ctx, queue, now, limit)
	held, heldErr := l.held(ctx, queue, limit)
	return Lineup{running, inLine, held}, cmp.Or(runningErr, inLineErr, heldErr)
}

// runningIn leaves out a retry that is due, which is in line.
func (l *Ledger) runningIn(ctx context.Context, queue string, now task.Time, limit int) (Listing, error) {
	where := &sqldb.Where{}
	where.Add(`t.status = 'running' AND COALESCE(t.queue, '') = %s`, queue)
	where.Add(`NOT EXISTS (SELECT 1 FROM task_queue q
		WHERE q.task_id = t.task_id AND q.stage + 0 > 0 AND q.not_before + 0 <= %s)`, now)
	if queue == "" {
		// A batch's own task, and work that runs elsewhere, take no slot.
		sqldb.In(where, `t.runner`, []task.Runner{task.RunnerProcess, task.RunnerAgent, task.RunnerMedia})
	}
	return l.oldest(ctx, where, Cursor{}, limit)
}

const inAnyLane = `lane IN ('', 'cron', 'free')`

func (l *Ledger) inLine(ctx context.Context, queue string, now task.Time, limit int) (page Listing, err error) {
	total, err := l.Number(ctx, `SELECT COUNT(*) FROM task_queue
		WHERE `+inAnyLane+` AND queue = $1 AND stage IN (1, 2) AND not_before <= $2`, queue, now)
	if total == 0 {
		return page, err
	}
	// Each section is in order in an index, so only its first rows are read.
	const rows = `SELECT task_id, priority, round, seq FROM task_queue WHERE queue = $1 AND not_before + 0 <= $2 AND `
	sections := []string{rows + `stage = 2` + inTurnSQL}
	for _, lane := range task.Lanes() {
		sections = append(sections, rows+`lane = '`+string(lane)+`' AND stage = 1 AND stage < 2`+inTurnSQL)
	}
	page.Total = int(total)
	page.Tasks, err = l.SelectTasks(ctx,
		joinFirstRows(sections, `$3`)+` ORDER BY q.priority DESC, q.round, q.seq LIMIT $3`, queue, now, limit)
	return page, err
}

func (l *Ledger) held(ctx context.Context, queue string, limit int) (page Listing, err error) {
	// Few of the paused tasks have started. Taking those away spares a look at each of the others.
	total, err := l.Number(ctx, `SELECT
		(SELECT COUNT(*) FROM task_queue WHERE `+inAnyLane+` AND queue = $1 AND stage = 0) -
		(SELECT COUNT(*) FROM task_runs t WHERE t.status = 'running' AND EXISTS (
			SELECT 1 FROM task_queue q WHERE q.task_id = t.task_id AND q.queue || '' = $1 AND q.stage + 0 = 0))`, queue)
	if total == 0 {
		return page, err
	}
	var sections []string
	for _, lane := range task.Lanes() {
		sections = append(sections, `SELECT task_id, not_before, seq FROM task_queue q
			WHERE lane = '`+string(lane)+`' AND queue = $1 AND stage = 0
			AND (SELECT t.status FROM task_runs t WHERE t.task_id = q.task_id) = 'queued' ORDER BY not_before, seq`)
	}
	page.Total = int(total)
	page.Tasks, err = l.SelectTasks(ctx,
		joinFirstRows(sections, `$2`)+` ORDER BY q.not_before, q.seq LIMIT $2`, queue, limit)
	return page, err
}

// joinFirstRows joins the tasks to the first rows of several queries, as q.
func joinFirstRows(queries []string, limit string) string {
	var firsts []string
	for _, query := range queries {
		firsts = append(firsts, `SELECT * FROM (`+query+` LIMIT `+limit+`) firsts`)
	}
	return `JOIN (` + strings.Join(firsts, ` UNION ALL `) + `) q ON q.task_id = t.task_id`
}
