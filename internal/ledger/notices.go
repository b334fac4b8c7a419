package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

func resultType(t task.Task) string { return "task." + string(t.Status) }

// ResultNotice returns the notice of how a task ended.
func ResultNotice(t task.Task, destination string) Notice {
	return Notice{TaskID: t.ID, Destination: destination, Type: resultType(t), At: t.EndedAt, Task: &t}
}

// sentDespiteSilence returns the type of notice that is sent under any policy, if any
// is. In a chat, nothing else would show that work waits for an answer.
func sentDespiteSilence(t task.Task) string {
	if t.Origin != nil && (t.Origin.IsChat() || t.IsToolCall()) {
		return NoticeApproval
	}
	return ""
}

// noticeType returns the notice that the task's policy calls for after an event,
// or "" for none.
func noticeType(before, t task.Task, kind task.EventKind) string {
	// A person who is not told of a request cannot answer it. A program that
	// asked for the end alone gets nothing else.
	readByPerson := t.Origin != nil && t.Origin.Channel != task.ChannelWebhook
	asks := t.ApprovalID != before.ApprovalID && t.ApprovalID != ""
	lostItsNode := t.WaitCause == task.WaitLostNode && before.WaitCause != task.WaitLostNode
	switch {
	case asks && t.Notify == task.Silent:
		return sentDespiteSilence(t)
	case t.Delivery != task.DeliveryPending:
		return ""
	case kind == task.EventEnded:
		return resultType(t)
	case asks && (readByPerson || t.Notify == task.StateChanges):
		return NoticeApproval
	case lostItsNode && (readByPerson || t.Notify == task.StateChanges):
		return NoticeProgress
	case t.Notify != task.StateChanges:
		return ""
	case before.Status != t.Status:
		return resultType(t)
	case kind == task.EventProgress, kind == task.EventAttemptEnded, kind == task.EventRunnerGone,
		kind == task.EventPaused:
		return NoticeProgress
	}
	return ""
}

// enqueueNoticeFor adds the notice, if any, that an event calls for.
func (tx *Tx) enqueueNoticeFor(ctx context.Context, before task.Task, t *TxTask, event task.Event) error {
	// A request that has been answered need not be sent any more.
	if before.ApprovalID != "" && before.ApprovalID != t.ApprovalID {
		if err := tx.dropUnsent(ctx, t.ID, NoticeApproval); err != nil {
			return err
		}
	}
	// Drop unsent progress at the end, even if the end itself sends nothing.
	if event.Kind == task.EventEnded && (t.Notify == task.StateChanges || before.WaitCause == task.WaitLostNode) {
		if err := tx.dropUnsent(ctx, t.ID, NoticeProgress); err != nil {
			return err
		}
	}
	n := Notice{EventID: event.ID, TaskID: t.ID, Type: noticeType(before, t.Task, event.Kind), At: event.At}
	if n.Type == "" {
		return nil
	}
	route, err := tx.DeliveryRoute(ctx, t.ID)
	switch {
	case err != nil:
		return err
	case route.Via == ViaSession && t.Status.Active() && (n.Type != NoticeApproval || route.Destination == ""):
		for _, hook := range tx.opts.Hooks.ChangedForSession {
			if err := hook(ctx, tx, t, route, n.Type != NoticeProgress); err != nil {
				return err
			}
		}
		return nil
	case route.Destination == "":
		return nil
	case n.Type == NoticeProgress && route.statusSentAt != 0:
		n.Due = route.statusSentAt.Add(editEvery)
	}
	n.Destination, n.Task = route.Destination, new(t.Task)
	return tx.EnqueueNotice(ctx, n)
}

// tellNotifyCommand has the notify command say that silent, unattended work waits for a person. Nobody watches
// a flow's step or a job, so nothing else would show that.
func (tx *Tx) tellNotifyCommand(ctx context.Context, t *TxTask, noticeType string) error {
	unattended := t.IsStep() || t.InBatch() || t.IsJobApproval() || t.IsToolApproval() || t.IsJobRun()
	if !unattended || t.Notify != task.Silent || t.Origin == nil || t.Origin.Channel != task.ChannelCommand {
		return nil
	}
	return tx.EnqueueNotice(ctx, Notice{
		TaskID: t.ID, Destination: DestinationOf(*t.Origin), Type: noticeType, At: tx.Now, Task: &t.Task,
	})
}

// EnqueueNotice adds a notice to the outbox.
func (tx *Tx) EnqueueNotice(ctx context.Context, n Notice) error {
	// Any newer notice replaces progress that has not been sent.
	if err := tx.dropUnsent(ctx, n.TaskID, NoticeProgress); err != nil {
		return err
	}
	n.EnqueuedAt = tx.Now
	if n.EventID == 0 {
		n.EventID = tx.NextID()
	}
	cs := noticeColumns(&n)
	tx.WakeOnCommit(TopicOutbox, TopicDestination(n.Destination))
	if err := tx.Insert(ctx, "task_outbox", cs); err != nil {
		return err
	}
	if n.Due > tx.Now || !n.Task.Status.Terminal() {
		return nil
	}
	return tx.copyHoldError(ctx, n)
}

func (tx *Tx) dropUnsent(ctx context.Context, id task.ID, noticeType string) error {
	return tx.Send(ctx, `DELETE FROM task_outbox WHERE task_id = $1 AND type = $2`, id, noticeType)
}

// DropNotice takes a notice out of the outbox.
func (tx *Tx) DropNotice(ctx context.Context, n Notice) error {
	return tx.Send(ctx, `DELETE FROM task_outbox WHERE event_id = $1`, n.EventID)
}
