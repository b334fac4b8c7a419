package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// The types of notice besides "task." and a status.
const (
	NoticeProgress = channel.TypeProgress
	NoticeApproval = channel.TypeApproval
	NoticeMessage  = channel.TypeMessage
)

// editEvery is the least time between two edits of a chat's progress message.
const editEvery = 3 * time.Second

const (
	// awaitsDelivery selects the ended tasks whose result has yet to arrive.
	awaitsDelivery = HasEndedSQL + ` AND t.delivery_status IN ('pending', 'session_queued')`
	// isOverdue is task.DeliveryOverdue in SQL. It takes the time that overdueSince returns.
	isOverdue = `t.task_id IN (SELECT o.task_id FROM task_outbox o WHERE o.failed = 0)
		AND t.delivery_error IS NOT NULL AND ` + awaitsDelivery + ` AND t.ended_at + 0 <= %s`
)

func (l *Ledger) overdueSince() task.Time { return l.Now().Add(-task.DeliveryOverdueAfter) }

// Notice is a row of the outbox: a message that has yet to reach its destination.
type Notice struct {
	EventID     int64
	TaskID      task.ID
	Destination string
	Type        string
	// At is when it happened, and Task is the task as it stood then. Task is nil
	// if the stored copy is damaged.
	At         task.Time
	Task       *task.Task
	EnqueuedAt task.Time
	Attempts   int
	// Due is the earliest time for the next attempt.
	Due task.Time
	// Content, if set, is sent in place of the usual words and the task's files.
	Content *Content
	// PartsSent counts the messages that have arrived, of a notice that takes several.
	PartsSent int

	// sharedID is set if one message covers several tasks. Each has a notice with this id,
	// and an attempt at any of them counts for all.
	sharedID string
}

// Files returns the paths of what is to be attached.
func (n Notice) Files() []string {
	if n.Content != nil {
		return n.Content.Files
	}
	return n.Task.Files
}

// ID is the same on every attempt, so that a receiver can drop repeats.
func (n Notice) ID() string { return cmp.Or(n.sharedID, fmt.Sprintf("msg_%s_%d", n.TaskID, n.EventID)) }

func noticeColumns(n *Notice) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("event_id", sqldb.Number(&n.EventID)),
		sqldb.Col("task_id", sqldb.Text(&n.TaskID)),
		sqldb.Col("destination", sqldb.Text(&n.Destination)),
		sqldb.Col("type", sqldb.Text(&n.Type)),
		sqldb.Col("at", sqldb.Number(&n.At)),
		sqldb.Col("task_json", sqldb.JSON(&n.Task)),
		sqldb.Col("owed_since", sqldb.Number(&n.EnqueuedAt)),
		sqldb.Col("attempts", sqldb.Number(&n.Attempts)),
		sqldb.Col("next_attempt_at", sqldb.Number(&n.Due)),
		sqldb.Col("content_json", sqldb.JSON(&n.Content)),
		sqldb.Col("parts_sent", sqldb.Number(&n.PartsSent)),
		sqldb.Col("shared_id", sqldb.OptText(&n.sharedID)),
	}
}

func noticeFields(n *Notice) []any { return noticeColumns(n).Fields() }

var selectNotices = sync.OnceValue(func() string {
	return `SELECT ` + noticeColumns(&Notice{}).Names("o.") + ` FROM task_outbox o `
})

// deliveryFor returns the delivery status that an active task has under a policy.
func deliveryFor(policy task.NotifyPolicy, route DeliveryRoute) task.DeliveryStatus {
	if policy == task.Silent || route.Destination == "" && route.Via == "" {
		return task.DeliveryNotApplicable
	}
	return task.DeliveryPending
}

// Destinations returns those that have a notice to be sent.
func (r Reader) Destinations(ctx context.Context) ([]string, error) {
	// This hops from one destination to the next, however long each backlog is.
	return sqldb.All(ctx, r, sqldb.OneText[string], `WITH RECURSIVE pending (destination) AS (
			SELECT MIN(destination) FROM task_outbox WHERE failed = 0
			UNION ALL SELECT (SELECT MIN(o.destination) FROM task_outbox o
			WHERE o.failed = 0 AND o.destination > pending.destination)
			FROM pending WHERE pending.destination IS NOT NULL)
		SELECT destination FROM pending WHERE destination IS NOT NULL`)
}

// NextNotice returns the notice to send next to a destination: the oldest that
// is due, or else the first to become due. A task's own notices keep their order.
func (l *Ledger) NextNotice(ctx context.Context, destination string) (Notice, bool, error) {
	// Of each task, only the oldest unsent notice may go.
	heads := selectNotices() + `WHERE o.failed = 0 AND o.destination = $1
		AND NOT EXISTS (SELECT 1 FROM task_outbox e WHERE e.task_id = o.task_id AND e.failed = 0
		AND e.event_id < o.event_id)`
	heldUntil, err := l.Number(ctx, `SELECT held_until FROM outbox_holds WHERE destination = $1`, destination)
	if err != nil {
		return Notice{}, false, err
	}
	earliest := max(l.Now(), task.Time(heldUntil))
	n, found, err := sqldb.First(ctx, l, noticeFields, heads+` AND o.next_attempt_at <= $2
		ORDER BY o.event_id LIMIT 1`, destination, earliest)
	if !found && err == nil {
		n, found, err = sqldb.First(ctx, l, noticeFields, heads+` ORDER BY o.next_attempt_at LIMIT 1`, destination)
	}
	n.Due = max(n.Due, task.Time(heldUntil))
	return n, found, err
}

// Attempt is what came of one try at sending a notice.
type Attempt struct {
	// Error is empty if the notice was delivered.
	Error string
	// Uncertain means that the notice may have arrived all the same.
	Uncertain bool
	// RetryAt is when to try again, or zero to give up.
	RetryAt task.Time
	// Hold keeps every other notice from the destination until then too.
	Hold bool
}

// RecordAttempt removes or postpones a notice, and notes it in the history of each task
// that the notice covers.
func (l *Ledger) RecordAttempt(ctx context.Context, n Notice, a Attempt) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) (err error) {
		covered := []Notice{n}
		if n.sharedID != "" {
			covered, err = sqldb.All(ctx, tx, noticeFields,
				selectNotices()+`WHERE o.shared_id = $1 ORDER BY o.event_id`, n.sharedID)
			if err != nil {
				return err
			}
		}
		for _, notice := range covered {
			if err := tx.recordAttempt(ctx, notice, a); err != nil {
				return err
			}
		}
		var reached string
		if a.Error == "" {
			reached = n.Destination
		}
		if err := tx.forgetRefused(ctx, reached); err != nil {
			return err
		}
		return tx.updateHold(ctx, n.Destination, a)
	})
}

// recordAttempt is RecordAttempt for one task's notice.
func (tx *Tx) recordAttempt(ctx context.Context, n Notice, a Attempt) error {
	t, err := tx.Load(ctx, n.TaskID)
	found := err == nil
	if !found && !errors.Is(err, ErrNotFound) {
		return err
	}
	if n.Type == NoticeMessage && a.Error != "" {
		return tx.recordMessageFailure(ctx, n, a)
	}
	isResult := found && t.Status.Terminal() && n.Type == resultType(t.Task)
	if err := tx.updateOutbox(ctx, n, a, isResult); err != nil || !found {
		return err
	}

	kind, settled, message := task.EventDeliveryDelayed, t.Delivery, n.Type+": "+a.Error
	switch {
	case a.Error == "":
		kind, settled, message = task.EventDelivered, task.Delivered, n.Type
		err = tx.Send(ctx, `UPDATE task_delivery_state SET last_notified_event_at = $1 WHERE task_id = $2`, n.At, t.ID)
	case a.RetryAt == 0:
		kind, settled = task.EventDeliveryFailed, task.DeliveryFailed
	case a.Uncertain:
		kind = task.EventDeliveryUncertain
	}
	if err != nil {
		return err
	}
	// The task may have been dismissed or silenced while the notice was on its way.
	awaited := t.Delivery == task.DeliveryPending || t.Delivery == task.DeliverySessionQueued
	// A message that covers several tasks may have arrived through another task's retry.
	arrivedLate := t.Delivery == task.DeliveryFailed && a.Error == ""
	if awaited || arrivedLate {
		t.DeliveryError = a.Error
		if isResult {
			err = tx.setDelivery(ctx, t, settled)
		}
	}
	if err == nil {
		err = tx.Record(ctx, t, kind, message)
	}
	return err
}

// setDelivery gives a task the delivery status that a send of its result has led to.
func (tx *Tx) setDelivery(ctx context.Context, t *TxTask, status task.DeliveryStatus) error {
	if status == task.Delivered && len(t.Files) > 0 {
		// Its files may travel in several messages.
		if left, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_outbox WHERE task_id = $1`, t.ID); left > 0 ||
			err != nil {
			return err
		}
	}
	t.Delivery = status
	if status != task.DeliveryFailed {
		return nil
	}
	// Keep the task for a full retention from now, so that the audit can report it.
	t.CleanupAfter = max(t.CleanupAfter, tx.Now.Add(tx.Retention().Ended))
	return tx.runHooks(ctx, tx.opts.Hooks.Undelivered, t)
}

// RecordParts notes how many of a notice's messages have arrived, so that no later
// attempt repeats them.
func (l *Ledger) RecordParts(ctx context.Context, n Notice, sent int) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		return tx.Send(ctx, `UPDATE task_outbox SET parts_sent = $1 WHERE event_id = $2 OR shared_id = $3`,
			sent, n.EventID, n.sharedID)
	})
}

// StatusMessage returns the id of the chat message that shows a task's progress.
func (r Reader) StatusMessage(ctx context.Context, id task.ID) (string, error) {
	messageID, _, err := sqldb.First(ctx, r, sqldb.OneText[string], `SELECT status_message_id FROM task_delivery_state
		WHERE task_id = $1`, id)
	return messageID, err
}

// RecordStatusMessage notes that a chat message has just been made to show a task's
// progress, and so puts off the next edit.
func (l *Ledger) RecordStatusMessage(ctx context.Context, id task.ID, messageID string) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		err := tx.Send(ctx, `UPDATE task_delivery_state SET status_message_id = $1, status_sent_at = $2
			WHERE task_id = $3`, messageID, tx.Now, id)
		if err == nil {
			err = tx.Send(ctx, `UPDATE task_outbox SET next_attempt_at = $1 WHERE task_id = $2 AND type = $3`,
				tx.Now.Add(editEvery), id, NoticeProgress)
		}
		return err
	})
}

// updateOutbox postpones or removes a notice. A result that was given up on stays, marked as failed,
// for Redeliver.
func (tx *Tx) updateOutbox(ctx context.Context, n Notice, a Attempt, isResult bool) error {
	var err error
	switch {
	case a.Error != "" && a.RetryAt != 0:
		err = tx.Send(ctx, `UPDATE task_outbox SET attempts = attempts + 1, next_attempt_at = $1 WHERE event_id = $2`,
			a.RetryAt, n.EventID)
	case a.Error != "" && isResult:
		err = tx.Send(ctx, `UPDATE task_outbox SET failed = 1 WHERE event_id = $1`, n.EventID)
	default:
		err = tx.DropNotice(ctx, n)
	}
	return err
}
