package session

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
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
	// Provisional leaves the turn open, with the update stored, where it would have
	// ended its task. The caller has something to do before that.
	Provisional bool
}

// EndTurn ends a turn. Its task, if it has one, takes another turn if items wait
// for it, pauses if it has active children, and otherwise ends. over is false if a
// provisional end has left the turn open.
func EndTurn(ctx context.Context, l *ledger.Ledger, seen Session, end TurnEnd) (over bool, err error) {
	_, err = changeInTurn(ctx, l, seen, func(ctx context.Context, tx *ledger.Tx, s *Session) error {
		if _, err := applyUpdate(ctx, tx, s, end.TurnUpdate); err != nil {
			return err
		}
		if s.TaskID != "" {
			over, err = endTaskTurn(ctx, tx, s, end)
			return err
		}
		active, err := ActiveTasks(ctx, tx.Reader, s.Key)
		if err != nil {
			return err
		}
		over, s.Yielded = true, end.Yielded || s.Yielded && len(active) > 0
		return release(ctx, tx, s, end.Ending.Status == task.Succeeded)
	})
	return over, err
}

func endTaskTurn(ctx context.Context, tx *ledger.Tx, s *Session, end TurnEnd) (over bool, err error) {
	t, err := tx.Load(ctx, s.TaskID)
	if err != nil {
		return false, err
	}
	if err := addUsage(ctx, tx, t, end.TurnUpdate); err != nil {
		return false, err
	}
	answered := end.Ending.Status == task.Succeeded
	// In a shared session a later turn can take up what this one leaves, so a task
	// waits there only once it has yielded.
	mayGoOn := answered && (end.Yielded || s.Kind == task.SessionTask || !s.Turn.Asked)
	if !mayGoOn && (answered || end.Ending.FailedCheck != nil) {
		unread, err := UnreadSteering(ctx, tx.Reader, t.Task)
		if err != nil {
			return false, err
		}
		mayGoOn = unread > 0
	}
	if mayGoOn && t.CancelRequestedAt == 0 {
		if continues, err := continueOrWait(ctx, tx, s, t, end); continues || err != nil {
			return true, err
		}
	}
	if end.Provisional {
		if err := recordProgress(ctx, tx, t, end.TurnUpdate); err != nil {
			return false, err
		}
		return false, save(ctx, tx, s)
	}
	if err := release(ctx, tx, s, answered); err != nil {
		return false, err
	}
	err = tx.EndAttempt(ctx, t, end.Ending)
	return true, err
}

// continueOrWait gives a task its next turn, or pauses it, if it has reason for either.
func continueOrWait(ctx context.Context, tx *ledger.Tx, s *Session, t *ledger.TxTask, end TurnEnd) (bool, error) {
	inbox, err := Inbox(ctx, tx.Reader, s.Key)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(inbox, func(i Item) bool { return i.ForTask == t.ID && i.Urgency > Quiet }) {
		if err := tx.SettleHeldNotices(ctx, s.Turn.About, true); err != nil {
			return false, err
		}
		if err := recordProgress(ctx, tx, t, end.TurnUpdate); err != nil {
			return false, err
		}
		return true, beginTurn(ctx, tx, s, t.ID)
	}
	if t.ToolUseCount == nil {
		return false, nil
	}
	awaited, err := awaitedChildren(ctx, tx, t.Task, end.Yielded)
	if len(awaited) == 0 || err != nil {
		return false, err
	}
	if err := release(ctx, tx, s, true); err != nil {
		return false, err
	}
	t.Progress = ""
	err = tx.Pause(ctx, t, describe.Awaited(awaited), end.Until)
	return true, err
}

// awaitedChildren returns the active tasks that a task must wait for before it ends.
func awaitedChildren(ctx context.Context, tx *ledger.Tx, parent task.Task, yielded bool) ([]task.Task, error) {
	active, err := ActiveTasks(ctx, tx.Reader, parent.ChildSessionKey)
	if err != nil {
		return nil, err
	}
	var awaited []task.Task
	for _, child := range active {
		// A command that nobody said to wait for may be a server, which never ends.
		if child.ParentTaskID != parent.ID || child.IsExecCall() && !yielded {
			continue
		}
		route, err := tx.DeliveryRoute(ctx, child.ID)
		if err != nil {
			return nil, err
		}
		if route.Via != ledger.ViaNobody {
			awaited = append(awaited, child)
		}
	}
	return awaited, nil
}

// release frees a session for the next turn. answered says whether this one succeeded. If it did
// not, the notices that were held back for the agent's own words are sent.
func release(ctx context.Context, tx *ledger.Tx, s *Session, answered bool) error {
	if s.Turn != nil {
		if err := tx.SettleHeldNotices(ctx, s.Turn.About, answered); err != nil {
			return err
		}
	}
	s.Turn, s.Busy, s.TaskID = nil, false, ""
	if s.Kind == task.SessionChat {
		tx.WakeOnCommit(TopicInboxes)
	}
	if err := save(ctx, tx, s); err != nil {
		return err
	}
	if !answered {
		if err := cancelToolApprovals(ctx, tx, s.Key); err != nil {
			return err
		}
	}
	return tx.ReleaseBehind(ctx, s.Key)
}

// cancelToolApprovals withdraws the questions of a turn that was cut short. Only that turn could have
// made the calls, so an approval would succeed with nothing done.
func cancelToolApprovals(ctx context.Context, tx *ledger.Tx, key string) error {
	active, err := ActiveTasks(ctx, tx.Reader, key)
	if err != nil {
		return err
	}
	for _, t := range active {
		if !t.IsToolApproval() {
			continue
		}
		if _, err := tx.Withdraw(ctx, t.ID, "the agent's turn ended first, so the call was not made"); err != nil {
			return err
		}
	}
	return nil
}
