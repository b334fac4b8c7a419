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

// Via says how a task that a session asked for reports. It is stored.
type Via string

// The ways. A task that no session asked for has none, and reports to its destination.
const (
	// ViaDirect sends to the destination or, with none, shows in the session's
	// transcript. The agent hears of it at its next turn.
	ViaDirect Via = "direct"
	// ViaGroup wakes the session, and sends if the agent does not answer in time.
	ViaGroup Via = "group"
	// ViaSession wakes the session. It sends only the end, and only if no agent
	// speaks for that.
	ViaSession Via = "session"
	// viaNobody is for a task whose requester has called it off.
	viaNobody Via = "nobody"
)

// Way is how a task's news travels.
type Way struct {
	// Destination names the receiver of the task's notices, if it has one.
	Destination string
	Via         Via
	// Depth counts the wakes since a person spoke, with the one that the task will cause.
	Depth int

	statusSentAt task.Time
}

func wayColumns(w *Way) columns {
	return columns{
		{"destination", optText(&w.Destination)},
		{"via", optText(&w.Via)},
		{"wake_depth", optNumber(&w.Depth)},
		{"status_sent_at", optNumber(&w.statusSentAt)},
	}
}

func (r reader) way(ctx context.Context, t task.Task) (Way, error) {
	w, _, err := first(ctx, r.statements, func(w *Way) []any { return wayColumns(w).fields() },
		`SELECT destination, via, wake_depth, status_sent_at FROM task_delivery_state WHERE task_id = $1`, t.ID)
	return w, err
}

// Route returns where an agent's words about a task go, or nil.
func (w Way) Route(t task.Task) *task.Route {
	if t.Origin == nil || t.Origin.Channel == task.ChannelWebhook {
		return nil
	}
	return &task.Route{Origin: *t.Origin, Group: w.Via == ViaGroup}
}

// listener returns the session that asked for a task, if that is open, and an item
// that is addressed to whoever listens there.
func (tx *tx) listener(ctx context.Context, t task.Task, w Way) (s Session, item Item, open bool, err error) {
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

// reportEnd tells the session that asked for a task of its end. It returns the task
// with the delivery status that follows; one that is pending is then sent directly.
func (tx *tx) reportEnd(ctx context.Context, t task.Task) (task.Task, error) {
	if t.RequesterSessionKey == "" {
		return t, nil
	}
	w, err := tx.way(ctx, t)
	if err != nil || w.Via == "" {
		return t, err
	}
	if w.Via == viaNobody {
		t.Delivery = task.DeliveryNotApplicable
		return t, tx.dropNotices(ctx, t.ID)
	}
	s, item, open, err := tx.listener(ctx, t, w)
	wanted := t.Notify != task.Silent || t.IsToolCall()
	switch {
	case err != nil, !wanted && item.ForTask == "":
		return t, err
	case !open:
		return withoutSession(t, w), nil
	case item.ForTask == "" && tx.tooManyWakes(s.AgentID, w.Depth):
		t.Note = describe.Join(t.Note, describe.NotWoken(w.Depth-1))
		if w.Destination == "" {
			t.Delivery = task.DeliverySessionQueued
		} else {
			t = withoutSession(t, w)
		}
		err = tx.trip(ctx, &s, item.Route)
	case wanted && w.Via == ViaDirect && w.Destination == "":
		item.Urgency, t.Delivery = IfWaiting, task.Delivered
		err = tx.show(ctx, &s, t)
	case !wanted, w.Via == ViaDirect:
		item.Urgency = IfWaiting
	default:
		item.Urgency, t.Delivery = AtOnce, task.DeliverySessionQueued
		err = tx.holdNotice(ctx, t, w, item.ForTask != "")
	}
	if err != nil {
		return t, err
	}
	others, err := tx.number(ctx,
		`SELECT COUNT(*) FROM (SELECT 1 FROM task_runs t WHERE `+askedBy+` AND `+isActive+` AND t.task_id <> $2
			LIMIT 1) other`, s.Key, t.ID)
	if err != nil {
		return t, err
	}
	if others > 0 {
		item.due = tx.now.Add(gathering)
	}
	return t, tx.post(ctx, s.Key, item)
}

// show puts a task's outcome before whoever reads a session's transcript.
func (tx *tx) show(ctx context.Context, s *Session, t task.Task) error {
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

// withoutSession returns a task as it is delivered when no agent will speak for it.
func withoutSession(t task.Task, w Way) task.Task {
	switch {
	case t.Kind == task.KindExec:
		t.Delivery = task.DeliveryNotApplicable
	case w.Destination != "":
		t.Delivery = task.DeliveryPending
	default:
		t.Delivery = task.DeliveryParentMissing
		t.DeliveryError = "the session that asked for it is closed, and it has no other destination"
	}
	return t
}

// reportUnheard is for an outcome that was queued for a session which then closed.
func (tx *tx) reportUnheard(ctx context.Context, id task.ID) error {
	t, err := tx.Task(ctx, id)
	if errors.Is(err, ErrNotFound) || err == nil && t.Delivery != task.DeliverySessionQueued {
		return nil
	}
	if err != nil {
		return err
	}
	w, err := tx.way(ctx, t)
	if err != nil {
		return err
	}
	if err := tx.dropNotices(ctx, id); err != nil {
		return err
	}
	t = withoutSession(t, w)
	if t, err = tx.record(ctx, t, task.EventDeliveryReopened, "its parent ended before it heard of it"); err != nil ||
		t.Delivery != task.DeliveryPending {
		return err
	}
	return tx.addNotice(ctx, resultNotice(t, w))
}

// reportChange tells a session how its task stands, if the task has no other place
// to say so. Only a new status is worth a turn.
func (tx *tx) reportChange(ctx context.Context, t task.Task, w Way, newStatus bool) error {
	s, item, open, err := tx.listener(ctx, t, w)
	if err != nil || !open {
		return err
	}
	if newStatus && item.ForTask == "" && !tx.tooManyWakes(s.AgentID, w.Depth) {
		item.Urgency, item.due = AtOnce, tx.now.Add(gathering)
	}
	return tx.post(ctx, s.Key, item)
}

// reportUndelivered wakes the session for a result that its destination refused. The
// answer has no route: any other chat could be a wider audience.
func (tx *tx) reportUndelivered(ctx context.Context, t task.Task) error {
	w, err := tx.way(ctx, t)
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
func (tx *tx) trip(ctx context.Context, s *Session, route *task.Route) error {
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
		if err := tx.say(ctx, Content{To: route.Origin, Text: words, Plain: true}, nil); err != nil {
			return err
		}
	}
	return tx.saveSession(ctx, s)
}

// tooManyWakes reports whether a wake at this depth is one more than an agent may cause itself.
func (tx *tx) tooManyWakes(agentID string, depth int) bool { return depth > tx.opts.MaxWakes(agentID) }
