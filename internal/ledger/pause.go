package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Never is the deadline of a task that has none. It is far off, and yet its
// distance fits in a time.Duration.
const Never task.Time = 7_000_000_000_000

// Pause puts a task in the queue without a claim to a slot. It stays there until it
// is released, or until is past.
func (tx *Tx) Pause(ctx context.Context, t *TxTask, waitingFor string, until task.Time) error {
	return tx.PauseInLane(ctx, t, task.LaneFree, waitingFor, until)
}

// PauseInLane is pause for a task that needs a slot of this lane to go on when until is past.
func (tx *Tx) PauseInLane(
	ctx context.Context, t *TxTask, lane task.Lane, waitingFor string, until task.Time,
) error {
	tx.WakeOnCommit(TopicQueue(t.Lane))
	t.PausedAt, t.WaitingFor = t.MarkActive(tx.Now), waitingFor
	if err := tx.Record(ctx, t, task.EventPaused, "waiting for "+waitingFor); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, lane, 0, cmp.Or(until, Never))
}

// Release sends a paused task to the head of its lane. One that has started stays
// paused until it has a slot again.
func (tx *Tx) Release(ctx context.Context, t *TxTask, due task.Time) error {
	err := tx.Send(ctx, `UPDATE task_queue SET lane = $2, behind = NULL,
		not_before = CASE WHEN not_before < $3 THEN not_before ELSE $3 END WHERE task_id = $1`, t.ID, t.Lane, due)
	if err == nil {
		err = tx.offer(ctx, t.Task, t.Lane)
	}
	if err == nil {
		t.WaitingFor, err = tx.slotFor(ctx, t.Task)
	}
	if err != nil {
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
	return tx.Send(ctx, `UPDATE task_queue SET behind = $2, seq = $3 WHERE task_id = $1`, t.ID, key, seq)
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

// ReleaseBehind releases the task that has waited longest for a session.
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

// Gate is a person's approval that a task needs before it starts.
type Gate struct {
	Title   string
	Timeout time.Duration
}

// gateID is the id of a gate among a task's approvals.
const gateID = "start"

// HoldAtGate asks for the approval of a task that is not in the queue.
func (tx *Tx) HoldAtGate(ctx context.Context, t *TxTask, g Gate) error {
	a := task.Approval{ID: gateID, Title: g.Title, AskedAt: tx.Now, ExpiresAt: tx.Now.Add(g.Timeout)}
	t.PausedAt = tx.Now
	if err := tx.addApproval(ctx, t, a); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, task.LaneFree, 0, a.ExpiresAt)
}

// passGate acts on a gate's answer, which is stored.
func (tx *Tx) passGate(ctx context.Context, t *TxTask, a task.Approval) error {
	if a.Decision == task.Approved && t.Runner == task.RunnerLedger {
		// That was all its work.
		return tx.Finish(ctx, t, task.Ending{Status: task.Succeeded, Summary: "approved " + a.Reason})
	}
	if a.Decision == task.Approved {
		return tx.Release(ctx, t, 0)
	}
	if _, err := tx.Dequeue(ctx, t.ID); err != nil {
		return err
	}
	reason := "it was denied " + a.Reason
	if t.Runner != task.RunnerLedger {
		reason += ", and never started"
	}
	return tx.EndAttempt(ctx, t, task.Ending{Status: task.Cancelled, Error: reason})
}

// expireGate denies a gate that nobody has answered.
func (tx *Tx) expireGate(ctx context.Context, t *TxTask) error {
	all, err := tx.Approvals(ctx, t.ID)
	if len(all) == 0 {
		return err
	}
	a := all[0]
	a.Decision, a.Reason = task.Denied, "for lack of an answer within "+describe.Duration(a.ExpiresAt.Sub(a.AskedAt))
	if err = tx.decide(ctx, t, a); err == nil {
		err = tx.passGate(ctx, t, a)
	}
	return err
}
