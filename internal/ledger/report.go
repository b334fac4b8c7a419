package ledger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

const (
	// gathering is how long an outcome waits for those of the session's other tasks,
	// so that outcomes which come together cause one turn.
	gathering = 250 * time.Millisecond
	// groupPatience is how long an agent has to tell a chat of an outcome.
	groupPatience = 2 * time.Minute
	// mediaPatience is how long finished files wait for a turn that never comes to them.
	mediaPatience = 10 * time.Minute
)

// listener returns the session that asked for a task, if that is open, and an item
// that is addressed to whoever listens there.
func (tx *Tx) listener(ctx context.Context, t task.Task, w DeliveryRoute) (s Session, item Item, open bool, err error) {
	s, found, err := tx.FindSession(ctx, t.RequesterSessionKey)
	if !found || s.ClosedAt != 0 {
		return s, item, false, err
	}
	item = Item{Role: task.RoleTask, Text: describe.ForAgent(t), About: t.ID, Route: w.Route(t), Depth: w.Depth}
	if t.ParentTaskID != "" {
		parent, err := tx.Task(ctx, t.ParentTaskID)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return s, item, false, err
		}
		if parent.Status.Active() && parent.Runner == task.RunnerAgent && parent.ChildSessionKey == s.Key {
			item.ForTask = parent.ID
		}
	}
	// In a task's own session nobody else would ever listen.
	return s, item, item.ForTask != "" || s.Kind == task.SessionChat, tx.dropItemsAbout(ctx, s.Key, t.ID)
}

// ReportToSession tells the session that asked for a task of its end. It sets
// the delivery status that follows; one that is pending is then sent directly.
func ReportToSession(ctx context.Context, tx *Tx, t *TxTask) error {
	if t.RequesterSessionKey == "" {
		return nil
	}
	w, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil || w.Via == "" {
		return err
	}
	if w.Via == ViaNobody {
		t.Delivery = task.DeliveryNotApplicable
		return tx.DropNotices(ctx, t.ID)
	}
	s, item, open, err := tx.listener(ctx, t.Task, w)
	wanted := t.Notify != task.Silent || t.IsToolCall()
	switch {
	case err != nil, !wanted && item.ForTask == "":
		return err
	case !open:
		withoutSession(t, w)
		return nil
	case item.ForTask == "" && tx.tooManyWakes(s.AgentID, w.Depth):
		t.Note = describe.Join(t.Note, describe.NotWoken(w.Depth-1))
		if w.Destination == "" {
			t.Delivery = task.DeliverySessionQueued
		} else {
			withoutSession(t, w)
		}
		err = tx.trip(ctx, &s, item.Route)
	case wanted && w.Via == ViaDirect && w.Destination == "":
		item.Urgency, t.Delivery = IfWaiting, task.Delivered
		err = tx.show(ctx, &s, t.Task)
	case !wanted, w.Via == ViaDirect:
		item.Urgency = IfWaiting
	default:
		item.Urgency, t.Delivery = AtOnce, task.DeliverySessionQueued
		err = tx.holdNotice(ctx, t.Task, w, item.ForTask != "")
	}
	if err != nil {
		return err
	}
	others, err := tx.Number(ctx,
		`SELECT COUNT(*) FROM (SELECT 1 FROM task_runs t WHERE `+askedBy+` AND `+IsActiveSQL+` AND t.task_id <> $2
			LIMIT 1) other`, s.Key, t.ID)
	if err != nil {
		return err
	}
	if others > 0 {
		item.due = tx.Now.Add(gathering)
	}
	return tx.post(ctx, s.Key, item)
}

// show puts a task's outcome before whoever reads a session's transcript.
func (tx *Tx) show(ctx context.Context, s *Session, t task.Task) error {
	m := task.Message{Role: task.RoleNotice, Text: describe.Notice(t), Failed: t.Status.Failure()}
	if t.Status == task.Succeeded {
		m.Text = describe.Headline(t) + "\n" + t.Result()
	}
	if t.Note != "" {
		m.Text += "\nNote: " + t.Note
	}
	if _, err := tx.appendMessage(ctx, s, m); err != nil {
		return err
	}
	return tx.saveSession(ctx, s)
}

// withoutSession sets how a task is delivered when no agent will speak for it.
func withoutSession(t *TxTask, w DeliveryRoute) {
	switch {
	case t.Kind == task.KindExec:
		t.Delivery = task.DeliveryNotApplicable
	case w.Destination != "":
		t.Delivery = task.DeliveryPending
	default:
		t.Delivery = task.DeliveryParentMissing
		t.DeliveryError = "the session that asked for it is closed, and it has no other destination"
	}
}

// reportUnheard is for an outcome that was queued for a session which then closed.
func (tx *Tx) reportUnheard(ctx context.Context, id task.ID) error {
	t, err := tx.Load(ctx, id)
	if errors.Is(err, ErrNotFound) || err == nil && t.Delivery != task.DeliverySessionQueued {
		return nil
	}
	if err != nil {
		return err
	}
	w, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil {
		return err
	}
	if err := tx.DropNotices(ctx, id); err != nil {
		return err
	}
	withoutSession(t, w)
	if err = tx.Record(ctx, t, task.EventDeliveryReopened, "its parent ended before it heard of it"); err != nil ||
		t.Delivery != task.DeliveryPending {
		return err
	}
	return tx.EnqueueNotice(ctx, ResultNotice(t.Task, w.Destination))
}

// reportChange tells a session how its task stands, if the task has no other place
// to say so. Only a new status is worth a turn.
func (tx *Tx) reportChange(ctx context.Context, t task.Task, w DeliveryRoute, newStatus bool) error {
	s, item, open, err := tx.listener(ctx, t, w)
	if err != nil || !open {
		return err
	}
	if newStatus && item.ForTask == "" && !tx.tooManyWakes(s.AgentID, w.Depth) {
		item.Urgency, item.due = AtOnce, tx.Now.Add(gathering)
	}
	return tx.post(ctx, s.Key, item)
}

// reportUndelivered wakes the session for a result that its destination refused. The
// answer has no route: any other chat could be a wider audience.
func (tx *Tx) reportUndelivered(ctx context.Context, t task.Task) error {
	w, err := tx.DeliveryRoute(ctx, t.ID)
	if err != nil || w.Via != ViaDirect {
		return err
	}
	s, item, open, err := tx.listener(ctx, t, w)
	if err != nil || !open {
		return err
	}
	item.Route = nil
	if !tx.tooManyWakes(s.AgentID, w.Depth) {
		item.Urgency = AtOnce
	}
	return tx.post(ctx, s.Key, item)
}

// trip tells a session's owner, once, that the breaker has stopped its wakes.
func (tx *Tx) trip(ctx context.Context, s *Session, route *task.Route) error {
	if s.Tripped {
		return nil
	}
	s.Tripped = true
	words := describe.BreakerTripped(tx.opts.MaxWakes(s.AgentID))
	if _, err := tx.appendMessage(ctx, s, task.Message{Role: task.RoleNotice, Text: words}); err != nil {
		return err
	}
	route = cmp.Or(route, s.LastRoute)
	if route != nil {
		if err := tx.EnqueueMessage(ctx, Content{To: route.Origin, Text: words, Plain: true}, nil); err != nil {
			return err
		}
	}
	return tx.saveSession(ctx, s)
}

// tooManyWakes reports whether a wake at this depth is one more than an agent may cause itself.
func (tx *Tx) tooManyWakes(agentID string, depth int) bool { return depth > tx.opts.MaxWakes(agentID) }
