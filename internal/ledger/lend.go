package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file counts the places of a named queue.
//
// Every task of the queue whose status is running holds one: also while it waits for an approval, a
// retry or a model, and while its runner or its node is in doubt. There is nothing to give back, and
// so nothing that a crash could leave taken.
//
// A holder that waits for other tasks lends its place, to one task at a time: to one below it, to
// the one that it waits for, or to one that those must follow. Otherwise a parent and its child would
// wait for each other. A holder that is at work lends nothing, so its child starts once it has ended.

// places is how the places of a queue stand.
type places struct {
	taken int
	// lenders are the holders that wait, and whose place nobody uses.
	lenders []holder
}

// holder is a running task of a queue.
type holder struct {
	id      task.ID
	isBelow bool // some task started it
	waits   bool
	// awaited are the tasks that it is known to wait for.
	awaited []task.ID
	// needed are the other tasks that must end before those, or the tasks below it, can start.
	needed []task.ID
}

func (r Reader) placesOf(ctx context.Context, queue string) (places, error) {
	holders, err := r.holdersOf(ctx, queue)
	p := places{taken: len(holders)}
	if !slices.ContainsFunc(holders, func(h holder) bool { return h.waits }) {
		return p, err
	}
	// above has the tasks that have a holder below them.
	above, holds := map[task.ID]bool{}, map[task.ID]bool{}
	for _, h := range holders {
		holds[h.id] = true
		if !h.isBelow {
			continue
		}
		ancestors, err := r.ancestors(ctx, h.id)
		if err != nil {
			return p, err
		}
		for _, id := range ancestors {
			above[id] = true
		}
	}
	hasPlace := func(id task.ID) bool { return holds[id] || above[id] }
	var lentToNeeded []holder
	for _, h := range holders {
		switch {
		case !h.waits:
		case above[h.id]:
			p.taken-- // It shares its place with the holder below it.
		case !slices.ContainsFunc(h.awaited, hasPlace):
			if h.needed, err = r.neededBy(ctx, h); err != nil {
				return p, err
			}
			if slices.ContainsFunc(h.needed, hasPlace) {
				lentToNeeded = append(lentToNeeded, h)
			} else {
				p.lenders = append(p.lenders, h)
			}
		}
	}
	// If all wait and none can lend, they go round in a circle, as when a child is to follow its
	// grandparent. Then nobody is using the place.
	if len(p.lenders) == 0 && !slices.ContainsFunc(holders, func(h holder) bool { return !h.waits }) {
		p.lenders = lentToNeeded
	}
	return p, nil
}

// belowSQL names the task $1 and all tasks below it.
const belowSQL = `WITH RECURSIVE below (task_id) AS (
	SELECT task_id FROM task_runs WHERE task_id = $1
	UNION SELECT c.task_id FROM task_runs c JOIN below b ON c.parent_task_id = b.task_id) `

// neededBy finds a holder's needed tasks, and what those need in turn.
func (r Reader) neededBy(ctx context.Context, h holder) ([]task.ID, error) {
	roots := append([]task.ID{h.id}, h.awaited...)
	given := len(roots)
	for i := 0; i < len(roots); i++ {
		needed, err := sqldb.All(ctx, r, sqldb.OneText[task.ID], belowSQL+`SELECT DISTINCT n.needed_id
			FROM task_needs n WHERE n.task_id IN (SELECT task_id FROM below)
			AND n.needed_id NOT IN (SELECT task_id FROM below)
			AND EXISTS (SELECT 1 FROM task_runs t WHERE t.task_id = n.needed_id AND t.ended_at IS NULL)`, roots[i])
		if err != nil {
			return nil, err
		}
		for _, id := range needed {
			if !slices.Contains(roots, id) {
				roots = append(roots, id)
			}
		}
	}
	return roots[given:], nil
}

// holdersOf returns the running tasks of a queue. One waits if it is paused until other tasks release
// it, or is in a call that waits. Such a call counts only until its task ends, as the holder is about
// to work again then.
func (r Reader) holdersOf(ctx context.Context, queue string) ([]holder, error) {
	type row struct {
		id, parent, awaited task.ID
		isPaused, inCall    bool
	}
	fields := func(r *row) []any {
		return []any{
			sqldb.Text(&r.id), sqldb.OptText(&r.parent), sqldb.OptText(&r.awaited),
			sqldb.Bool(&r.isPaused), sqldb.Bool(&r.inCall),
		}
	}
	rows, err := sqldb.All(ctx, r, fields, `SELECT t.task_id, t.parent_task_id, w.awaited_id,
			(SELECT COUNT(*) FROM task_queue q WHERE q.task_id = t.task_id AND q.lane = 'free'),
			CASE WHEN w.task_id IS NULL THEN 0 ELSE 1 END
		FROM task_runs t LEFT JOIN task_waits w ON w.task_id = t.task_id AND (w.awaited_id = ''
			OR EXISTS (SELECT 1 FROM task_runs a WHERE a.task_id = w.awaited_id AND a.ended_at IS NULL))
		WHERE t.queue = $1 AND t.status = 'running'`, queue)
	var holders []holder
	position := map[task.ID]int{}
	for _, row := range rows {
		if _, seen := position[row.id]; !seen {
			position[row.id] = len(holders)
			holders = append(holders, holder{id: row.id, isBelow: row.parent != "", waits: row.isPaused || row.inCall})
		}
		if row.awaited != "" {
			h := &holders[position[row.id]]
			h.awaited = append(h.awaited, row.awaited)
		}
	}
	return holders, err
}

// ancestors returns the ids of the tasks above a task.
func (r Reader) ancestors(ctx context.Context, id task.ID) ([]task.ID, error) {
	return sqldb.All(ctx, r, sqldb.OneText[task.ID], `WITH RECURSIVE above (task_id, parent_task_id) AS (
			SELECT task_id, parent_task_id FROM task_runs WHERE task_id = $1
			UNION SELECT c.task_id, c.parent_task_id FROM task_runs c JOIN above a ON c.task_id = a.parent_task_id)
		SELECT task_id FROM above WHERE task_id <> $1`, id)
}

// firstBorrower returns the first in turn of the rows that may use a lender's place.
func (r Reader) firstBorrower(
	ctx context.Context, lane task.Lane, queue string, lender holder,
) (first queueRow, found bool, err error) {
	var candidates []queueRow
	for _, root := range slices.Concat([]task.ID{lender.id}, lender.awaited, lender.needed) {
		// The || and the + keep the planner from reading the whole queue to find these few.
		rows, err := r.selectRows(ctx, lane, `WHERE task_id IN (WITH RECURSIVE below (task_id) AS (
				SELECT task_id FROM task_runs WHERE task_id = $4
				UNION SELECT c.task_id FROM task_runs c JOIN below b ON c.parent_task_id = b.task_id)
			SELECT task_id FROM below) AND queue || '' = $3 AND stage + 0 = 2 AND `+r.served()+inTurnSQL+` LIMIT 1`,
			queue, root)
		if err != nil {
			return first, false, err
		}
		candidates = append(candidates, rows...)
	}
	if len(candidates) == 0 {
		return first, false, nil
	}
	return slices.MinFunc(candidates, inTurn), true, nil
}

// Lend has a task lend its place, if it holds one, until done is called. awaited is the task that it
// waits for, or empty for several. A write that fails is tried again, or the wait might never end.
func (l *Ledger) Lend(ctx context.Context, waiter, awaited task.ID) (done func()) {
	waitID := uuid.NewString()
	waiting, stop := context.WithCancel(ctx)
	lent := make(chan task.ID, 1)
	go func() {
		for {
			lender, err := l.lenderFor(waiting, waiter)
			if lender != "" {
				err = l.Write(waiting, func(ctx context.Context, tx *Tx) error {
					return tx.AddWait(ctx, lender, awaited, waitID)
				})
			}
			if err != nil {
				select {
				case <-time.After(time.Second):
					continue
				case <-waiting.Done():
				}
			}
			lent <- lender
			return
		}
	}()
	return func() {
		stop()
		lender := <-lent
		if lender == "" {
			return
		}
		// A row that stays stops counting when either task ends.
		_ = l.Write(context.WithoutCancel(ctx), func(ctx context.Context, tx *Tx) error {
			tx.WakeOnCommit(TopicQueues)
			return tx.Send(ctx, `DELETE FROM task_waits WHERE task_id = $1 AND wait_id = $2`, lender, waitID)
		})
	}
}

// lenderFor returns the task that is idle while waiter waits: for an agent's command, the agent. One that
// holds no place counts too, as a deadlock can lead through it. It returns "" if there are no named queues.
func (r Reader) lenderFor(ctx context.Context, waiter task.ID) (task.ID, error) {
	queues, err := r.QueueNames(ctx)
	if len(queues) == 0 {
		return "", err
	}
	t, err := r.Task(ctx, waiter)
	if err == nil && t.IsToolCall() {
		t, err = r.Task(ctx, t.ParentTaskID)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return "", nil
	case err != nil:
		return "", err
	}
	return t.ID, nil
}

// AddWait stores that a running task is in a call which waits for another.
func (tx *Tx) AddWait(ctx context.Context, waiter, awaited task.ID, waitID string) error {
	tx.WakeOnCommit(TopicQueues)
	return tx.Send(ctx, `INSERT INTO task_waits (task_id, wait_id, awaited_id)
		SELECT task_id, $2, $3 FROM task_runs WHERE task_id = $1 AND status = 'running' ON CONFLICT DO NOTHING`,
		waiter, waitID, awaited)
}

// endWaits forgets the calls of a task whose attempt has ended, and has its queue looked at again.
func (tx *Tx) endWaits(ctx context.Context, t task.Task) error {
	if t.Queue != "" {
		tx.WakeOnCommit(TopicQueues)
	}
	return tx.Send(ctx, `DELETE FROM task_waits WHERE task_id = $1`, t.ID)
}
