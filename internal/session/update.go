package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// TurnUpdate is one step of a turn with all of its effects, which are stored together:
// after a crash, either all of it has happened or none.
type TurnUpdate struct {
	// ID, if set, makes it safe to store the update again after a commit that got no answer.
	// If it was stored, the answer is ErrTurnOver, and the turn must be read afresh.
	ID       string
	Messages []task.Message
	// Usage is counted for the task, those above it, and the agent's Day.
	Usage task.Usage
	Day   string
	// Model is set if the update is a model's reply, and names that model.
	Model string
	// Progress is shown on the task. Tool is set if the update used one.
	Progress, Tool string
	// BeginCall, if set, becomes the turn's BegunCall.
	BeginCall task.ID
	// Reported are tasks whose outcomes are in Messages, and need not be told again.
	Reported []task.ID
	// Outgoing is a message to send to a chat.
	Outgoing *ledger.Content
	// Steer is an item for the active task that its ForTask names.
	Steer *Item
	// TakeSteering moves the inbox's Steering items for this task to the transcript.
	TakeSteering bool
}

// UpdateTurn stores a step, and returns the messages that the transcript has gained.
func UpdateTurn(
	ctx context.Context, l *ledger.Ledger, seen Session, update TurnUpdate,
) (added []task.Message, err error) {
	_, err = changeInTurn(ctx, l, seen, func(ctx context.Context, tx *ledger.Tx, s *Session) (err error) {
		if added, err = applyUpdate(ctx, tx, s, update); err != nil {
			return err
		}
		if s.TaskID != "" {
			t, err := tx.Load(ctx, s.TaskID)
			if err != nil {
				return err
			}
			if err := addUsage(ctx, tx, t, update); err != nil {
				return err
			}
			if err := recordProgress(ctx, tx, t, update); err != nil {
				return err
			}
		}
		return save(ctx, tx, s)
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// applyUpdate is the part of a step that concerns no task. The caller saves the session.
func applyUpdate(ctx context.Context, tx *ledger.Tx, s *Session, update TurnUpdate) (added []task.Message, err error) {
	if update.ID != "" && update.ID == s.Turn.LastUpdate {
		return nil, ErrTurnOver
	}
	s.Turn.LastUpdate = update.ID
	s.Turn.BegunCall = cmp.Or(update.BeginCall, s.Turn.BegunCall)
	if update.Model != "" {
		s.Turn.Outage = Outage{}
	}
	for _, message := range update.Messages {
		if message, err = appendMessage(ctx, tx, s, message); err != nil {
			return nil, err
		}
		added, s.Turn.Resumes = append(added, message), 0
	}
	for _, id := range update.Reported {
		// Another task of the session may be waiting for the same outcome.
		err := tx.Send(ctx,
			`DELETE FROM session_inbox WHERE session_key = $1 AND about_task_id = $2
				AND COALESCE(for_task_id, $3) = $3`, s.Key, id, s.TaskID)
		if err != nil {
			return nil, err
		}
		s.Turn.About = append(s.Turn.About, id)
	}
	if update.Outgoing != nil {
		about := s.Turn.About
		if update.Outgoing.Plain {
			about = nil // Only the agent's own words stand in for a notice.
		}
		if err := tx.EnqueueMessage(ctx, *update.Outgoing, about); err != nil {
			return nil, err
		}
	}
	if update.Steer != nil {
		if err := steer(ctx, tx, *update.Steer); err != nil {
			return nil, err
		}
	}
	if update.TakeSteering && s.TaskID != "" {
		inbox, err := Inbox(ctx, tx.Reader, s.Key)
		if err != nil {
			return nil, err
		}
		steering, err := moveToTranscript(ctx, tx, s,
			slices.DeleteFunc(inbox, func(i Item) bool { return i.Urgency != Steering || i.ForTask != s.TaskID }))
		added = append(added, steering...)
		if err != nil {
			return nil, err
		}
	}
	return added, addDailyTokens(ctx, tx, s.AgentID, update.Day, update.Usage.Tokens())
}

// addUsage gives a task, which the caller saves, the usage and the model of an update.
func addUsage(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, update TurnUpdate) error {
	t.Model = cmp.Or(update.Model, t.Model)
	return tx.AddUsage(ctx, t, update.Usage)
}

func steer(ctx context.Context, tx *ledger.Tx, item Item) error {
	t, err := tx.Task(ctx, item.ForTask)
	if errors.Is(err, ledger.ErrNotFound) {
		return ledger.Conflict("task %s has ended", item.ForTask.Short())
	}
	if err != nil {
		return err
	}
	if !t.Status.Active() {
		return &ledger.EndedError{Task: t}
	}
	return addIfRoom(ctx, tx, t.ChildSessionKey, item)
}

func recordProgress(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, update TurnUpdate) error {
	t.MarkActive(tx.Now)
	if update.Tool != "" {
		uses := 1
		if t.ToolUseCount != nil {
			uses += *t.ToolUseCount
		}
		t.ToolUseCount, t.LastToolName = &uses, update.Tool
	}
	if update.Progress == "" || update.Progress == t.Progress {
		return tx.Save(ctx, t)
	}
	t.Progress = update.Progress
	return tx.Record(ctx, t, task.EventProgress, t.Progress)
}
