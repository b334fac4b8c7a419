package ledger

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Gate is a person's approval that a task needs before it starts.
type Gate struct {
	Title   string
	Timeout time.Duration
}

// gateID is the id of a gate among a task's approvals.
const gateID = "start"

// HoldAtGate asks for the approval of a task that is not in the queue, and pauses it until the
// answer or the gate's timeout.
func (tx *Tx) HoldAtGate(ctx context.Context, t *TxTask, g Gate) error {
	a := task.Approval{ID: gateID, Title: g.Title, AskedAt: tx.Now, ExpiresAt: tx.Now.Add(g.Timeout)}
	t.PausedAt = tx.Now
	if err := tx.addApproval(ctx, t, a); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, task.LaneFree, 0, a.ExpiresAt)
}

// applyGateDecision lets a task go ahead or cancels it, once the answer to its gate is stored.
func (tx *Tx) applyGateDecision(ctx context.Context, t *TxTask, a task.Approval) error {
	switch {
	case a.Decision == task.Approved && t.RunsNothing():
		return tx.Finish(ctx, t, task.Ending{Status: task.Succeeded, Summary: "approved " + a.Reason})
	case a.Decision == task.Approved:
		return tx.Release(ctx, t, 0)
	}
	if _, err := tx.Dequeue(ctx, t.ID); err != nil {
		return err
	}
	reason := "it was denied " + a.Reason
	if !t.RunsNothing() {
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
	a.Decision, a.Reason = task.Denied, "for lack of an answer within "+plain.Duration(a.ExpiresAt.Sub(a.AskedAt))
	if err := tx.decide(ctx, t, a); err != nil {
		return err
	}
	return tx.applyGateDecision(ctx, t, a)
}
