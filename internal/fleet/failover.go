package fleet

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Verdict is the new state of a node that has stopped renewing: away after its lease, and lost
// after its grace period.
type Verdict struct {
	Member
	Due task.NodeState
}

// dueVerdicts returns the verdicts that have yet to be applied. A node's silence counts only while
// another has reached the database without a break, so an outage of the database loses no node.
func dueVerdicts(members []Member) (due []Verdict) {
	watchedSince := ledger.Never
	for _, m := range members {
		if m.State == task.NodeUp {
			watchedSince = min(watchedSince, m.upSince)
		}
	}
	for _, m := range members {
		silent := m.now.Sub(max(m.SeenAt, watchedSince))
		switch {
		case m.State != task.NodeAway:
		case silent >= m.Grace:
			due = append(due, Verdict{m, task.NodeLost})
		case silent >= m.Lease && m.verdict == "":
			due = append(due, Verdict{m, task.NodeAway})
		}
	}
	return due
}

// applyVerdicts carries out the verdicts that are due, and returns them. Any node may call it.
func applyVerdicts(ctx context.Context, l *ledger.Ledger) ([]Verdict, error) {
	return ledger.WriteResult(ctx, l, func(ctx context.Context, tx *ledger.Tx) (done []Verdict, err error) {
		members, err := readMembers(ctx, tx.Reader)
		for _, v := range dueVerdicts(members) {
			// A renewal does not wait for the write lock, and may have come since the read.
			n, err := tx.Exec(ctx, `UPDATE nodes SET verdict = $2 WHERE name = $1 AND seen_at = $3`, v.Name, v.Due,
				v.SeenAt)
			switch {
			case err != nil:
				return nil, err
			case n == 0:
				continue
			case v.Due == task.NodeLost:
				err = markLost(ctx, tx, v.Member)
			default:
				err = markAway(ctx, tx, v.Member)
			}
			if err != nil {
				return nil, err
			}
			done = append(done, v)
		}
		return done, err
	})
}

// forEachTaskOn changes the tasks that are under way on a node. Each is read when its turn comes,
// as the end of one can end another.
func forEachTaskOn(ctx context.Context, tx *ledger.Tx, node string, change func(*ledger.TxTask) error) error {
	ids, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID], `SELECT t.task_id FROM task_runs t
		WHERE t.node = $1 AND `+ledger.IsUnderwaySQL, node)
	for _, id := range ids {
		t, err := tx.Load(ctx, id)
		if err == nil && t.Status.Active() {
			err = change(t)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// markAway stops offering work to a node, and has its tasks say that they wait for it.
func markAway(ctx context.Context, tx *ledger.Tx, m Member) error {
	if err := tx.SetPlaces(ctx, m.Node, false); err != nil {
		return err
	}
	return forEachTaskOn(ctx, tx, m.Name, func(t *ledger.TxTask) (err error) {
		switch {
		case t.IsRemote():
			return adopt(ctx, tx, t)
		case t.WaitingFor == "" && t.GoneSince == 0:
			t.SetWait(task.Wait{For: "word from its node " + m.Name + ", which is away"})
			err = tx.Record(ctx, t, task.EventStalled, "waiting for "+t.WaitingFor)
		}
		return err
	})
}

// adopt makes this node the one that watches the lease of a remote task, which runs on no node.
func adopt(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	t.Node = tx.Node()
	return tx.Save(ctx, t)
}

// markLost gives up the tasks of a node that has stayed away, except those that may fill a queue's place there.
func markLost(ctx context.Context, tx *ledger.Tx, m Member) error {
	return vacate(ctx, tx, m, func(t *ledger.TxTask) error {
		mustWait, err := mayFillPlace(ctx, tx, t.Task)
		switch {
		case err != nil:
			return err
		case mustWait:
			return tx.RecordLostNode(ctx, t)
		}
		return giveUpTask(ctx, tx, t, "stayed away for "+plain.Duration(m.Grace))
	})
}

// giveUpNode gives up all tasks of a node that is known to be gone.
func giveUpNode(ctx context.Context, tx *ledger.Tx, m Member, what string) error {
	return vacate(ctx, tx, m, func(t *ledger.TxTask) error { return giveUpTask(ctx, tx, t, what) })
}

// vacate marks a node as lost, settles each task that is under way there, and offers others what waited for it.
func vacate(ctx context.Context, tx *ledger.Tx, m Member, settle func(*ledger.TxTask) error) error {
	if err := tx.Send(ctx, `UPDATE nodes SET verdict = 'lost' WHERE name = $1`, m.Name); err != nil {
		return err
	}
	if err := forEachTaskOn(ctx, tx, m.Name, settle); err != nil {
		return err
	}
	if err := tx.SetPlaces(ctx, m.Node, false); err != nil {
		return err
	}
	return tx.PlaceAgain(ctx, m.Name)
}

// giveUpTask ends an attempt that may have run on its node, and moves any other. what befell the node.
func giveUpTask(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, what string) error {
	reason := "its node " + t.Node + " " + what
	launched, err := tx.Launched(ctx, t.Task)
	switch {
	case err != nil:
		return err
	case t.IsRemote():
		return adopt(ctx, tx, t)
	case launched:
		err := tx.Send(ctx, `INSERT INTO node_strays (node, task_id, attempt) VALUES ($1, $2, $3)`,
			t.Node, t.ID, t.Attempt)
		if err != nil {
			return err
		}
	case t.CancelRequestedAt == 0:
		return requeue(ctx, tx, t, reason)
	}
	end := task.Ending{Status: task.Lost, Error: reason}
	if t.CancelRequestedAt != 0 {
		end.Status, end.Note = task.Cancelled, reason+", and stops the work if it returns"
	}
	return tx.EndAttempt(ctx, t, end)
}

// requeue has another node go on with the same attempt: a turn from its transcript, a media
// job from its ticket, or a command that never began.
func requeue(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, reason string) error {
	if err := session.DetachTurn(ctx, tx, t.Task); err != nil {
		return err
	}
	t.Node, t.GoneSince = "", 0
	t.SetWait(task.Wait{For: ledger.WaitingForSlot})
	if err := tx.Record(ctx, t, task.EventMoved, reason+"; it goes on elsewhere"); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, t.Lane, 0, 0)
}
