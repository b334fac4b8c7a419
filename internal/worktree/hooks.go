package worktree

import (
	"context"
	"errors"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxMessagePart bounds the prompt, and likewise the agent's answer, in a commit message.
const maxMessagePart = 4 << 10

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
			r.outdateCheck()
		}
		if t.Check != nil && (t.StartedAt != 0 || r.Check == nil) {
			r.Check, r.CheckedBy = t.Check, t.ID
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
