package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// keptRepeats is how many events a task keeps of each kind that can repeat
// without end.
const keptRepeats = 100

func eventColumns(e *task.Event) columns {
	return columns{
		{"event_id", number(&e.ID)},
		{"task_id", text(&e.TaskID)},
		{"at", number(&e.At)},
		{"kind", text(&e.Kind)},
		{"status", text(&e.Status)},
		{"attempt", optNumber(&e.Attempt)},
		{"message", optText(&e.Message)},
	}
}

func (tx *tx) addEvent(ctx context.Context, t task.Task, kind task.EventKind, message string) (task.Event, error) {
	e := task.Event{
		ID: tx.nextID(), TaskID: t.ID, At: max(tx.now, t.LastEventAt),
		Kind: kind, Status: t.Status, Attempt: t.Attempt, Message: message,
	}
	switch kind {
	case task.EventEnded:
		tx.changed = append(tx.changed, TopicEnd(t.ID))
		e.At = t.EndedAt // The gateway may have been down at the time.
	case task.EventImported:
		e.At = tx.now
	}
	cs := eventColumns(&e)
	if err := tx.send(ctx, cs.insertInto("task_events"), cs.fields()...); err != nil {
		return e, err
	}
	tx.changed = append(tx.changed, TopicEvents, TopicTask(t.ID))

	switch kind {
	case task.EventProgress, task.EventStalled, task.EventPaused, task.EventResumed, task.EventLateResult,
		task.EventDelivered,
		task.EventDeliveryDelayed, task.EventDeliveryUncertain, task.EventDeliveryFailed:
		err := tx.send(ctx, `DELETE FROM task_events WHERE event_id = (SELECT event_id FROM task_events
			WHERE task_id = $1 AND kind = $2 ORDER BY event_id DESC LIMIT 1 OFFSET $3)`, t.ID, kind, keptRepeats)
		return e, err
	}
	return e, nil
}

// Events returns up to limit events whose ids are above after, oldest first:
// those of one task, or of all if id is empty.
func (r reader) Events(ctx context.Context, id task.ID, after int64, limit int) ([]task.Event, error) {
	var where conditions
	where.add(`event_id > %s`, after)
	if id != "" {
		where.add(`task_id = %s`, id)
	}
	return collect(ctx, r.statements, func(e *task.Event) []any { return eventColumns(e).fields() },
		`SELECT `+eventColumns(&task.Event{}).names("")+` FROM task_events `+where.String()+
			` ORDER BY event_id LIMIT `+where.bind(max(limit, 0)), where.args...)
}

// LastEventID returns the id of the newest event that was committed.
func (r reader) LastEventID(ctx context.Context) (int64, error) {
	return r.number(ctx, `SELECT last_event_id FROM event_counter`)
}
