package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// These functions are a session's parts in the life of a task, in the order in which they run.
// Package gateway/hooks gives them to the ledger. Those that report to a requester are in report.go.

// OpenForTask opens the sessions that a new task runs in and was asked for by. It refuses a task
// that was asked for by a turn which has since ended, or moved to another process.
func OpenForTask(ctx context.Context, tx *ledger.Tx, _ *ledger.TxTask, a ledger.Admission) error {
	if a.Session != nil {
		if _, err := open(ctx, tx, *a.Session); err != nil {
			return err
		}
	}
	if a.Requester == nil {
		return nil
	}
	s, err := open(ctx, tx, *a.Requester)
	if err != nil || a.InTurn == "" {
		return err
	}
	if s.Turn == nil || s.Turn.ID != a.InTurn || s.Turn.RunBy != tx.Process() {
		return ErrTurnOver
	}
	return nil
}

// Prompt puts the prompt of a built-in agent's task in its session's inbox. That of a coding
// agent's task is shown in the conversation that is bound to the agent.
func Prompt(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, prompt string) error {
	if t.IsCodingAgent() {
		return showForwarded(ctx, tx, t.Task, prompt)
	}
	if !t.IsBuiltinAgent() {
		return nil
	}
	depth, err := tx.WakeDepth(ctx, t.ID)
	if err != nil {
		return err
	}
	item := Item{Role: task.RoleUser, Text: prompt, ForTask: t.ID, Depth: depth}
	if depth > 0 {
		// A turn inherits the count of wakes only from an item that is not Quiet. Without that count,
		// the jobs that it adds would escape the wake limit.
		item.Urgency = IfWaiting
	}
	return addToInbox(ctx, tx, t.ChildSessionKey, item)
}

// Enter gives a task that is about to start its session. If that is busy, the task waits in line.
func Enter(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, seq int64) (mayStart bool, err error) {
	if !t.RunsInSession() {
		return true, nil
	}
	s, found, err := Find(ctx, tx.Reader, t.ChildSessionKey)
	switch {
	case !found:
		return true, err
	case s.Busy && s.TaskID == t.ID:
		return true, nil // A task that has moved to this node never left its session.
	case s.Busy:
		return false, tx.PauseBehind(ctx, t, s.Key, "its turn in the session "+s.Key, seq)
	case t.IsBuiltinAgent():
		return true, beginTurn(ctx, tx, &s, t.ID)
	}
	s.Busy, s.TaskID = true, t.ID
	return true, save(ctx, tx, &s)
}

// Leave frees the session of a task whose attempt has ended, by whatever means. It closes a
// sub-agent's session once that has no active task left.
func Leave(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if !t.RunsInSession() {
		return nil
	}
	s, found, err := Find(ctx, tx.Reader, t.ChildSessionKey)
	if !found {
		return err
	}
	switch {
	case s.TaskID == t.ID:
		err = release(ctx, tx, &s, false)
	case !s.Busy:
		err = tx.ReleaseBehind(ctx, s.Key) // It may have been the next in line.
	}
	if err != nil || t.Status.Active() || !t.IsBuiltinAgent() {
		return err
	}
	if err := redirectUnread(ctx, tx, s, t.Task); err != nil || s.Kind != task.SessionTask {
		return err
	}
	others, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_runs t
		WHERE t.child_session_key = $1 AND t.status || '' IN ('queued', 'running')`, s.Key)
	if err != nil || others > 0 {
		return err
	}
	s.ClosedAt = tx.Now
	return save(ctx, tx, &s)
}

// redirectUnread empties an ended task's part of the inbox. The outcomes of its children go to
// the session's chat turns if it has those, and otherwise to their own destinations.
func redirectUnread(ctx context.Context, tx *ledger.Tx, s Session, t task.Task) error {
	inbox, err := Inbox(ctx, tx.Reader, s.Key)
	for _, item := range inbox {
		if item.ForTask != t.ID {
			continue
		}
		if err := dropItem(ctx, tx, item); err != nil {
			return err
		}
		item.ForTask = ""
		switch {
		case item.About == "":
		case t.Status == task.Cancelled:
			err = tx.SettleHeldNotices(ctx, []task.ID{item.About}, false)
		case s.Kind == task.SessionChat:
			err = addToInbox(ctx, tx, s.Key, item)
		default:
			err = deliverWithoutSession(ctx, tx, item.About)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// Tell puts a message for a built-in agent's active task in its session's inbox.
func Tell(ctx context.Context, tx *ledger.Tx, t task.Task, text string, urgency Urgency) error {
	item := Item{Role: task.RoleUser, Text: text, ForTask: t.ID, Urgency: urgency}
	if urgency == Quiet { // errand's own words are never refused.
		return addToInbox(ctx, tx, t.ChildSessionKey, item)
	}
	return addIfRoom(ctx, tx, t.ChildSessionKey, item)
}

// UnreadSteering counts the messages that were to steer a built-in agent's task, and that it has not read.
func UnreadSteering(ctx context.Context, r ledger.Reader, t task.Task) (int, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM session_inbox
		WHERE session_key = $1 AND for_task_id = $2 AND urgency = $3`, t.ChildSessionKey, t.ID, Steering)
	return int(n), err
}

// DeleteWithTask deletes a sub-agent's session together with the last of its tasks.
func DeleteWithTask(ctx context.Context, tx *ledger.Tx, t ledger.PrunedTask) error {
	if t.Runtime != task.Subagent || t.Runner != task.RunnerAgent || t.ChildSessionKey == "" {
		return nil
	}
	return deleteIfUnused(ctx, tx, t.ChildSessionKey)
}

// CheckRemoval refuses a task whose result is about to wake a session's agent, which may look it up.
func CheckRemoval(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.RequesterSessionKey == "" {
		return nil
	}
	waking, err := tx.Number(ctx, `SELECT COUNT(*) FROM session_inbox
		WHERE session_key = $1 AND about_task_id = $2 AND urgency > 0`, t.RequesterSessionKey, t.ID)
	if waking > 0 {
		return ledger.Conflict("the agent of session %s has yet to read the result of task %s",
			t.RequesterSessionKey, t.ID.Short())
	}
	return err
}
