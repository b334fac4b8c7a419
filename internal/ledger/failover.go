package ledger

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// ErrMoved is the answer to a node about an attempt that is no longer its own.
var ErrMoved = Conflict("the task has been taken from this node")

// Verdict is what is due for a node that is silent: to be called away, or lost.
type Verdict struct {
	Member
	Due task.NodeState
}

// Verdicts returns what is due. Silence counts only while some node has been in touch
// with the database without a break, so that the database's own absence counts for nothing.
func Verdicts(members []Member) (due []Verdict) {
	witnessed := Never
	for _, m := range members {
		if m.State == task.NodeUp {
			witnessed = min(witnessed, m.upSince)
		}
	}
	for _, m := range members {
		silent := m.now.Sub(max(m.SeenAt, witnessed))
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

// JudgeNodes carries out the verdicts that are due, and returns them. Any node may call it.
func (l *Ledger) JudgeNodes(ctx context.Context) ([]Verdict, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (done []Verdict, err error) {
		members, err := l.members(ctx, tx.Reader)
		for _, v := range Verdicts(members) {
			// A renewal does not wait for the write lock, and may have come since the read.
			n, err := tx.Exec(ctx, `UPDATE nodes SET verdict = $2 WHERE name = $1 AND seen_at = $3`, v.Name, v.Due,
				v.SeenAt)
			switch {
			case err != nil:
				return nil, err
			case n == 0:
				continue
			case v.Due == task.NodeLost:
				err = tx.giveUpNode(ctx, v.Member, "stayed away for "+describe.Duration(v.Grace))
			default:
				err = tx.markAway(ctx, v.Member)
			}
			if err != nil {
				return nil, err
			}
			done = append(done, v)
		}
		return done, err
	})
}

// UnderwayHere returns the tasks that this node must answer for.
func (r Reader) UnderwayHere(ctx context.Context) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.node = $1 AND `+IsUnderwaySQL, r.Node())
}

// eachOn changes the tasks that are under way on a node. Each is read when its turn comes,
// as the end of one can end another.
func (tx *Tx) eachOn(ctx context.Context, node string, change func(*TxTask) error) error {
	ids, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID], `SELECT t.task_id FROM task_runs t
		WHERE t.node = $1 AND `+IsUnderwaySQL, node)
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

func (tx *Tx) markAway(ctx context.Context, m Member) error {
	if err := tx.setPlaces(ctx, m.Node, false); err != nil {
		return err
	}
	return tx.eachOn(ctx, m.Name, func(t *TxTask) (err error) {
		switch {
		case t.Runner == task.RunnerRemote:
			return tx.adopt(ctx, t)
		case t.WaitingFor == "" && t.GoneSince == 0:
			t.WaitingFor = "word from its node " + m.Name + ", which is away"
			err = tx.Record(ctx, t, task.EventStalled, "waiting for "+t.WaitingFor)
		}
		return err
	})
}

// adopt has this node time the lease of work that runs outside the fleet.
func (tx *Tx) adopt(ctx context.Context, t *TxTask) error {
	t.Node = tx.Node()
	return tx.Save(ctx, t)
}

// giveUpNode ends the attempts that may have run on a node, and moves all else.
func (tx *Tx) giveUpNode(ctx context.Context, m Member, what string) error {
	if err := tx.Send(ctx, `UPDATE nodes SET verdict = 'lost' WHERE name = $1`, m.Name); err != nil {
		return err
	}
	reason := "its node " + m.Name + " " + what
	err := tx.eachOn(ctx, m.Name, func(t *TxTask) error {
		launched, err := tx.Launched(ctx, t.Task)
		switch {
		case err != nil:
			return err
		case t.Runner == task.RunnerRemote:
			return tx.adopt(ctx, t)
		case launched:
			if err := tx.Send(ctx, `INSERT INTO node_strays (node, task_id, attempt) VALUES ($1, $2, $3)`, m.Name, t.ID,
				t.Attempt); err != nil {
				return err
			}
		case t.CancelRequestedAt == 0:
			return tx.requeue(ctx, t, reason)
		}
		end := task.Ending{Status: task.Lost, Error: reason}
		if t.CancelRequestedAt != 0 {
			end.Status, end.Note = task.Cancelled, reason+", and stops the work if it returns"
		}
		return tx.EndAttempt(ctx, t, end)
	})
	if err == nil {
		err = tx.setPlaces(ctx, m.Node, false)
	}
	if err != nil {
		return err
	}
	return tx.placeAgain(ctx, m.Name)
}

// requeue has another node go on with the same attempt: a turn from its transcript, a media
// job from its ticket, or a command that never began.
func (tx *Tx) requeue(ctx context.Context, t *TxTask, reason string) error {
	err := tx.opts.Hooks.Jobs.DetachTurn(ctx, tx, t.Task)
	if err != nil {
		return err
	}
	t.Node, t.GoneSince, t.WaitingFor = "", 0, WaitingForSlot
	if err := tx.Record(ctx, t, task.EventMoved, reason+"; it goes on elsewhere"); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, t.Lane, 0, 0)
}

// Launching is the last word before a node of a fleet starts a process. From then on the
// attempt may have run, and is never started elsewhere.
func (l *Ledger) Launching(ctx context.Context, t task.Task) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		n, err := tx.Exec(ctx, `UPDATE task_runs AS t SET launched = attempt
			WHERE t.task_id = $1 AND t.attempt = $2 AND t.node = $3 AND `+IsUnderwaySQL,
			t.ID, t.Attempt, l.Node())
		if n == 0 && err == nil {
			return ErrMoved
		}
		return err
	})
}

// Launched reports whether Launching was granted for a task's current attempt.
func (r Reader) Launched(ctx context.Context, t task.Task) (bool, error) {
	attempt, err := r.Number(ctx, `SELECT launched FROM task_runs WHERE task_id = $1`, t.ID)
	return attempt > 0 && int(attempt) >= t.Attempt, err
}

// Strays returns the attempts that were given up while this node was away, each as its
// task with that attempt's number.
func (r Reader) Strays(ctx context.Context) ([]task.Task, error) {
	strays, err := sqldb.All(ctx, r, func(t *task.Task) []any {
		return []any{sqldb.Text(&t.ID), sqldb.Number(&t.Attempt)}
	},
		`SELECT task_id, attempt FROM node_strays WHERE node = $1`, r.Node())
	for i, stray := range strays {
		t, err := r.Task(ctx, stray.ID)
		if errors.Is(err, ErrNotFound) { // It was pruned, and its process may run all the same.
			t = task.Task{ID: stray.ID, Runner: task.RunnerProcess, Status: task.Lost}
		} else if err != nil {
			return nil, err
		}
		t.Attempt, t.Node = stray.Attempt, r.Node()
		strays[i] = t
	}
	return strays, err
}

// HasStray reports whether a task is among Strays.
func (r Reader) HasStray(ctx context.Context, id task.ID) (bool, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM node_strays WHERE node = $1 AND task_id = $2`, r.Node(), id)
	return n > 0, err
}

// SettleStray notes that nothing runs for one of Strays any more. Its outcome, if it has one,
// goes into the task's history and changes nothing.
func (l *Ledger) SettleStray(ctx context.Context, stray task.Task, end *task.Ending) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		n, err := tx.Exec(ctx, `DELETE FROM node_strays WHERE node = $1 AND task_id = $2 AND attempt = $3`, l.Node(),
			stray.ID, stray.Attempt)
		if n == 0 || end == nil {
			return err
		}
		found, err := tx.SelectTasks(ctx, `WHERE t.task_id = $1`, stray.ID)
		if len(found) == 0 {
			return err
		}
		found[0].Attempt = stray.Attempt
		outcome := DescribeEnding(*end)
		if end.Status == task.Cancelled {
			outcome = "it was still running, and was stopped"
		}
		_, err = tx.AddEvent(ctx, found[0], task.EventLateResult,
			outcome+" (from the node "+l.Node()+", on its return)")
		return err
	})
}
