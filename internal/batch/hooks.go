package batch

import (
	"cmp"
	"context"
	"errors"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// This file has what the ledger calls inside its own transactions. Package gateway/hooks wires it.

// Start has a batch's own task wait for its members, once they are stored.
func Start(ctx context.Context, tx *ledger.Tx, own *ledger.TxTask) (handled bool, err error) {
	if !own.LeadsBatch() {
		return false, nil
	}
	if err := tx.Start(ctx, own); err != nil {
		return true, err
	}
	if err := tx.Pause(ctx, own, describe.BatchWait(own.Batch), 0); err != nil {
		return true, err
	}
	return true, endIfDone(ctx, tx, own) // All may have been skipped, for a task that they were to follow.
}

// CountEnd adds a member's end to its batch's counts, and ends the batch with its last member.
func CountEnd(ctx context.Context, tx *ledger.Tx, member *ledger.TxTask) error {
	if !member.InBatch() {
		return nil
	}
	own, err := tx.Load(ctx, member.BatchID)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && !own.Status.Active() {
		return nil // A restore has given the batch up.
	}
	if err != nil {
		return err
	}
	switch member.Status {
	case task.Succeeded:
		own.Batch.Succeeded++
	case task.Cancelled:
		own.Batch.Cancelled++
	default:
		own.Batch.Failed++
	}
	if member.StartedAt != 0 {
		own.Batch.FirstStartedAt = min(member.StartedAt, cmp.Or(own.Batch.FirstStartedAt, member.StartedAt))
	}
	own.SetWait(task.Wait{For: describe.BatchWait(own.Batch)})
	own.MarkActive(member.EndedAt)
	if err := tx.Save(ctx, own); err != nil || own.Status == task.Queued { // Start is yet to come.
		return err
	}
	return endIfDone(ctx, tx, own)
}

// AwaitMembers keeps a batch's own task active when it is cancelled. The ledger goes on to cancel its
// members, which are its children, and it ends with the last of them.
func AwaitMembers(_ context.Context, _ *ledger.Tx, t *ledger.TxTask) (handled bool, err error) {
	return t.LeadsBatch(), nil
}

func endIfDone(ctx context.Context, tx *ledger.Tx, own *ledger.TxTask) (err error) {
	counts := own.Batch
	if counts.Ended() < counts.Total {
		return nil
	}
	end := task.Ending{Status: task.Succeeded, Summary: describe.BatchCounts(counts)}
	switch {
	case own.CancelRequestedAt != 0:
		end.Status = task.Cancelled
		end.Error, err = tx.CancelReason(ctx, own.ID)
	case counts.Failed > 0:
		var failed []task.Task
		failed, err = tx.SelectTasks(ctx, `WHERE t.batch_id = $1 AND t.status || '' NOT IN ('succeeded', 'cancelled')`+
			ledger.OldestFirstSQL+` LIMIT $2`, own.ID, describe.NamedFailures)
		end.Status, end.Error = task.Failed, describe.BatchFailures(counts, failed)
	case counts.Cancelled > 0:
		end.Status, end.Error = task.Cancelled, end.Summary
	}
	if err != nil {
		return err
	}
	return tx.Finish(ctx, own, end)
}
