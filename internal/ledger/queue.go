package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

const waitingForSlot = "a free slot"

// enqueue puts a new task in the earliest round that has not begun and has none
// of its owner's, which keeps each owner's order and takes turns between owners.
// If a round took tasks after it began, a few owners could keep it from ending.
func (tx *tx) enqueue(ctx context.Context, t task.Task) error {
	current, err := tx.number(ctx, `SELECT round FROM queue_round`)
	if err != nil {
		return err
	}
	owners, err := tx.number(ctx, `SELECT MAX(round) FROM task_queue WHERE owner_key = $1`, text(&t.OwnerKey))
	if err != nil {
		return err
	}
	return tx.putInQueue(ctx, t, max(current, owners)+1, 0)
}

func (tx *tx) putInQueue(ctx context.Context, t task.Task, round int64, notBefore task.Time) error {
	tx.changed = append(tx.changed, TopicQueue)
	_, err := tx.exec(ctx, `INSERT INTO task_queue (task_id, owner_key, round, seq, not_before) VALUES ($1, $2, $3, $4, $5)`,
		t.ID, text(&t.OwnerKey), round, tx.lastEventID, notBefore)
	return err
}

// takeFromQueue reports whether the task was there.
func (tx *tx) takeFromQueue(ctx context.Context, id task.ID) (bool, error) {
	n, err := tx.exec(ctx, `DELETE FROM task_queue WHERE task_id = $1`, id)
	return n > 0, err
}

func (r reader) inQueue(ctx context.Context, id task.ID) (bool, error) {
	n, err := r.number(ctx, `SELECT COUNT(*) FROM task_queue WHERE task_id = $1`, id)
	return n > 0, err
}

type place struct {
	id    task.ID
	round int64
}

// NextDue returns when the first task in the queue may start. found is false if
// the queue is empty.
func (r reader) NextDue(ctx context.Context) (due task.Time, found bool, err error) {
	return first(ctx, r.statements, func(t *task.Time) []any { return []any{number(t)} },
		`SELECT not_before FROM task_queue ORDER BY not_before LIMIT 1`)
}

// Working returns the tasks that use a slot: those that run here and wait for
// neither an approval nor their next attempt.
func (r reader) Working(ctx context.Context) ([]task.ID, error) {
	return collect(ctx, r.statements, oneText[task.ID], `SELECT t.task_id FROM task_runs t
		WHERE t.status = 'running' AND t.runner = 'process' AND t.approval_id IS NULL AND t.gone_since IS NULL
		AND NOT EXISTS (SELECT 1 FROM task_queue q WHERE q.task_id = t.task_id)`)
}

// Claim takes up to n tasks from the queue and marks them running. The caller
// then starts them; after a crash, their runners tell which it got to.
func (l *Ledger) Claim(ctx context.Context, n int) ([]task.Task, error) {
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) ([]task.Task, error) {
		due, err := collect(ctx, tx.statements, func(p *place) []any { return []any{text(&p.id), number(&p.round)} },
			`SELECT task_id, round FROM task_queue WHERE not_before + 0 <= $1 ORDER BY round, seq LIMIT $2`, tx.now, max(n, 0))
		if len(due) == 0 {
			return nil, err
		}
		if _, err := tx.exec(ctx, `UPDATE queue_round SET round = $1 WHERE round < $1`, due[len(due)-1].round); err != nil {
			return nil, err
		}
		var claimed []task.Task
		for _, p := range due {
			if _, err := tx.takeFromQueue(ctx, p.id); err != nil {
				return nil, err
			}
			found, err := tx.tasks(ctx, `WHERE t.task_id = $1`, p.id)
			if err != nil {
				return nil, err
			}
			if len(found) == 0 || !found[0].Status.Active() {
				continue // A damaged row must not block the queue.
			}
			t, err := tx.start(ctx, found[0])
			if err != nil {
				return nil, err
			}
			claimed = append(claimed, t)
		}
		return claimed, nil
	})
}

func (tx *tx) start(ctx context.Context, t task.Task) (task.Task, error) {
	if at := touch(&t, tx.now); t.Status == task.Queued {
		t.StartedAt = at
	}
	t.Status, t.WaitingFor, t.Progress = task.Running, "", ""
	message := ""
	if t.MaxAttempts > 1 {
		message = describe.Attempt(t.Attempt, t.MaxAttempts)
	}
	return tx.record(ctx, t, task.EventStarted, message)
}
