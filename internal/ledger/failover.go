package ledger

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// ErrMoved is the answer to a node about an attempt that is no longer its own.
var ErrMoved = errorOf(ErrConflict, "the task has been taken from this node")

// nobody runs a turn that was taken from its node. That node can then store nothing more.
const nobody = "nobody"

// Verdict is what is due for a node that is silent: to be called away, or lost.
type Verdict struct {
	Member
	Due task.NodeState
}

// Verdicts returns what is due. Silence counts only while some node has been in touch
// with the database without a break, so that the database's own absence counts for nothing.
func Verdicts(members []Member) (due []Verdict) {
	witnessed := never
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
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (done []Verdict, err error) {
		members, err := l.members(ctx, tx.statements)
		for _, v := range Verdicts(members) {
			// A renewal does not wait for the write lock, and may have come since the read.
			n, err := tx.exec(ctx, `UPDATE nodes SET verdict = $2 WHERE name = $1 AND seen_at = $3`, v.Name, v.Due,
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
func (r reader) UnderwayHere(ctx context.Context) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE t.node = $1 AND `+isUnderway, r.node)
}

// eachOn changes the tasks that are under way on a node. Each is read when its turn comes,
// as the end of one can end another.
func (tx *tx) eachOn(ctx context.Context, node string, change func(task.Task) error) error {
	ids, err := collect(ctx, tx.statements, oneText[task.ID], `SELECT t.task_id FROM task_runs t
		WHERE t.node = $1 AND `+isUnderway, node)
	for _, id := range ids {
		t, err := tx.Task(ctx, id)
		if err == nil && t.Status.Active() {
			err = change(t)
		}
		if err != nil {
			return err
		}
	}
	return err
}

func (tx *tx) markAway(ctx context.Context, m Member) error {
	if err := tx.setPlaces(ctx, m.Node, false); err != nil {
		return err
	}
	return tx.eachOn(ctx, m.Name, func(t task.Task) (err error) {
		switch {
		case t.Runner == task.RunnerRemote:
			return tx.adopt(ctx, t)
		case t.WaitingFor == "" && t.GoneSince == 0:
			t.WaitingFor = "word from its node " + m.Name + ", which is away"
			_, err = tx.record(ctx, t, task.EventStalled, "waiting for "+t.WaitingFor)
		}
		return err
	})
}

// adopt has this node time the lease of work that runs outside the fleet.
func (tx *tx) adopt(ctx context.Context, t task.Task) error {
	t.Node = tx.node
	_, err := tx.save(ctx, t)
	return err
}

// giveUpNode ends the attempts that may have run on a node, and moves all else.
func (tx *tx) giveUpNode(ctx context.Context, m Member, what string) error {
	if err := tx.send(ctx, `UPDATE nodes SET verdict = 'lost' WHERE name = $1`, m.Name); err != nil {
		return err
	}
	reason := "its node " + m.Name + " " + what
	err := tx.eachOn(ctx, m.Name, func(t task.Task) error {
		launched, err := tx.Launched(ctx, t)
		switch {
		case err != nil:
			return err
		case t.Runner == task.RunnerRemote:
			return tx.adopt(ctx, t)
		case launched:
			if err := tx.send(ctx, `INSERT INTO node_strays (node, task_id, attempt) VALUES ($1, $2, $3)`, m.Name, t.ID,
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
		_, err = tx.endAttempt(ctx, t, end)
		return err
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
func (tx *tx) requeue(ctx context.Context, t task.Task, reason string) error {
	s, _, err := tx.FindSession(ctx, t.ChildSessionKey)
	if err == nil && s.TaskID == t.ID && s.Turn != nil {
		s.Turn.RunBy = nobody
		err = tx.saveSession(ctx, &s)
	}
	if err != nil {
		return err
	}
	t.Node, t.GoneSince, t.WaitingFor = "", 0, waitingForSlot
	if t, err = tx.record(ctx, t, task.EventMoved, reason+"; it goes on elsewhere"); err != nil {
		return err
	}
	return tx.putInQueue(ctx, t, t.Lane, 0, 0)
}

// Launching is the last word before a node of a fleet starts a process. From then on the
// attempt may have run, and is never started elsewhere.
func (l *Ledger) Launching(ctx context.Context, t task.Task) error {
	return l.write(ctx, func(ctx context.Context, tx *tx) error {
		n, err := tx.exec(ctx, `UPDATE task_runs AS t SET launched = attempt
			WHERE t.task_id = $1 AND t.attempt = $2 AND t.node = $3 AND `+isUnderway,
			t.ID, t.Attempt, l.node)
		if n == 0 && err == nil {
			return ErrMoved
		}
		return err
	})
}

// Launched reports whether Launching was granted for a task's current attempt.
func (r reader) Launched(ctx context.Context, t task.Task) (bool, error) {
	attempt, err := r.number(ctx, `SELECT launched FROM task_runs WHERE task_id = $1`, t.ID)
	return attempt > 0 && int(attempt) >= t.Attempt, err
}

// Strays returns the attempts that were given up while this node was away, each as its
// task with that attempt's number.
func (r reader) Strays(ctx context.Context) ([]task.Task, error) {
	strays, err := collect(ctx, r.statements, func(t *task.Task) []any {
		return []any{text(&t.ID), number(&t.Attempt)}
	},
		`SELECT task_id, attempt FROM node_strays WHERE node = $1`, r.node)
	for i, stray := range strays {
		t, err := r.Task(ctx, stray.ID)
		if errors.Is(err, ErrNotFound) { // It was pruned, and its process may run all the same.
			t = task.Task{ID: stray.ID, Runner: task.RunnerProcess, Status: task.Lost}
		} else if err != nil {
			return nil, err
		}
		t.Attempt, t.Node = stray.Attempt, r.node
		strays[i] = t
	}
	return strays, err
}

// HasStray reports whether a task is among Strays.
func (r reader) HasStray(ctx context.Context, id task.ID) (bool, error) {
	n, err := r.number(ctx, `SELECT COUNT(*) FROM node_strays WHERE node = $1 AND task_id = $2`, r.node, id)
	return n > 0, err
}

// SettleStray notes that nothing runs for one of Strays any more. Its outcome, if it has one,
// goes into the task's history and changes nothing.
func (l *Ledger) SettleStray(ctx context.Context, stray task.Task, end *task.Ending) error {
	return l.write(ctx, func(ctx context.Context, tx *tx) error {
		n, err := tx.exec(ctx, `DELETE FROM node_strays WHERE node = $1 AND task_id = $2 AND attempt = $3`, l.node,
			stray.ID, stray.Attempt)
		if n == 0 || end == nil {
			return err
		}
		found, err := tx.tasks(ctx, `WHERE t.task_id = $1`, stray.ID)
		if len(found) == 0 {
			return err
		}
		found[0].Attempt = stray.Attempt
		outcome := describeEnding(*end)
		if end.Status == task.Cancelled {
			outcome = "it was still running, and was stopped"
		}
		_, err = tx.addEvent(ctx, found[0], task.EventLateResult, outcome+" (from the node "+l.node+", on its return)")
		return err
	})
}
