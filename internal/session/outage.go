package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Outage is a time in which a turn has found none of its models available. It ends with the next reply.
type Outage struct {
	Since task.Time `json:"since"`
	// Cause is the latest error.
	Cause string `json:"cause,omitempty"`
	// NextTry is when the models are asked again.
	NextTry task.Time `json:"nextTry,omitempty"`
	// BrokenReplies counts the replies that began and broke off.
	BrokenReplies int `json:"brokenReplies,omitempty"`
}

// OutageWait is a turn's wait for its next try.
type OutageWait struct {
	// TurnUpdate tells of the outage, on the first wait only.
	TurnUpdate
	Outage     Outage
	WaitingFor string
	// Until is when to try again. TimesOut is set if that is the end of the task's time instead.
	Until    task.Time
	TimesOut bool
}

// WaitForModel stores that a turn waits for a model. The turn stays open. If it has a task, that is paused
// and gives up its slot, and the caller must stop: the turn is resumed once the task has a slot again.
func WaitForModel(ctx context.Context, l *ledger.Ledger, seen Session, w OutageWait) (added []task.Message, err error) {
	_, err = changeInTurn(ctx, l, seen, func(ctx context.Context, tx *ledger.Tx, s *Session) (err error) {
		if added, err = applyUpdate(ctx, tx, s, w.TurnUpdate); err != nil {
			return err
		}
		isNews := s.Turn.Outage.Since != w.Outage.Since
		s.Turn.Outage = w.Outage
		if s.TaskID == "" {
			return save(ctx, tx, s)
		}
		t, err := tx.Load(ctx, s.TaskID)
		if err != nil {
			return err
		}
		if t.CancelRequestedAt != 0 {
			// In the queue, nothing would act on the cancel before the next try.
			return tx.EndAttempt(ctx, t, task.Ending{Status: task.Cancelled})
		}
		s.Turn.RunBy = ""
		if err := save(ctx, tx, s); err != nil {
			return err
		}
		if isNews {
			if _, err := tx.AddEvent(ctx, t.Task, task.EventModelUnavailable, w.WaitingFor); err != nil {
				return err
			}
		}
		lane := t.Lane
		if w.TimesOut {
			lane = task.LaneFree // It needs no slot to end.
		}
		t.Progress = ""
		return tx.PauseInLane(ctx, t, lane, w.WaitingFor, w.Until)
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

// AwaitingModel returns those of some tasks that WaitForModel has paused. It is never nil.
func AwaitingModel(ctx context.Context, r ledger.Reader, tasks []task.Task) ([]task.Task, error) {
	waiting := []task.Task{}
	for _, t := range tasks {
		if !t.IsBuiltinAgent() || t.Status != task.Running || t.PausedAt == 0 {
			continue
		}
		s, found, err := Find(ctx, r, t.ChildSessionKey)
		if err != nil {
			return nil, err
		}
		if found && s.TaskID == t.ID && s.Turn.Outage.Since != 0 {
			waiting = append(waiting, t)
		}
	}
	return waiting, nil
}
