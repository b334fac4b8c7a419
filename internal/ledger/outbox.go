package ledger

import (
	"context"
	"fmt"

	"github.com/errand-run/errand/task"
)

// The types of notice besides "task." and a status.
const (
	NoticeProgress = "task.progress"
	NoticeApproval = "task.approval_requested"
)

// Notice is a message that is owed to a task's destination.
type Notice struct {
	EventID     int64
	TaskID      task.ID
	Destination string
	Type        string
	// At is when it happened, and Task is the task as it stood then. Task is nil
	// if the stored copy is damaged.
	At        task.Time
	Task      *task.Task
	OwedSince task.Time
	Attempts  int
	// Due is the earliest time for the next attempt.
	Due task.Time
}

// ID is the same on every attempt, so that a receiver can drop repeats.
func (n Notice) ID() string { return fmt.Sprintf("msg_%s_%d", n.TaskID, n.EventID) }

func noticeColumns(n *Notice) columns {
	return columns{
		{"event_id", number(&n.EventID)},
		{"task_id", text(&n.TaskID)},
		{"destination", text(&n.Destination)},
		{"type", text(&n.Type)},
		{"at", number(&n.At)},
		{"task_json", asJSON(&n.Task)},
		{"owed_since", number(&n.OwedSince)},
		{"attempts", number(&n.Attempts)},
		{"next_attempt_at", number(&n.Due)},
	}
}

func deliveryFor(policy task.NotifyPolicy, destination string) task.DeliveryStatus {
	if policy == task.Silent || destination == "" {
		return task.DeliveryNotApplicable
	}
	return task.DeliveryPending
}

func resultType(t task.Task) string { return "task." + string(t.Status) }

// noticeType returns the notice that the task's policy calls for after an event,
// or "" for none.
func noticeType(before, t task.Task, kind task.EventKind) string {
	// A person who is not told of a request cannot answer it. A program that
	// asked for the end alone gets nothing else.
	readByPerson := t.Origin != nil && t.Origin.Channel != task.ChannelWebhook
	switch {
	case t.Notify == task.Silent:
		return ""
	case kind == task.EventEnded:
		return resultType(t)
	case t.ApprovalID != before.ApprovalID && t.ApprovalID != "" && (readByPerson || t.Notify == task.StateChanges):
		return NoticeApproval
	case t.Notify != task.StateChanges:
		return ""
	case before.Status != t.Status:
		return resultType(t)
	case kind == task.EventProgress, kind == task.EventAttemptEnded, kind == task.EventRunnerGone:
		return NoticeProgress
	}
	return ""
}

func (r reader) destination(ctx context.Context, id task.ID) (string, error) {
	destination, _, err := first(ctx, r.statements, oneText[string], `SELECT destination FROM task_delivery_state WHERE task_id = $1`, id)
	return destination, err
}

// owe adds the notice, if any, that an event calls for.
func (tx *tx) owe(ctx context.Context, before, t task.Task, event task.Event) error {
	// Nobody is asked about a request that has its answer.
	if before.ApprovalID != "" && before.ApprovalID != t.ApprovalID {
		if err := tx.dropUnsent(ctx, t.ID, NoticeApproval); err != nil {
			return err
		}
	}
	n := Notice{EventID: event.ID, TaskID: t.ID, Type: noticeType(before, t, event.Kind), At: event.At, Task: &t, OwedSince: tx.now}
	if n.Type == "" || t.Delivery != task.DeliveryPending {
		return nil
	}
	var err error
	if n.Destination, err = tx.destination(ctx, t.ID); n.Destination == "" {
		return err
	}
	// Newer news makes unsent progress worthless.
	if err := tx.dropUnsent(ctx, t.ID, NoticeProgress); err != nil {
		return err
	}
	cs := noticeColumns(&n)
	tx.changed = append(tx.changed, TopicOutbox, TopicDestination(n.Destination))
	_, err = tx.exec(ctx, cs.insertInto("task_outbox"), cs.fields()...)
	return err
}

func (tx *tx) dropUnsent(ctx context.Context, id task.ID, noticeType string) error {
	_, err := tx.exec(ctx, `DELETE FROM task_outbox WHERE task_id = $1 AND type = $2`, id, noticeType)
	return err
}

// Destinations returns those that are owed a notice.
func (r reader) Destinations(ctx context.Context) ([]string, error) {
	// This hops from one destination to the next, however long each backlog is.
	return collect(ctx, r.statements, oneText[string], `WITH RECURSIVE owed (destination) AS (
			SELECT MIN(destination) FROM task_outbox WHERE failed = 0
			UNION ALL SELECT (SELECT MIN(o.destination) FROM task_outbox o WHERE o.failed = 0 AND o.destination > owed.destination)
			FROM owed WHERE owed.destination IS NOT NULL)
		SELECT destination FROM owed WHERE destination IS NOT NULL`)
}

// NextNotice returns the notice to send next to a destination: the oldest that
// is due, or else the first to become due. A task's own notices keep their order.
func (l *Ledger) NextNotice(ctx context.Context, destination string) (Notice, bool, error) {
	fields := func(n *Notice) []any { return noticeColumns(n).fields() }
	heads := `SELECT ` + noticeColumns(&Notice{}).names("o.") + ` FROM task_outbox o WHERE o.failed = 0 AND o.destination = $1
		AND NOT EXISTS (SELECT 1 FROM task_outbox e WHERE e.task_id = o.task_id AND e.event_id < o.event_id)`
	heldUntil, err := l.number(ctx, `SELECT held_until FROM outbox_holds WHERE destination = $1`, destination)
	if err != nil {
		return Notice{}, false, err
	}
	opens := max(l.Now(), task.Time(heldUntil))
	n, found, err := first(ctx, l.statements, fields, heads+` AND o.next_attempt_at <= $2 ORDER BY o.event_id LIMIT 1`, destination, opens)
	if !found && err == nil {
		n, found, err = first(ctx, l.statements, fields, heads+` ORDER BY o.next_attempt_at LIMIT 1`, destination)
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

// RecordAttempt settles or postpones a notice, and notes it in the history.
func (l *Ledger) RecordAttempt(ctx context.Context, n Notice, a Attempt) error {
	return l.write(ctx, func(ctx context.Context, tx *tx) error {
		found, err := tx.tasks(ctx, `WHERE t.task_id = $1`, n.TaskID)
		if err != nil {
			return err
		}
		isResult := len(found) == 1 && found[0].Status.Terminal() && n.Type == resultType(found[0])
		if err := tx.updateOutbox(ctx, n, a, isResult); err != nil || len(found) == 0 {
			return err
		}

		t := found[0]
		kind, settled, message := task.EventDeliveryDelayed, t.Delivery, n.Type+": "+a.Error
		switch {
		case a.Error == "":
			kind, settled, message = task.EventDelivered, task.Delivered, n.Type
			_, err = tx.exec(ctx, `UPDATE task_delivery_state SET last_notified_event_at = $1 WHERE task_id = $2`, n.At, t.ID)
		case a.RetryAt == 0:
			kind, settled = task.EventDeliveryFailed, task.DeliveryFailed
		case a.Uncertain:
			kind = task.EventDeliveryUncertain
		}
		if err != nil {
			return err
		}
		// The task may have been dismissed or silenced while the notice was on its way.
		if t.Delivery == task.DeliveryPending {
			if t.DeliveryError = a.Error; isResult {
				t.Delivery = settled
			}
			if t.Delivery == task.DeliveryFailed {
				// Nobody has been told, so the audit must have time to tell.
				t.CleanupAfter = max(t.CleanupAfter, tx.now.Add(tx.opts.Retention().Ended))
			}
		}
		_, err = tx.record(ctx, t, kind, message)
		return err
	})
}

func (tx *tx) updateOutbox(ctx context.Context, n Notice, a Attempt, isResult bool) error {
	if _, err := tx.exec(ctx, `DELETE FROM outbox_holds WHERE destination = $1 OR held_until < $2`, n.Destination, tx.now); err != nil {
		return err
	}
	if a.Hold && a.RetryAt != 0 {
		if _, err := tx.exec(ctx, `INSERT INTO outbox_holds (destination, held_until) VALUES ($1, $2)`, n.Destination, a.RetryAt); err != nil {
			return err
		}
	}
	var err error
	switch {
	case a.Error != "" && a.RetryAt != 0:
		_, err = tx.exec(ctx, `UPDATE task_outbox SET attempts = attempts + 1, next_attempt_at = $1 WHERE event_id = $2`, a.RetryAt, n.EventID)
	case a.Error != "" && isResult:
		_, err = tx.exec(ctx, `UPDATE task_outbox SET failed = 1 WHERE event_id = $1`, n.EventID)
	default:
		_, err = tx.exec(ctx, `DELETE FROM task_outbox WHERE event_id = $1`, n.EventID)
	}
	return err
}
