package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file keeps the named queues and their pauses. next.go applies them.

// MaxQueues limits the named queues, since every look for work visits each.
const MaxQueues = 100

// AllWork stands for a queue's name in a pause of everything.
const AllWork = ""

// Pauses returns the pause of every queue, paused or not, and that of AllWork.
func (r Reader) Pauses(ctx context.Context) (task.Pauses, error) {
	type row struct {
		name string
		task.Pause
	}
	fields := func(q *row) []any {
		return []any{sqldb.Text(&q.name), sqldb.OptNumber(&q.Since), sqldb.OptNumber(&q.ResumedAt)}
	}
	rows, err := sqldb.All(ctx, r, fields, `SELECT name, paused_at, resumed_at FROM queues`)
	pauses := task.Pauses{}
	for _, q := range rows {
		pauses[q.name] = q.Pause
	}
	return pauses, err
}

// Pauses is Reader.Pauses, read once for all the tasks that a group of changes stores.
func (tx *Tx) Pauses(ctx context.Context) (task.Pauses, error) {
	if tx.group.pauses == nil {
		pauses, err := tx.Reader.Pauses(ctx)
		if err != nil {
			return nil, err
		}
		tx.group.pauses = pauses
	}
	return tx.group.pauses, nil
}

// QueueNames returns the names of the queues, in order.
func (r Reader) QueueNames(ctx context.Context) ([]string, error) {
	names, err := sqldb.All(ctx, r, sqldb.OneText[string], `SELECT name FROM queues WHERE name <> ''`)
	slices.Sort(names) // The two databases order text differently.
	return names, err
}

// Queue returns a queue with its counts.
func (r Reader) Queue(ctx context.Context, name string) (task.Queue, error) {
	q, found, err := sqldb.First(ctx, r, func(q *task.Queue) []any {
		return []any{sqldb.Text(&q.Name), sqldb.Number(&q.Max), sqldb.OptNumber(&q.PausedAt)}
	},
		`SELECT name, max_running, paused_at FROM queues WHERE name = $1 AND name <> ''`, name)
	if err != nil {
		return q, err
	}
	if !found {
		return q, noSuchQueue(name)
	}
	q.Paused = q.PausedAt != 0
	counts, err := sqldb.All(ctx, r, func(c *classCount) []any {
		return []any{sqldb.Text(&c.status), sqldb.Number(&c.count)}
	},
		`SELECT t.status, COUNT(*) FROM task_runs t WHERE t.queue = $1 GROUP BY t.status`, name)
	if err != nil {
		return q, err
	}
	for _, c := range counts {
		switch {
		case c.status == task.Queued:
			q.Queued += c.count
		case c.status == task.Succeeded:
			q.Succeeded += c.count
		case c.status.Failure():
			q.Failed += c.count
		}
	}
	places, err := r.placesOf(ctx, name)
	q.Running = places.taken
	return q, err
}

func noSuchQueue(name string) error { return NotFound("no queue is named %q", name) }

// checkQueue refuses a name that no queue has. The empty name is no error.
func (tx *Tx) checkQueue(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	pauses, err := tx.Pauses(ctx)
	if _, exists := pauses[name]; err != nil || exists {
		return err
	}
	return noSuchQueue(name)
}

// SetQueue makes a queue, or changes its limit. A lower limit stops no task.
func (tx *Tx) SetQueue(ctx context.Context, name string, limit int) error {
	others, err := tx.Number(ctx, `SELECT COUNT(*) FROM queues WHERE name NOT IN ('', $1)`, name)
	if err != nil {
		return err
	}
	if others >= MaxQueues {
		return Conflict("there are %d queues already, which is the limit; remove one with errand queues rm", others)
	}
	return tx.changeQueue(ctx, `INSERT INTO queues (name, max_running) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET max_running = $2`, name, limit)
}

// RemoveQueue deletes a queue that has no active task. Those that have ended keep its name.
func (tx *Tx) RemoveQueue(ctx context.Context, name string) error {
	active, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_runs t WHERE t.queue = $1 AND `+IsActiveSQL, name)
	if err != nil {
		return err
	}
	if active > 0 {
		return Conflict("the queue %s has %s; let them end, or cancel them, first", name,
			plain.Count(int(active), "active task", "active tasks"))
	}
	return tx.changeQueue(ctx, `DELETE FROM queues WHERE name = $1 AND name <> ''`, name)
}

// SetPaused pauses or resumes a queue, or AllWork. The two kinds of pause are independent.
func (tx *Tx) SetPaused(ctx context.Context, name string, paused bool) error {
	if err := tx.checkQueue(ctx, name); err != nil {
		return err
	}
	change := `UPDATE queues SET paused_at = $2 WHERE name = $1 AND paused_at IS NULL`
	if !paused {
		change = `UPDATE queues SET paused_at = NULL, resumed_at = $2 WHERE name = $1 AND paused_at IS NOT NULL`
	}
	if err := tx.changeQueue(ctx, change, name, tx.Now); err != nil {
		return err
	}
	return tx.explainQueueWaits(ctx)
}

// changeQueue runs a statement whose first argument is the name of the queue that it changes.
func (tx *Tx) changeQueue(ctx context.Context, statement, name string, rest ...any) error {
	queueCopies.Update(ctx, tx, name)
	tx.group.pauses = nil
	tx.WakeOnCommit(TopicQueues)
	return tx.Send(ctx, statement, append([]any{name}, rest...)...)
}

// explainQueueWaits has each task that is ready to start say whether a pause holds it. One that no
// node could take goes on saying that.
func (tx *Tx) explainQueueWaits(ctx context.Context) error {
	pauses, err := tx.Pauses(ctx)
	if err != nil {
		return err
	}
	for name := range pauses {
		wait := describe.QueueWait(name, pauses)
		err := tx.UpdateTasks(ctx, `UPDATE task_runs SET waiting_for = $1, wait_cause = $3
			WHERE task_id IN (SELECT task_id FROM task_queue
				WHERE lane IN ('', 'cron', 'free') AND queue = $2 AND stage > 0 AND `+tx.served()+`)
			AND started_at IS NULL AND waiting_for <> $1 RETURNING task_id`, wait.For, name, sqldb.OptText(&wait.Cause))
		if err != nil {
			return err
		}
	}
	return nil
}

// frontPriority is the priority of a row that was moved to the front. No task can ask for it.
const frontPriority = task.MaxPriority + 1

// MoveToFront makes a waiting task the next to start, ahead even of those that were moved earlier.
// Its queue's limit and any pause still hold.
func (l *Ledger) MoveToFront(ctx context.Context, id task.ID) (task.Task, error) {
	return l.ChangeTask(ctx, id, func(ctx context.Context, tx *Tx, t *TxTask) error {
		if t.Status.Terminal() {
			return &EndedError{t.Task}
		}
		moved, err := tx.Exec(ctx, `UPDATE task_queue SET priority = $2, round = $3 WHERE task_id = $1 AND stage > 0`,
			id, frontPriority, -tx.LastID())
		switch {
		case err != nil:
			return err
		case moved == 0 && t.Status == task.Queued && t.PausedAt != 0:
			return Conflict("task %s is not in line yet, as it waits for %s", id.Short(), t.WaitingFor)
		case moved == 0:
			return Conflict("task %s is not waiting to start", id.Short())
		}
		tx.WakeOnCommit(TopicQueues)
		_, err = tx.AddEvent(ctx, t.Task, task.EventMovedToFront, "")
		return err
	})
}
