package ledger

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

const (
	// maxInbox is how many items may wait for a session before it refuses messages.
	// A task's outcome is never refused.
	maxInbox = 1000
	// keptNotes is how many items that woke nobody are kept for a session's next turn.
	keptNotes = 100
	// rememberHeard is longer than any chat service goes on redelivering.
	rememberHeard = 3 * 24 * time.Hour
)

// Urgency says whether an item starts a turn. Any turn takes in the less urgent too.
type Urgency int

// The urgencies. They are stored.
const (
	Quiet       Urgency = iota // never
	IfWaiting                  // only if the agent has said that it waits
	AtHeartbeat                // at the next heartbeat
	AtOnce
	Steering // at once, and between the steps of a task's running turn too
)

// Item is something that a session has yet to hear.
type Item struct {
	Role    task.Role
	Text    string
	Urgency Urgency
	// ForTask keeps the item for that task's turns, while it is active.
	ForTask task.ID
	// About is the task that it reports on.
	About task.ID
	// Route is where the answer goes, or nil for the transcript alone.
	Route *task.Route
	// Depth counts the wakes that have led to it since a person spoke.
	Depth int

	id  int64
	due task.Time
}

func itemColumns(i *Item) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("item_id", sqldb.Number(&i.id)),
		sqldb.Col("role", sqldb.Text(&i.Role)),
		sqldb.Col("text", sqldb.Text(&i.Text)),
		sqldb.Col("urgency", sqldb.Number(&i.Urgency)),
		sqldb.Col("due_at", sqldb.Number(&i.due)),
		sqldb.Col("for_task_id", sqldb.OptText(&i.ForTask)),
		sqldb.Col("about_task_id", sqldb.OptText(&i.About)),
		sqldb.Col("route_json", sqldb.JSON(&i.Route)),
		sqldb.Col("wake_depth", sqldb.Number(&i.Depth)),
	}
}

// Inbox returns what a session has yet to hear, oldest first.
func (r Reader) Inbox(ctx context.Context, key string) ([]Item, error) {
	return sqldb.All(ctx, r, func(i *Item) []any { return itemColumns(i).Fields() },
		`SELECT `+itemColumns(&Item{}).Names("")+` FROM session_inbox WHERE session_key = $1 ORDER BY item_id`, key)
}

// Tell stores an item for a session. It does nothing if messageID, which may be
// empty, was heard before.
func (l *Ledger) Tell(ctx context.Context, ref SessionRef, messageID string, item Item) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		isNew, err := tx.hear(ctx, messageID)
		if !isNew {
			return err
		}
		return tx.tell(ctx, ref, item)
	})
}

func (tx *Tx) tell(ctx context.Context, ref SessionRef, item Item) error {
	s, err := tx.openSession(ctx, ref)
	if err != nil {
		return err
	}
	if item.Role == task.RoleHeartbeat {
		s.BeatAt = tx.Now
		if err := tx.saveSession(ctx, &s); err != nil {
			return err
		}
	}
	if item.Urgency == AtOnce && tx.tooManyWakes(s.AgentID, item.Depth) {
		item.Urgency = Quiet
		if err := tx.trip(ctx, &s, item.Route); err != nil {
			return err
		}
	}
	return tx.postIfRoom(ctx, s.Key, item)
}

// Heard reports whether a message was taken in before.
func (r Reader) Heard(ctx context.Context, messageID string) (bool, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM heard WHERE message_id = $1`, messageID)
	return n > 0, err
}

func (tx *Tx) hear(ctx context.Context, messageID string) (isNew bool, err error) {
	if messageID == "" {
		return true, nil
	}
	if err := tx.Send(ctx, `DELETE FROM heard WHERE at < $1`, tx.Now.Add(-rememberHeard)); err != nil {
		return false, err
	}
	n, err := tx.Exec(ctx, `INSERT INTO heard (message_id, at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, messageID,
		tx.Now)
	return n > 0, err
}

func (tx *Tx) postIfRoom(ctx context.Context, key string, item Item) error {
	waiting, err := tx.Number(ctx, `SELECT COUNT(*) FROM session_inbox WHERE session_key = $1`, key)
	if err != nil {
		return err
	}
	if waiting >= maxInbox {
		return Conflict("the session %s has %d messages waiting, which is the limit; let it catch up, or send /stop",
			key, maxInbox)
	}
	return tx.post(ctx, key, item)
}

// post stores an item, and wakes whoever is to take it.
func (tx *Tx) post(ctx context.Context, key string, item Item) error {
	item.id = tx.NextID()
	cs := append(itemColumns(&item), sqldb.Col("session_key", sqldb.Text(&key)))
	if err := tx.Insert(ctx, "session_inbox", cs); err != nil {
		return err
	}
	tx.WakeOnCommit(TopicSession(key))
	switch {
	case item.ForTask == "":
		tx.WakeOnCommit(TopicInboxes)
		return tx.Send(ctx, `DELETE FROM session_inbox WHERE item_id IN (SELECT item_id FROM session_inbox
			WHERE session_key = $1 AND urgency <= $2 AND for_task_id IS NULL
			ORDER BY item_id DESC LIMIT 1 OFFSET $3)`, key, IfWaiting, keptNotes)
	case item.Urgency > Quiet:
		return tx.Resume(ctx, item.ForTask, item.due)
	}
	return nil
}

// take moves items into the transcript, as a part of the open turn.
func (tx *Tx) take(ctx context.Context, s *Session, items []Item) (taken []task.Message, err error) {
	for _, item := range items {
		if err := tx.dropItem(ctx, item); err != nil {
			return nil, err
		}
		m, err := tx.appendMessage(ctx, s, task.Message{Role: item.Role, Text: item.Text, About: item.About})
		if err != nil {
			return nil, err
		}
		taken = append(taken, m)
		if item.About != "" {
			s.Turn.About = append(s.Turn.About, item.About)
		}
	}
	return taken, nil
}

func (tx *Tx) dropItem(ctx context.Context, item Item) error {
	return tx.Send(ctx, `DELETE FROM session_inbox WHERE item_id = $1`, item.id)
}

func (tx *Tx) dropItemsAbout(ctx context.Context, key string, id task.ID) error {
	return tx.Send(ctx, `DELETE FROM session_inbox WHERE session_key = $1 AND about_task_id = $2`, key, id)
}

// wakes is the condition, in SQL, under which item i starts a turn of session s.
const wakes = `i.urgency > 0 AND i.for_task_id IS NULL AND (i.urgency >= 3 OR i.urgency = 1 AND s.yielded = 1)`

// Wakes reports whether the item starts a turn that has no task.
func (i Item) Wakes(s Session) bool {
	return i.ForTask == "" && (i.Urgency >= AtOnce || i.Urgency == IfWaiting && s.Yielded)
}

// Wake is a session that has reason to take a turn.
type Wake struct {
	Key string
	Due task.Time
}

// Wakes returns the idle sessions that have reason to take a turn.
func (r Reader) Wakes(ctx context.Context) ([]Wake, error) {
	return sqldb.All(ctx, r, func(w *Wake) []any { return []any{sqldb.Text(&w.Key), sqldb.Number(&w.Due)} },
		`SELECT i.session_key, MIN(i.due_at) FROM session_inbox i CROSS JOIN sessions s
		WHERE s.session_key = i.session_key AND s.busy = 0 AND `+wakes+` GROUP BY i.session_key`)
}

// WakeDepth returns how many wakes have led to a task since a person spoke, with the
// one that it would cause. It is zero for a task that no agent is behind.
func (r Reader) WakeDepth(ctx context.Context, id task.ID) (int, error) {
	w, err := r.DeliveryRoute(ctx, id)
	return w.Depth, err
}
