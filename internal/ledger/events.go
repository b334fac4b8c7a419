package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// repeatingEvents are the kinds that a task can have without end. It keeps the last keptRepeats of each.
var repeatingEvents = []task.EventKind{
	task.EventProgress, task.EventStalled, task.EventPaused, task.EventResumed, task.EventLateResult,
	task.EventDelivered, task.EventDeliveryDelayed, task.EventDeliveryUncertain, task.EventDeliveryFailed,
}

const keptRepeats = 100

func eventColumns(e *task.Event) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("event_id", sqldb.Number(&e.ID)),
		sqldb.Col("task_id", sqldb.Text(&e.TaskID)),
		sqldb.Col("at", sqldb.Number(&e.At)),
		sqldb.Col("kind", sqldb.Text(&e.Kind)),
		sqldb.Col("status", sqldb.Text(&e.Status)),
		sqldb.Col("attempt", sqldb.OptNumber(&e.Attempt)),
		sqldb.Col("message", sqldb.OptText(&e.Message)),
	}
}

// AddEvent adds to a task's history, and neither saves the task nor sends a notice.
func (tx *Tx) AddEvent(ctx context.Context, t task.Task, kind task.EventKind, message string) (task.Event, error) {
	e := task.Event{
		ID: tx.NextID(), TaskID: t.ID, At: max(tx.Now, t.LastEventAt),
		Kind: kind, Status: t.Status, Attempt: t.Attempt, Message: message,
	}
	switch kind {
	case task.EventEnded:
		tx.WakeOnCommit(TopicEnd(t.ID))
		e.At = t.EndedAt // The gateway may have been down at the time.
	case task.EventImported:
		e.At = tx.Now
	}
	cs := eventColumns(&e)
	if err := tx.Insert(ctx, "task_events", cs); err != nil {
		return e, err
	}
	tx.WakeOnCommit(TopicEvents, TopicTask(t.ID))

	if !slices.Contains(repeatingEvents, kind) {
		return e, nil
	}
	return e, tx.Send(ctx, `DELETE FROM task_events WHERE event_id = (
		SELECT event_id FROM task_events WHERE task_id = $1 AND kind = $2 ORDER BY event_id DESC LIMIT 1 OFFSET $3)`,
		t.ID, kind, keptRepeats)
}

// Events returns up to limit events whose ids are above after, oldest first:
// those of one task, or of all if id is empty.
func (r Reader) Events(ctx context.Context, id task.ID, after int64, limit int) ([]task.Event, error) {
	var where sqldb.Where
	where.Add(`event_id > %s`, after)
	if id != "" {
		where.Add(`task_id = %s`, id)
	}
	rest := `FROM task_events ` + where.String() + ` ORDER BY event_id LIMIT ` + where.Bind(max(limit, 0))
	return sqldb.Select(ctx, r, eventColumns, rest, where.Args...)
}

// LastEventID returns the id of the newest event that was committed.
func (r Reader) LastEventID(ctx context.Context) (int64, error) {
	return r.Number(ctx, `SELECT last_event_id FROM event_counter`)
}
