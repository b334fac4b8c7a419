package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// TurnEnd is the last step of a turn.
type TurnEnd struct {
	TurnUpdate
	// Ending is how the turn went and, unless its task goes on, how that ends.
	Ending task.Ending
	// Yielded is set if the agent has said that it waits for its tasks.
	Yielded bool
	// Until is when a task that waits must give up, or zero for never.
	Until task.Time
	// Provisional leaves the turn open, with the move stored, where it would have
	// ended its task. The caller has something to do before that.
	Provisional bool
}

// EndTurn ends a turn. Its task, if it has one, takes another turn if there is news
// for it, waits if it has work out, and otherwise ends. over is false if a
// provisional end has left the turn open.
func (l *Ledger) EndTurn(ctx context.Context, seen Session, end TurnEnd) (over bool, err error) {
	_, err = l.inTurn(ctx, seen, func(ctx context.Context, tx *Tx, s *Session) error {
		if _, err := tx.applyUpdate(ctx, s, end.TurnUpdate); err != nil {
			return err
		}
		if s.TaskID != "" {
			over, err = tx.endTaskTurn(ctx, s, end)
			return err
		}
		active, err := tx.ActiveTasksOf(ctx, s.Key)
		if err != nil {
			return err
		}
		over, s.Yielded = true, end.Yielded || s.Yielded && len(active) > 0
		return tx.vacate(ctx, s, end.Ending.Status == task.Succeeded)
	})
	return over, err
}

func (tx *Tx) endTaskTurn(ctx context.Context, s *Session, end TurnEnd) (over bool, err error) {
	t, err := tx.Load(ctx, s.TaskID)
	if err != nil {
		return false, err
	}
	if err := tx.chargeUpdate(ctx, t, end.TurnUpdate); err != nil {
		return false, err
	}
	answered := end.Ending.Status == task.Succeeded
	// In a shared session a later turn can take up what this one leaves, so a task
	// waits there only once it has yielded.
	if answered && t.CancelRequestedAt == 0 && (end.Yielded || s.Kind == task.SessionTask || !s.Turn.Asked) {
		if goesOn, err := tx.goOn(ctx, s, t, end); goesOn || err != nil {
			return true, err
		}
	}
	if end.Provisional {
		if err := tx.recordUpdate(ctx, t, end.TurnUpdate); err != nil {
			return false, err
		}
		return false, tx.saveSession(ctx, s)
	}
	if err := tx.vacate(ctx, s, answered); err != nil {
		return false, err
	}
	err = tx.EndAttempt(ctx, t, end.Ending)
	return true, err
}

// goOn gives a task its next turn, or pauses it, if it has reason for either.
func (tx *Tx) goOn(ctx context.Context, s *Session, t *TxTask, end TurnEnd) (bool, error) {
	inbox, err := tx.Inbox(ctx, s.Key)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(inbox, func(i Item) bool { return i.ForTask == t.ID && i.Urgency > Quiet }) {
		if err := tx.SettleHeldNotices(ctx, s.Turn.About, true); err != nil {
			return false, err
		}
		if err := tx.recordUpdate(ctx, t, end.TurnUpdate); err != nil {
			return false, err
		}
		return true, tx.begin(ctx, s, t.ID)
	}
	if t.ToolUseCount == nil {
		return false, nil
	}
	out, err := tx.ActiveTasksOf(ctx, s.Key)
	// A command that nobody said to wait for may be a server, which never ends.
	out = slices.DeleteFunc(out, func(c task.Task) bool {
		if c.ParentTaskID != t.ID || c.Kind == task.KindExec && !end.Yielded {
			return true
		}
		w, wayErr := tx.DeliveryRoute(ctx, c.ID)
		err = cmp.Or(err, wayErr)
		return w.Via == ViaNobody
	})
	if len(out) == 0 || err != nil {
		return false, err
	}
	if err := tx.vacate(ctx, s, true); err != nil {
		return false, err
	}
	t.Progress = ""
	err = tx.Pause(ctx, t, describe.Awaited(out), end.Until)
	return true, err
}

// vacate frees a session for whoever is next. answered says whether the turn came
// to a proper end, and so speaks for the tasks that it heard of.
func (tx *Tx) vacate(ctx context.Context, s *Session, answered bool) error {
	if s.Turn != nil {
		if err := tx.SettleHeldNotices(ctx, s.Turn.About, answered); err != nil {
			return err
		}
	}
	s.Turn, s.Busy, s.TaskID = nil, false, ""
	if s.Kind == task.SessionChat {
		tx.WakeOnCommit(TopicInboxes)
	}
	if err := tx.saveSession(ctx, s); err != nil {
		return err
	}
	return tx.ReleaseBehind(ctx, s.Key)
}

// hasSession reports whether the task may have a row in sessions to run in.
func hasSession(t task.Task) bool { return t.ChildSessionKey != "" && t.Runner.Local() }

// enterSession gives a task that is about to start its session, unless that is busy.
func (tx *Tx) enterSession(ctx context.Context, t task.Task) (entered bool, err error) {
	if !hasSession(t) {
		return true, nil
	}
	s, found, err := tx.FindSession(ctx, t.ChildSessionKey)
	switch {
	case !found || s.Busy:
		return !found || s.TaskID == t.ID, err // A task that has moved to this node never left its session.
	case t.Runner == task.RunnerAgent:
		return true, tx.begin(ctx, &s, t.ID)
	}
	s.Busy, s.TaskID = true, t.ID
	return true, tx.saveSession(ctx, &s)
}

// LeaveSession is for a task whose attempt has ended, by whatever means.
func LeaveSession(ctx context.Context, tx *Tx, t *TxTask) error {
	if !hasSession(t.Task) {
		return nil
	}
	s, found, err := tx.FindSession(ctx, t.ChildSessionKey)
	if !found {
		return err
	}
	switch {
	case s.TaskID == t.ID:
		err = tx.vacate(ctx, &s, false)
	case !s.Busy:
		err = tx.ReleaseBehind(ctx, s.Key) // It may have been the next in line.
	}
	if err != nil || t.Status.Active() || t.Runner != task.RunnerAgent {
		return err
	}
	if err := tx.handOver(ctx, s, t.Task); err != nil || s.Kind != task.SessionTask {
		return err
	}
	others, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_runs t
		WHERE t.child_session_key = $1 AND t.status || '' IN ('queued', 'running')`, s.Key)
	if err != nil || others > 0 {
		return err
	}
	s.ClosedAt = tx.Now
	return tx.saveSession(ctx, &s)
}

// handOver deals with what an ended task never heard.
func (tx *Tx) handOver(ctx context.Context, s Session, t task.Task) error {
	inbox, err := tx.Inbox(ctx, s.Key)
	for _, item := range inbox {
		if item.ForTask != t.ID {
			continue
		}
		if err := tx.dropItem(ctx, item); err != nil {
			return err
		}
		item.ForTask = ""
		switch {
		case item.About == "":
		case t.Status == task.Cancelled:
			err = tx.SettleHeldNotices(ctx, []task.ID{item.About}, false)
		case s.Kind == task.SessionChat:
			err = tx.post(ctx, s.Key, item)
		default:
			err = tx.reportUnheard(ctx, item.About)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// Stop ends a session's turn, empties its inbox, and cancels all that it has asked
// for, none of which will wake it. It returns the tasks that it cancelled.
func (l *Ledger) Stop(ctx context.Context, key, reason string) (stopped []task.Task, hadTurn bool, err error) {
	err = l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		s, found, err := tx.FindSession(ctx, key)
		if !found {
			return err
		}
		inbox, err := tx.Inbox(ctx, key)
		if err != nil {
			return err
		}
		for _, item := range inbox {
			if err := tx.SettleHeldNotices(ctx, []task.ID{item.About}, false); err != nil {
				return err
			}
		}
		if err := tx.Send(ctx, `DELETE FROM session_inbox WHERE session_key = $1`, key); err != nil {
			return err
		}
		hadTurn, s.Yielded = s.Busy && s.TaskID == "", false
		if hadTurn {
			tx.WakeOnCommit(TopicStop(key))
			err = tx.vacate(ctx, &s, false)
		} else {
			err = tx.saveSession(ctx, &s)
		}
		if err != nil {
			return err
		}
		// Ended tasks count too: what they started may still run.
		roots, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID], `SELECT t.task_id FROM task_runs t
			WHERE t.requester_session_key = $1
			AND (t.status || '' IN ('queued', 'running') OR EXISTS (SELECT 1 FROM task_runs c
			WHERE c.parent_task_id = t.task_id))`+OldestFirstSQL, key)
		for _, id := range roots {
			all, err := tx.Withdraw(ctx, id, reason)
			if err != nil {
				return err
			}
			for _, t := range all {
				if t.CancelRequestedAt >= tx.Now &&
					!slices.ContainsFunc(stopped, func(o task.Task) bool { return o.ID == t.ID }) {
					stopped = append(stopped, t)
				}
			}
		}
		return err
	})
	return stopped, hadTurn, err
}
