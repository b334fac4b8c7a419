// Package followup decides how an agent's task goes on once the agent has stopped, and what the agent is then
// told. It goes on in the same conversation, for one of three reasons:
//
//   - A retry, which is shown why the last attempt failed (retry.go).
//   - The end of a usage limit (limit.go).
//   - A reply that came too late to steer it (reply.go).
//
// The last two are continuations: they start a coding agent again within the same attempt.
package followup

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// state is what an active task remembers of the times that its agent has stopped.
type state struct {
	// Failure says how the agent's work last failed. It is empty if that has succeeded since.
	Failure string `json:"failure,omitempty"`
	// Check is the last check that ran, if that failed.
	Check *failedCheck `json:"check,omitempty"`

	// Limits counts the usage limits that it has met in a row, and Waited is all its time in waiting for any.
	Limits int           `json:"limits,omitempty"`
	Waited time.Duration `json:"waited,omitempty"`
	// Worked is how much of the attempt's time limit was used before the last of those.
	Worked time.Duration `json:"worked,omitempty"`
}

func loadState(ctx context.Context, r ledger.Reader, id task.ID) (state, error) {
	s, _, err := sqldb.First(ctx, r, func(s *state) []any { return []any{sqldb.JSONValue(s)} },
		`SELECT state_json FROM task_followups WHERE task_id = $1`, id)
	return s, err
}

func saveState(ctx context.Context, tx *ledger.Tx, id task.ID, s state) error {
	return tx.Send(ctx, `INSERT INTO task_followups (task_id, state_json) VALUES ($1, $2)
		ON CONFLICT (task_id) DO UPDATE SET state_json = $2, limited_agent = NULL`, id, sqldb.JSONAlways(&s))
}

// Applies reports whether a task has an agent that errand runs, and so can be followed up.
func Applies(t task.Task) bool { return t.IsCodingAgent() || t.IsBuiltinAgent() }

// Decide is the ledger's hook for an agent that has stopped. It continues the task, or else prepares
// its retry, or rules that out.
func Decide(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, end *task.Ending) (continues bool, err error) {
	if !Applies(t.Task) {
		return false, nil
	}
	answered := end.Status == task.Succeeded || end.FailedCheck != nil
	if answered { // Otherwise the agent may not have got to them, and is given them again.
		if err := markRead(ctx, tx, end.Replies); err != nil {
			return false, err
		}
	}
	if isOverBudget(t.Task) || end.OverBudget {
		endOverBudget(t.Task, end)
		return false, nil
	}
	s, err := loadState(ctx, tx.Reader, t.ID)
	if err != nil {
		return false, err
	}
	if end.UsageLimit != nil {
		return waitForLimit(ctx, tx, t, s, end)
	}
	unread, err := Unread(ctx, tx.Reader, t.Task)
	if err != nil {
		return false, err
	}

	next, stuck := s.after(*end)
	retries := t.RetriesAfter(*end)
	switch {
	case retries && stuck && len(unread) == 0:
		end.Final = true
		end.Note = addNote(end.Note, "it was not tried again, as the same files failed the check in the same way twice")
	case retries:
		return false, saveState(ctx, tx, t.ID, next)
	case answered && len(unread) > 0:
		if err := saveState(ctx, tx, t.ID, next); err != nil {
			return false, err
		}
		return true, tx.Continue(ctx, t, "a free slot, to read a reply", tx.Now)
	}
	return false, nil
}

// Close is the ledger's hook for a task that is ending. It notes the replies that come to nothing, and
// lets go of the tasks that were held for this one's usage limit.
func Close(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if !Applies(t.Task) {
		return nil
	}
	unread, err := countUnread(ctx, tx.Reader, t.Task)
	if err != nil {
		return err
	}
	if unread > 0 {
		t.Note = addNote(t.Note, "it ended before it answered "+plain.Count(unread, "reply", "replies")+
			"; reply again to go on")
	}
	if err := tx.Send(ctx, `DELETE FROM task_followups WHERE task_id = $1`, t.ID); err != nil {
		return err
	}
	return releaseHeld(ctx, tx, t.ID)
}

func countUnread(ctx context.Context, r ledger.Reader, t task.Task) (int, error) {
	if t.IsBuiltinAgent() {
		return session.UnreadSteering(ctx, r, t)
	}
	unread, err := Unread(ctx, r, t)
	return len(unread), err
}

func addNote(notes, note string) string {
	if notes == "" {
		return note
	}
	return notes + "; " + note
}
