package session

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// TopicStop is woken when a person stops the turn that a session has open.
func TopicStop(key string) ledger.Topic { return ledger.Topic("stop " + key) }

// Stop ends a session's turn, empties its inbox, and cancels all that it has asked
// for, none of which will wake it. It returns the tasks that it cancelled.
func Stop(ctx context.Context, l *ledger.Ledger, key, reason string) (stopped []task.Task, hadTurn bool, err error) {
	err = l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, found, err := Find(ctx, tx.Reader, key)
		if !found {
			return err
		}
		inbox, err := Inbox(ctx, tx.Reader, key)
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
			err = release(ctx, tx, &s, false)
		} else {
			err = save(ctx, tx, &s)
		}
		if err != nil {
			return err
		}
		// Ended tasks count too: what they started may still run.
		roots, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID], `SELECT t.task_id FROM task_runs t
			WHERE t.requester_session_key = $1
			AND (t.status || '' IN ('queued', 'running') OR EXISTS (SELECT 1 FROM task_runs c
			WHERE c.parent_task_id = t.task_id))`+ledger.OldestFirstSQL, key)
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

// StopTurn ends the chat turn that has this id, and cancels the commands that it started. Other tasks and the
// messages that wait go on. It says what it did in the transcript, and returns those words.
func StopTurn(ctx context.Context, l *ledger.Ledger, key, turnID, by string) (string, error) {
	return ledger.WriteResult(ctx, l, func(ctx context.Context, tx *ledger.Tx) (string, error) {
		s, _, err := Find(ctx, tx.Reader, key)
		if err != nil {
			return "", err
		}
		if s.Turn == nil || s.Turn.ID != turnID || s.TaskID != "" {
			return "", ledger.Conflict("that turn had already ended, so nothing was stopped")
		}
		began := s.Turn.BeganAt
		tx.WakeOnCommit(TopicStop(key))
		if err := release(ctx, tx, &s, false); err != nil {
			return "", err
		}
		active, err := ActiveTasks(ctx, tx.Reader, key)
		if err != nil {
			return "", err
		}
		cancelled := 0
		for _, t := range active {
			if began == 0 || t.CreatedAt < began || !t.IsExecCall() {
				continue
			}
			if _, err := tx.Withdraw(ctx, t.ID, "stopped by "+by); err != nil {
				return "", err
			}
			cancelled++
		}
		words := "Stopped the agent's turn."
		if cancelled > 0 {
			words += " Cancelled " + plain.Count(cancelled, "command", "commands") + " that it had started."
		}
		if len(active) > cancelled {
			words += " " + plain.Count(len(active)-cancelled, "task goes", "tasks go") + " on in the background."
		}
		return words, appendNotice(ctx, tx, &s, task.Message{Text: words})
	})
}
