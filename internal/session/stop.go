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

// Stopped is what Stop did.
type Stopped struct {
	HadTurn bool
	// Tasks are those that it cancelled.
	Tasks []task.Task
	// Unread counts people's messages that the agent had yet to read, and now will not.
	Unread int
}

// Stop ends a session's turn, empties its inbox, and cancels all that it has asked for, none of which will
// wake it. People's messages from the inbox stay in the transcript, for people alone to read.
func Stop(ctx context.Context, l *ledger.Ledger, key, reason string) (stopped Stopped, err error) {
	err = l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, found, err := Find(ctx, tx.Reader, key)
		if !found {
			return err
		}
		unread, err := emptyInbox(ctx, tx, &s)
		if err != nil {
			return err
		}
		stopped = Stopped{HadTurn: s.Busy && s.TaskID == "", Unread: unread}
		s.Yielded = false
		if stopped.HadTurn {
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
					!slices.ContainsFunc(stopped.Tasks, func(o task.Task) bool { return o.ID == t.ID }) {
					stopped.Tasks = append(stopped.Tasks, t)
				}
			}
		}
		return err
	})
	return stopped, err
}

// emptyInbox withdraws all that waits for a session's agent, and returns how many of those items people wrote.
func emptyInbox(ctx context.Context, tx *ledger.Tx, s *Session) (unread int, err error) {
	inbox, err := Inbox(ctx, tx.Reader, s.Key)
	if err != nil {
		return 0, err
	}
	for _, item := range inbox {
		if err := tx.SettleHeldNotices(ctx, []task.ID{item.About}, false); err != nil {
			return 0, err
		}
		if item.Role != task.RoleUser {
			continue
		}
		unread++
		if err := appendNotice(ctx, tx, s, task.Message{Text: "Not sent to the agent: " + item.Text}); err != nil {
			return 0, err
		}
	}
	return unread, tx.Send(ctx, `DELETE FROM session_inbox WHERE session_key = $1`, s.Key)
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
