package session

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// batchTime is how long an outcome waits for those of the session's other tasks, so that outcomes
// which come together cause one turn.
const batchTime = 250 * time.Millisecond

// Reporter has the hooks that tell a session about the tasks that it asked for.
type Reporter struct{ Limit WakeLimit }

// draftReport is a report on a task that has yet to be put in an inbox.
type draftReport struct {
	session Session
	reader  reader
	item    Item
}

// startReport finds who would read of a task, and drafts the item for them. It drops the task's
// older items from the inbox, since the new one makes them stale.
func startReport(ctx context.Context, tx *ledger.Tx, t task.Task, route ledger.DeliveryRoute) (draftReport, error) {
	s, found, err := Find(ctx, tx.Reader, t.RequesterSessionKey)
	if !found || s.ClosedAt != 0 {
		return draftReport{}, err
	}
	d := draftReport{session: s, item: itemAbout(t, route)}
	d.item.Route = route.Route(t)
	if s.Kind == task.SessionChat {
		d.reader = chatAgent
	}
	if t.CreatedAt <= s.FreshAt {
		d.reader = people
	}
	if t.ParentTaskID != "" {
		parent, _, err := tx.FindTask(ctx, t.ParentTaskID)
		if err != nil {
			return d, err
		}
		if parent.Status.Active() && parent.IsBuiltinAgent() && parent.ChildSessionKey == s.Key {
			d.reader, d.item.ForTask = parentTask, parent.ID
		}
	}
	return d, dropItemsAbout(ctx, tx, s.Key, t.ID)
}

func itemAbout(t task.Task, route ledger.DeliveryRoute) Item {
	return Item{Role: task.RoleTask, Text: describe.ForAgent(t), About: t.ID, Depth: route.Depth}
}

// ReportEnd tells the session that asked for a task of its end, as decideEndReport chooses.
func (r Reporter) ReportEnd(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.RequesterSessionKey == "" {
		return nil
	}
	route, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil || route.Via == "" {
		return err
	}
	if route.Via == ledger.ViaNobody {
		t.Delivery = task.DeliveryNotApplicable
		return tx.DropNotices(ctx, t.ID)
	}
	d, err := startReport(ctx, tx, t.Task, route)
	if err != nil {
		return err
	}
	report := decideEndReport(t.Task, route, d.reader, r.Limit.Exceeded(d.session.AgentID, route.Depth))

	if report.Delivery != "" {
		setDelivery(t, report.Delivery)
	}
	switch {
	case !report.ToInbox && report.ToTranscript:
		return showOutcome(ctx, tx, &d.session, t.Task)
	case !report.ToInbox:
		return nil
	case report.AnnounceLimit:
		t.Note = describe.Join(t.Note, notWokenNote(route.Depth))
		err = r.Limit.announce(ctx, tx, &d.session, d.item.Route)
	case report.ToTranscript:
		err = showOutcome(ctx, tx, &d.session, t.Task)
	case report.HoldNotice > 0:
		notice := ledger.ResultNotice(t.Task, route.Destination)
		notice.Due = tx.Now.Add(report.HoldNotice)
		err = tx.EnqueueNotice(ctx, notice)
	}
	if err != nil {
		return err
	}
	others, err := tx.Number(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM task_runs t
		WHERE `+askedBySQL+` AND `+ledger.IsActiveSQL+` AND t.task_id <> $2 LIMIT 1) other`, d.session.Key, t.ID)
	if err != nil {
		return err
	}
	if others > 0 {
		d.item.due = tx.Now.Add(batchTime)
	}
	d.item.Urgency = report.Urgency
	return addToInbox(ctx, tx, d.session.Key, d.item)
}

func setDelivery(t *ledger.TxTask, status task.DeliveryStatus) {
	t.Delivery = status
	if status == task.DeliveryParentMissing {
		t.DeliveryError = "the session that asked for it is closed, and it has no other destination"
	}
}

// showOutcome adds a task's outcome to a transcript, for the people who read it.
func showOutcome(ctx context.Context, tx *ledger.Tx, s *Session, t task.Task) error {
	m := task.Message{Text: describe.Notice(t), About: t.ID, Failed: t.Status.Failure()}
	if t.Status == task.Succeeded && t.HasAgent() {
		m.Notice = task.NoticeResult
	}
	if t.Status == task.Succeeded {
		m.Text = describe.Headline(t) + "\n" + t.Result()
		if describe.Work(t) != "" {
			m.Text += "\n[" + describe.Work(t) + "]"
		}
	}
	if t.Note != "" {
		m.Text += "\nNote: " + t.Note
	}
	return appendNotice(ctx, tx, s, m)
}

// ReportChange tells a session how its active task stands. Only a new status is worth a turn.
func (r Reporter) ReportChange(
	ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, route ledger.DeliveryRoute, newStatus bool,
) error {
	d, err := startReport(ctx, tx, t.Task, route)
	if err != nil || d.reader == nobody {
		return err
	}
	if newStatus && d.reader == chatAgent {
		d.item.Urgency = r.Limit.urgency(d.session, d.item)
	}
	if d.item.Urgency == AtOnce {
		d.item.due = tx.Now.Add(batchTime)
	}
	return addToInbox(ctx, tx, d.session.Key, d.item)
}

// ReportUndelivered wakes the session for a result that its destination refused.
func (r Reporter) ReportUndelivered(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	route, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil || route.Via != ledger.ViaDirect {
		return err
	}
	d, err := startReport(ctx, tx, t.Task, route)
	if err != nil || d.reader == nobody {
		return err
	}
	// The answer stays in the transcript, since any other chat could be a wider audience.
	d.item.Route, d.item.Urgency = nil, r.Limit.urgency(d.session, d.item)
	return addToInbox(ctx, tx, d.session.Key, d.item)
}

// ReportRun tells the chat session that a job was added in of a run. It wakes the agent only if
// the run has no destination.
func ReportRun(
	ctx context.Context, tx *ledger.Tx, limit WakeLimit, t *ledger.TxTask, key string, route ledger.DeliveryRoute,
) error {
	s, found, err := Find(ctx, tx.Reader, key)
	if !found || s.Kind != task.SessionChat || s.Key == t.ChildSessionKey {
		return err
	}
	item := itemAbout(t.Task, route)
	if route.Destination == "" {
		item.Urgency, t.Delivery = limit.urgency(s, item), task.DeliverySessionQueued
		if err := tx.Save(ctx, t); err != nil {
			return err
		}
	}
	return addToInbox(ctx, tx, key, item)
}

// deliverWithoutSession sends an outcome that was queued for a session, which closed before it read it.
func deliverWithoutSession(ctx context.Context, tx *ledger.Tx, id task.ID) error {
	t, err := tx.Load(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && t.Delivery != task.DeliverySessionQueued {
		return nil
	}
	if err != nil {
		return err
	}
	route, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil {
		return err
	}
	if err := tx.DropNotices(ctx, id); err != nil {
		return err
	}
	setDelivery(t, deliveryWithoutAgent(t.Task, route))
	err = tx.Record(ctx, t, task.EventDeliveryReopened, "its parent ended before it heard of it")
	if err != nil || t.Delivery != task.DeliveryPending {
		return err
	}
	return tx.EnqueueNotice(ctx, ledger.ResultNotice(t.Task, route.Destination))
}
