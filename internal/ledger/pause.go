package ledger

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Never is the deadline of a task that has none. It is far off, and yet its
// distance fits in a time.Duration.
const Never task.Time = 7_000_000_000_000

// Pause makes a task wait for something other than a slot, and frees its slot if it has one. It
// goes on when it is released or, needing no slot, at the deadline. Zero means no deadline.
func (tx *Tx) Pause(ctx context.Context, t *TxTask, waitingFor string, deadline task.Time) error {
	return tx.PauseInLane(ctx, t, task.LaneFree, waitingFor, deadline)
}

// PauseInLane is Pause for a task that needs a slot of a lane to go on at the deadline.
func (tx *Tx) PauseInLane(
	ctx context.Context, t *TxTask, lane task.Lane, waitingFor string, deadline task.Time,
) error {
	return tx.pause(ctx, t, lane, task.Wait{For: waitingFor}, deadline)
}

func (tx *Tx) pause(ctx context.Context, t *TxTask, lane task.Lane, wait task.Wait, deadline task.Time) error {
	tx.WakeOnCommit(TopicQueue(t.Lane))
	if t.Queue != "" {
		tx.WakeOnCommit(TopicQueues) // It may have a place to lend.
	}
	t.PausedAt = t.MarkActive(tx.Now)
	t.SetWait(wait)
	if err := tx.Record(ctx, t, task.EventPaused, "waiting for "+wait.For); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, lane, 0, cmp.Or(deadline, Never))
}

// Release sends a paused task to the head of its lane, to go on no later than due. One that has
// started stays paused until it has a slot again.
func (tx *Tx) Release(ctx context.Context, t *TxTask, due task.Time) error {
	err := tx.Send(ctx, `UPDATE task_queue
		SET lane = $2, stage = $4, behind = NULL,
			not_before = CASE WHEN not_before < $3 THEN not_before ELSE $3 END
		WHERE task_id = $1`, t.ID, t.Lane, due, sqldb.Number(new(stageOf(t.Task))))
	if err != nil {
		return err
	}
	if err := tx.offer(ctx, t.Task, t.Lane); err != nil {
		return err
	}
	if err := tx.setReadyWait(ctx, &t.Task); err != nil {
		return err
	}
	if t.Status == task.Queued {
		t.PausedAt = 0
	}
	t.MarkActive(tx.Now)
	return tx.Save(ctx, t)
}

// Resume releases a task if it has started and is paused.
func (tx *Tx) Resume(ctx context.Context, id task.ID, due task.Time) error {
	t, err := tx.Load(ctx, id)
	if err == nil && t.Status == task.Running && t.PausedAt != 0 {
		err = tx.Release(ctx, t, due)
	}
	return err
}

// PauseBehind pauses a task in the line that key names, such as that of a session. Lines are kept
// in the order of seq; tx.LastID() is the back of any line.
func (tx *Tx) PauseBehind(ctx context.Context, t *TxTask, key, waitingFor string, seq int64) error {
	if err := tx.Pause(ctx, t, waitingFor, 0); err != nil {
		return err
	}
	return tx.JoinLine(ctx, t, key, seq)
}

// WaitingBehind returns the tasks in a line, the first in line first.
func (r Reader) WaitingBehind(ctx context.Context, key string) ([]task.ID, error) {
	return sqldb.All(ctx, r, sqldb.OneText[task.ID], `SELECT task_id FROM task_queue WHERE behind = $1 ORDER BY seq`,
		key)
}

// ClearLine takes all tasks out of a line, and leaves them paused.
func (tx *Tx) ClearLine(ctx context.Context, key string) error {
	return tx.Send(ctx, `UPDATE task_queue SET behind = NULL WHERE behind = $1`, key)
}

// ReleaseBehind releases the first task of a line, if it has any.
func (tx *Tx) ReleaseBehind(ctx context.Context, key string) error {
	id, found, err := sqldb.First(ctx, tx, sqldb.OneText[task.ID], `SELECT task_id FROM task_queue WHERE behind = $1
		ORDER BY seq LIMIT 1`, key)
	if !found {
		return err
	}
	t, err := tx.Load(ctx, id)
	if err == nil {
		err = tx.Release(ctx, t, 0)
	}
	return err
}

// Continue queues a task whose process has ended, to start another in the same attempt once it is due.
func (tx *Tx) Continue(ctx context.Context, t *TxTask, waitingFor string, due task.Time) error {
	t.Continuations, t.Progress = t.Continuations+1, ""
	if err := tx.Send(ctx, `UPDATE task_runs SET launched = attempt - 1 WHERE task_id = $1`, t.ID); err != nil {
		return err
	}
	return tx.PauseInLane(ctx, t, t.Lane, waitingFor, due)
}

// JoinLine puts a paused task in the line that key names. It keeps its deadline.
func (tx *Tx) JoinLine(ctx context.Context, t *TxTask, key string, seq int64) error {
	return tx.Send(ctx, `UPDATE task_queue SET behind = $2, seq = $3 WHERE task_id = $1`, t.ID, key, seq)
}
