package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

const (
	// maxInbox is how many items may wait for a session before it refuses messages.
	// A task's outcome is never refused.
	maxInbox = 1000
	// maxQuietItems is how many items that woke nobody are kept for a session's next turn.
	maxQuietItems = 100
)

// Urgency says whether an item starts a turn. Any turn takes in the less urgent too.
type Urgency int

// The urgencies. They are stored.
const (
	Quiet       Urgency = iota // never
	IfWaiting                  // only if the agent has said that it waits
	AtHeartbeat                // at the next heartbeat
	AtOnce                     // as soon as the session is idle
	Steering                   // at once, and between the steps of a task's running turn too
)

// Item is a message or an event that waits in an inbox.
type Item struct {
	Role    task.Role
	Text    string
	Images  []string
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
		sqldb.Col("images_json", sqldb.JSONList(&i.Images)),
		sqldb.Col("urgency", sqldb.Number(&i.Urgency)),
		sqldb.Col("due_at", sqldb.Number(&i.due)),
		sqldb.Col("for_task_id", sqldb.OptText(&i.ForTask)),
		sqldb.Col("about_task_id", sqldb.OptText(&i.About)),
		sqldb.Col("route_json", sqldb.JSON(&i.Route)),
		sqldb.Col("wake_depth", sqldb.Number(&i.Depth)),
	}
}

// Inbox returns the items that wait for a session, oldest first.
func Inbox(ctx context.Context, r ledger.Reader, key string) ([]Item, error) {
	return sqldb.Select(ctx, r, itemColumns, `FROM session_inbox WHERE session_key = $1 ORDER BY item_id`, key)
}

// Send puts an item in a session's inbox. It does nothing if messageID, which may be empty, has been
// received before.
func Send(
	ctx context.Context, l *ledger.Ledger, limit WakeLimit, to ledger.SessionRef, messageID string, item Item,
) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		isNew, err := recordReceived(ctx, tx, messageID)
		if isNew {
			_, err = SendInTx(ctx, tx, limit, to, item)
		}
		return err
	})
}

// SendInTx is Send as a part of a larger change. If the item is past the wake limit, it returns a
// note that says so, for the task that sent it.
func SendInTx(
	ctx context.Context, tx *ledger.Tx, limit WakeLimit, to ledger.SessionRef, item Item,
) (note string, err error) {
	s, err := open(ctx, tx, to)
	if err != nil {
		return "", err
	}
	if item.Role == task.RoleHeartbeat {
		s.BeatAt = tx.Now
		if err := save(ctx, tx, &s); err != nil {
			return "", err
		}
	}
	if limit.Exceeded(s.AgentID, item.Depth) {
		note = notWokenNote(item.Depth)
		if item.Urgency == AtOnce {
			item.Urgency = Quiet
			if err := limit.announce(ctx, tx, &s, item.Route); err != nil {
				return "", err
			}
		}
	}
	return note, addIfRoom(ctx, tx, s.Key, item)
}

func addIfRoom(ctx context.Context, tx *ledger.Tx, key string, item Item) error {
	waiting, err := tx.Number(ctx, `SELECT COUNT(*) FROM session_inbox WHERE session_key = $1`, key)
	if err != nil {
		return err
	}
	if waiting >= maxInbox {
		return ledger.Conflict(
			"the session %s has %d messages waiting, which is the limit; let it catch up, or send /stop",
			key, maxInbox)
	}
	return addToInbox(ctx, tx, key, item)
}

// addToInbox stores an item. It wakes the loop of chat turns, or the paused task that the item is for.
func addToInbox(ctx context.Context, tx *ledger.Tx, key string, item Item) error {
	item.id = tx.NextID()
	cs := append(itemColumns(&item), sqldb.Col("session_key", sqldb.Text(&key)))
	if err := tx.Insert(ctx, "session_inbox", cs); err != nil {
		return err
	}
	tx.WakeOnCommit(Topic(key))
	switch {
	case item.ForTask == "":
		tx.WakeOnCommit(TopicInboxes)
		return tx.Send(ctx, `DELETE FROM session_inbox WHERE item_id IN (SELECT item_id FROM session_inbox
			WHERE session_key = $1 AND urgency <= $2 AND for_task_id IS NULL
			ORDER BY item_id DESC LIMIT 1 OFFSET $3)`, key, IfWaiting, maxQuietItems)
	case item.Urgency > Quiet:
		return tx.Resume(ctx, item.ForTask, item.due)
	}
	return nil
}

// moveToTranscript moves items into the transcript, as a part of the open turn.
func moveToTranscript(ctx context.Context, tx *ledger.Tx, s *Session, items []Item) (taken []task.Message, err error) {
	for _, item := range items {
		if err := dropItem(ctx, tx, item); err != nil {
			return nil, err
		}
		m, err := appendMessage(ctx, tx, s, task.Message{
			Role: item.Role, Text: item.Text, Images: item.Images, About: item.About,
		})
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

func dropItem(ctx context.Context, tx *ledger.Tx, item Item) error {
	return tx.Send(ctx, `DELETE FROM session_inbox WHERE item_id = $1`, item.id)
}

func dropItemsAbout(ctx context.Context, tx *ledger.Tx, key string, id task.ID) error {
	return tx.Send(ctx, `DELETE FROM session_inbox WHERE session_key = $1 AND about_task_id = $2`, key, id)
}

// startsTurnSQL is the condition, in SQL, under which item i starts a turn of session s.
const startsTurnSQL = `i.urgency > 0 AND i.for_task_id IS NULL AND (i.urgency >= 3 OR i.urgency = 1 AND s.yielded = 1)`

// Wakes reports whether the item starts a chat turn. It must agree with startsTurnSQL.
func (i Item) Wakes(s Session) bool {
	return i.ForTask == "" && (i.Urgency >= AtOnce || i.Urgency == IfWaiting && s.Yielded)
}

// Wake is a session that has reason to take a turn.
type Wake struct {
	Key string
	Due task.Time
}

// Wakes returns the idle sessions that have reason to take a turn.
func Wakes(ctx context.Context, r ledger.Reader) ([]Wake, error) {
	return sqldb.All(ctx, r, func(w *Wake) []any { return []any{sqldb.Text(&w.Key), sqldb.Number(&w.Due)} },
		`SELECT i.session_key, MIN(i.due_at) FROM session_inbox i CROSS JOIN sessions s
		WHERE s.session_key = i.session_key AND s.busy = 0 AND `+startsTurnSQL+` GROUP BY i.session_key`)
}
