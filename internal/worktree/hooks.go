package worktree

import (
	"context"
	"errors"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// RecordEnd notes a task's end in its worktree, in time for its notice to show the result.
func RecordEnd(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.Worktree == nil {
		return nil
	}
	_, err := update(ctx, tx, t.Worktree.Name, t, func(r *Record) error {
		if t.IsLanding() {
			if r.SendBack != nil {
				t.Note = "it has gone back to the agent, as task " + r.SendBack.TaskID.Short() +
					"; land it again after that"
			}
			return nil
		}
		r.Usage = r.Usage.Plus(t.Usage)
		if t.IsBuiltinAgent() && t.StartedAt != 0 {
			r.Stale = true
		}
		if t.Check != nil && (t.StartedAt != 0 || r.Check == nil) {
			r.recordCheck(*t.Check)
			r.CheckedBy = t.ID
		}
		if t.ID != r.Lead.ID {
			return nil
		}
		r.Lead.Status = t.Status
		if t.HasAgent() && t.Status == task.Succeeded && t.Result() != "" && !r.HasAnswer {
			r.HasAnswer = true
			r.Message += "\n\n" + plain.Cut(strings.TrimSpace(t.Result()), maxMessagePart)
		}
		return nil
	})
	if errors.Is(err, ledger.ErrNotFound) {
		return nil // A damaged record must not keep the task from ending.
	}
	return err
}

// StayOnNode sends a task's next attempt to the node that has its worktree.
func StayOnNode(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.Worktree == nil || tx.Node() == "" {
		return nil
	}
	r, err := get(ctx, tx.Reader, t.Worktree.Name)
	if err != nil || !r.isPlaced() {
		return nil //nolint:nilerr // The attempt will fail, and say why.
	}
	t.Node = r.Node
	return tx.Save(ctx, t)
}

// AdoptOnMove gives a node the worktrees of a ledger that has been moved into its fleet.
func AdoptOnMove(ctx context.Context, l *ledger.Ledger) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		if err := tx.Send(ctx, `UPDATE worktrees SET node = $1 WHERE node = ''`, tx.Node()); err != nil {
			return err
		}
		return tx.Send(ctx, `UPDATE checkout_turns SET held_on = $1 WHERE held_on = ''`, tx.Node())
	})
}

// CheckRemoval refuses a task that a landing of its work would need: for the environment of the check,
// or to send the work back to the agent. The work itself outlives its tasks.
func CheckRemoval(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.Worktree == nil {
		return nil
	}
	records, err := selectRecords(ctx, tx.Reader, `WHERE name = $1`, t.Worktree.Name)
	if len(records) == 0 {
		return err
	}
	r := records[0]
	isNeeded := t.ID == r.Lead.ID || t.ID == r.CheckedBy || t.ID == r.Landing && r.SendBack != nil
	isOver := r.isSettled() && r.state() == r.Outcome
	if isNeeded && !isOver {
		return ledger.Conflict("task %s has work that is not landed yet; land or discard that first", t.ID.Short())
	}
	return nil
}
