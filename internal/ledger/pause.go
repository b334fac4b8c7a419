package ledger

import (
	"cmp"
	"context"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// never is the deadline of a task that has none. It is far off, and yet its
// distance fits in a time.Duration.
const never task.Time = 7_000_000_000_000

// pause puts a task in the queue without a claim to a slot. It stays there until it
// is released, or until is past.
func (tx *tx) pause(ctx context.Context, t task.Task, waitingFor string, until task.Time) (task.Task, error) {
	return tx.pauseIn(ctx, t, task.LaneFree, waitingFor, until)
}

// pauseIn is pause for a task that needs a slot of this lane to go on when until is past.
func (tx *tx) pauseIn(
	ctx context.Context, t task.Task, lane task.Lane, waitingFor string, until task.Time,
) (task.Task, error) {
	tx.changed = append(tx.changed, TopicQueue(t.Lane))
	t.PausedAt, t.WaitingFor = touch(&t, tx.now), waitingFor
	t, err := tx.record(ctx, t, task.EventPaused, "waiting for "+waitingFor)
	if err != nil {
		return t, err
	}
	return t, tx.putInQueue(ctx, t, lane, 0, cmp.Or(until, never))
}

// release sends a paused task to the head of its lane. One that has started stays
// paused until it has a slot again.
func (tx *tx) release(ctx context.Context, t task.Task, due task.Time) (task.Task, error) {
	err := tx.send(ctx, `UPDATE task_queue SET lane = $2, behind = NULL,
		not_before = CASE WHEN not_before < $3 THEN not_before ELSE $3 END WHERE task_id = $1`, t.ID, t.Lane, due)
	if err == nil {
		err = tx.offer(ctx, t, t.Lane)
	}
	if err == nil {
		t.WaitingFor, err = tx.slotFor(ctx, t)
	}
	if err != nil {
		return t, err
	}
	if t.Status == task.Queued {
		t.PausedAt = 0
	}
	touch(&t, tx.now)
	_, err = tx.save(ctx, t)
	return t, err
}

// resume releases a task if it has started and is paused.
func (tx *tx) resume(ctx context.Context, id task.ID, due task.Time) error {
	t, err := tx.Task(ctx, id)
	if err == nil && t.Status == task.Running && t.PausedAt != 0 {
		_, err = tx.release(ctx, t, due)
	}
	return err
}

// waitBehind pauses a task until its session is free. seq keeps its place in line.
func (tx *tx) waitBehind(ctx context.Context, t task.Task, seq int64) error {
	if _, err := tx.pause(ctx, t, "its turn in the session "+t.ChildSessionKey, 0); err != nil {
		return err
	}
	return tx.send(ctx, `UPDATE task_queue SET behind = $2, seq = $3 WHERE task_id = $1`, t.ID, t.ChildSessionKey, seq)
}

// releaseBehind releases the task that has waited longest for a session.
func (tx *tx) releaseBehind(ctx context.Context, key string) error {
	id, found, err := first(ctx, tx.statements, oneText[task.ID], `SELECT task_id FROM task_queue WHERE behind = $1
		ORDER BY seq LIMIT 1`, key)
	if !found {
		return err
	}
	t, err := tx.Task(ctx, id)
	if err == nil {
		_, err = tx.release(ctx, t, 0)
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

// holdAtGate asks for the approval of a task that is not in the queue.
func (tx *tx) holdAtGate(ctx context.Context, t task.Task, g Gate) (task.Task, error) {
	a := task.Approval{ID: gateID, Title: g.Title, AskedAt: tx.now, ExpiresAt: tx.now.Add(g.Timeout)}
	t.PausedAt = tx.now
	t, err := tx.addApproval(ctx, t, a)
	if err != nil {
		return t, err
	}
	return t, tx.putInQueue(ctx, t, task.LaneFree, 0, a.ExpiresAt)
}

// passGate acts on a gate's answer, which is stored.
func (tx *tx) passGate(ctx context.Context, t task.Task, a task.Approval) (task.Task, error) {
	if a.Decision == task.Approved && t.Runner == task.RunnerLedger {
		// That was all its work.
		return tx.conclude(ctx, t, task.Ending{Status: task.Succeeded, Summary: "approved " + a.Reason})
	}
	if a.Decision == task.Approved {
		return tx.release(ctx, t, 0)
	}
	if _, err := tx.takeFromQueue(ctx, t.ID); err != nil {
		return t, err
	}
	reason := "it was denied " + a.Reason
	if t.Runner != task.RunnerLedger {
		reason += ", and never started"
	}
	return tx.endAttempt(ctx, t, task.Ending{Status: task.Cancelled, Error: reason})
}

// expireGate denies a gate that nobody has answered.
func (tx *tx) expireGate(ctx context.Context, t task.Task) error {
	all, err := tx.Approvals(ctx, t.ID)
	if len(all) == 0 {
		return err
	}
	a := all[0]
	a.Decision, a.Reason = task.Denied, "for lack of an answer within "+describe.Duration(a.ExpiresAt.Sub(a.AskedAt))
	if t, err = tx.decide(ctx, t, a); err == nil {
		_, err = tx.passGate(ctx, t, a)
	}
	return err
}
