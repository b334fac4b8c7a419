package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file decides which rows of the queue are next.
//
// A lane's rows fall into sections, one for each named queue and stage. A pause or a limit holds a
// whole section, and each is one range of an index. So what is held is never read, however much it is.

// stage says what can hold a row back once it is due. Its values are stored, and queries spell them out.
type stage int

const (
	// stageGoesOn is for a task that is paused, or in the middle of an attempt. Nothing holds it.
	stageGoesOn stage = 0
	// stageStarts is for an attempt that needs no place in a named queue, or has one. A pause holds it.
	stageStarts stage = 1
	// stageNeedsPlace is for the first attempt of a task in a named queue, whose limit holds it too.
	stageNeedsPlace stage = 2
)

// stageOf returns the stage of a task that is not paused.
func stageOf(t task.Task) stage {
	switch {
	case !t.AwaitsStart():
		return stageGoesOn
	case t.Status == task.Queued && t.Queue != "":
		return stageNeedsPlace
	}
	return stageStarts
}

// section is the rows of a lane that share a queue and a stage.
type section struct {
	queue string
	stage stage
	limit int
	// due is when its first row is.
	due task.Time
}

// openSections returns the sections of a lane that no pause holds, and that have a row for this node.
func (r Reader) openSections(ctx context.Context, lane task.Lane) ([]section, error) {
	// A queue has one row, with a column for each stage. A join with the stages would build a table each time.
	type queue struct {
		name  string
		limit int
		due   [3]task.Time
	}
	fields := func(q *queue) []any {
		return []any{
			sqldb.Text(&q.name), sqldb.Number(&q.limit),
			sqldb.Number(&q.due[0]), sqldb.Number(&q.due[1]), sqldb.Number(&q.due[2]),
		}
	}
	const notPaused = `n.paused_at IS NULL AND everything.paused_at IS NULL`
	// With a constant for the stage, a planner might choose an index that is not in the order of not_before.
	firstDue := func(stage, isOpen string) string {
		return `COALESCE(CASE WHEN ` + isOpen + ` THEN (SELECT not_before FROM task_queue q
			WHERE lane = $1 AND q.queue = n.name AND q.stage = (SELECT ` + stage + `) AND not_before < $3
			AND ` + r.takeable() + ` ORDER BY not_before LIMIT 1) END, $3)`
	}
	queues, err := sqldb.All(ctx, r, fields, `SELECT n.name, n.max_running, `+firstDue(`0`, `1 = 1`)+`, `+
		firstDue(`1`, notPaused)+`, `+firstDue(`2`, `n.name <> '' AND `+notPaused)+`
		FROM queues n JOIN queues everything ON everything.name = ''`, lane, r.Node(), Never)
	var open []section
	for _, q := range queues {
		for i, due := range q.due {
			if due != Never {
				open = append(open, section{queue: q.name, stage: stage(i), limit: q.limit, due: due})
			}
		}
	}
	return open, err
}

// queueRow is a task's row in the queue.
type queueRow struct {
	id                   task.ID
	priority, round, seq int64
	stage                stage
	// isMine is set if the row is in the lane that was asked about, and this node may take it.
	isMine bool
}

// inTurn is the order in which rows start. inTurnSQL is the same in a query.
func inTurn(a, b queueRow) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.round, b.round), cmp.Compare(a.seq, b.seq))
}

const inTurnSQL = ` ORDER BY priority DESC, round, seq`

// selectRows reads rows of the queue for a lane. In the rest of the query, $1 is that lane, $2 is this
// node, and args begin at $3.
func (r Reader) selectRows(ctx context.Context, lane task.Lane, rest string, args ...any) ([]queueRow, error) {
	fields := func(row *queueRow) []any {
		return []any{
			sqldb.Text(&row.id), sqldb.Number(&row.priority), sqldb.Number(&row.round), sqldb.Number(&row.seq),
			sqldb.Number(&row.stage), sqldb.Bool(&row.isMine),
		}
	}
	return sqldb.All(ctx, r, fields, `SELECT task_id, priority, round, seq, stage,
		CASE WHEN lane = $1 AND `+r.takeable()+` THEN 1 ELSE 0 END FROM task_queue `+rest,
		append([]any{lane, r.Node()}, args...)...)
}

// NextDue returns when the first task in a lane may start. found is false if none
// ever will by itself.
func (r Reader) NextDue(ctx context.Context, lane task.Lane) (due task.Time, found bool, err error) {
	sections, err := r.openSections(ctx, lane)
	due = Never
	for _, s := range sections {
		if s.due >= due {
			continue
		}
		if s.stage == stageNeedsPlace {
			rows, err := r.nextForPlaces(ctx, lane, s)
			if err != nil {
				return 0, false, err
			}
			if len(rows) == 0 {
				continue
			}
		}
		due = s.due
	}
	if due == Never {
		return 0, false, err
	}
	return due, true, nil
}

// nextInLane returns up to n rows that may start now on this node, in the order of their turns.
func (tx *Tx) nextInLane(ctx context.Context, lane task.Lane, n int) ([]queueRow, error) {
	n = max(n, 0)
	sections, err := tx.openSections(ctx, lane)
	var next []queueRow
	for _, s := range sections {
		if s.due > tx.Now {
			continue
		}
		rows, err := tx.nextInSection(ctx, lane, s, n)
		if err != nil {
			return nil, err
		}
		next = append(next, rows...)
	}
	slices.SortFunc(next, inTurn)
	return next[:min(n, len(next))], err
}

func (tx *Tx) nextInSection(ctx context.Context, lane task.Lane, s section, n int) ([]queueRow, error) {
	if s.stage == stageNeedsPlace {
		return tx.nextForPlaces(ctx, lane, s)
	}
	// Adding 0, and naming the index's own condition, keep the planner on the index that has this order.
	dueInOrder := `stage < 2 AND not_before + 0 <= $5` + inTurnSQL
	if lane == task.LaneFree {
		// Most rows of this lane are paused, and with no limit there are no turns to take.
		dueInOrder = `not_before <= $5 ORDER BY not_before, seq`
	}
	return tx.selectRows(ctx, lane,
		`WHERE lane = $1 AND queue = $3 AND stage = $4 AND `+tx.takeable()+` AND `+dueInOrder+` LIMIT $6`,
		s.queue, sqldb.Number(&s.stage), tx.Now, n)
}

// nextForPlaces returns the rows that a named queue has a place for, as far as they are for this
// lane and node. The places go to the first rows of all lanes and nodes, so a queue has one order.
func (r Reader) nextForPlaces(ctx context.Context, lane task.Lane, s section) ([]queueRow, error) {
	places, err := r.placesOf(ctx, s.queue)
	if err != nil {
		return nil, err
	}
	var next []queueRow
	if places.taken < s.limit {
		next, err = r.selectRows(ctx, lane, `WHERE queue = $3 AND stage = 2 AND `+r.served()+inTurnSQL+` LIMIT $4`,
			s.queue, s.limit-places.taken)
		if err != nil {
			return nil, err
		}
	}
	for _, lender := range places.lenders {
		borrower, found, err := r.firstBorrower(ctx, lane, s.queue, lender)
		if err != nil {
			return nil, err
		}
		if found && !slices.Contains(next, borrower) {
			next = append(next, borrower)
		}
	}
	return slices.DeleteFunc(next, func(row queueRow) bool { return !row.isMine }), nil
}
