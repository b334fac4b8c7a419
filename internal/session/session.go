// Package session stores the conversations of agents: each session's transcript, its inbox and its
// open turn, with the rules for who is woken when a task ends.
//
// An item waits in a session's inbox until a turn moves it to the transcript. A turn either works
// on a task, or is a chat turn, which has none. A session has one turn at a time.
//
// Package agent runs the turns. Below this package, wake starts chat turns and heartbeats, and
// inbound takes people's messages and slash commands.
package session

import (
	"context"
	"sync"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// TopicInboxes is woken when some session may have reason to take a turn.
const TopicInboxes ledger.Topic = "inboxes"

// Topic covers one session's record, transcript and inbox.
func Topic(key string) ledger.Topic { return ledger.Topic("session " + key) }

// Session is a session's record, with what only errand's own loops need.
type Session struct {
	task.Session
	// Turn is the built-in agent's turn that is open, if one is.
	Turn *Turn
	// Yielded is set while the agent has said that it waits for its tasks.
	Yielded bool
	// LimitAnnounced is set from when the wake limit is reached until a person speaks.
	LimitAnnounced bool
	// BeatAt is when it last had a heartbeat.
	BeatAt task.Time
}

func changingSessionColumns(s *Session) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("updated_at", sqldb.Number(&s.UpdatedAt)),
		sqldb.Col("last_route_json", sqldb.JSON(&s.LastRoute)),
		sqldb.Col("last_seq", sqldb.Number(&s.LastSeq)),
		sqldb.Col("busy", sqldb.Bool(&s.Busy)),
		sqldb.Col("task_id", sqldb.OptText(&s.TaskID)),
		sqldb.Col("turn_json", sqldb.JSON(&s.Turn)),
		sqldb.Col("closed_at", sqldb.OptNumber(&s.ClosedAt)),
		sqldb.Col("tombstoned_at", sqldb.OptNumber(&s.TombstonedAt)),
		sqldb.Col("bound_to", sqldb.OptText(&s.BoundTo)),
		sqldb.Col("bound_project", sqldb.OptText(&s.BoundProject)),
		sqldb.Col("model", sqldb.OptText(&s.Model)),
		sqldb.Col("fresh_at", sqldb.OptNumber(&s.FreshAt)),
		sqldb.Col("yielded", sqldb.Bool(&s.Yielded)),
		sqldb.Col("tripped", sqldb.Bool(&s.LimitAnnounced)),
		sqldb.Col("beat_at", sqldb.OptNumber(&s.BeatAt)),
	}
}

func sessionColumns(s *Session) sqldb.Columns {
	return append(sqldb.Columns{
		sqldb.Col("session_key", sqldb.Text(&s.Key)),
		sqldb.Col("agent_id", sqldb.Text(&s.AgentID)),
		sqldb.Col("kind", sqldb.Text(&s.Kind)),
		sqldb.Col("created_at", sqldb.Number(&s.CreatedAt)),
	}, changingSessionColumns(s)...)
}

func sessionFields(s *Session) []any { return sessionColumns(s).Fields() }

var selectSessions = sync.OnceValue(func() string {
	return `SELECT ` + sessionColumns(&Session{}).Names("s.") + ` FROM sessions s `
})

func selectWhere(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]Session, error) {
	return sqldb.All(ctx, r, sessionFields, selectSessions()+rest, args...)
}

// Find returns the session with this key, if there is one.
func Find(ctx context.Context, r ledger.Reader, key string) (Session, bool, error) {
	return sqldb.First(ctx, r, sessionFields, selectSessions()+`WHERE s.session_key = $1`, key)
}

// Get is Find for a session that must exist.
func Get(ctx context.Context, r ledger.Reader, key string) (Session, error) {
	s, found, err := Find(ctx, r, key)
	if !found && err == nil {
		err = ledger.NotFound("no session matches %q", key)
	}
	return s, err
}

// Page returns a page of sessions, the most recently used first.
func Page(ctx context.Context, r ledger.Reader, after ledger.Cursor, limit int) ([]Session, ledger.Cursor, error) {
	return pageWhere(ctx, r, &sqldb.Where{}, after, limit)
}

func pageWhere(
	ctx context.Context, r ledger.Reader, where *sqldb.Where, after ledger.Cursor, limit int,
) ([]Session, ledger.Cursor, error) {
	if after != (ledger.Cursor{}) {
		where.Add(`(s.updated_at, s.session_key) < (%s, %s)`, after.CreatedAt, after.ID)
	}
	page, err := selectWhere(ctx, r,
		where.String()+` ORDER BY s.updated_at DESC, s.session_key DESC LIMIT `+where.Bind(max(limit, 0)),
		where.Args...)
	if len(page) == 0 || len(page) < limit {
		return page, ledger.Cursor{}, err
	}
	last := page[len(page)-1]
	return page, ledger.Cursor{CreatedAt: last.UpdatedAt, ID: last.Key}, nil
}

// open returns a session that can take another turn. It creates or reopens the session if need be.
func open(ctx context.Context, tx *ledger.Tx, ref ledger.SessionRef) (Session, error) {
	s, found, err := Find(ctx, tx.Reader, ref.Key)
	if err != nil {
		return s, err
	}
	if !found {
		s.Session = task.Session{
			Key:       ref.Key,
			AgentID:   ref.AgentID,
			Kind:      ref.Kind,
			CreatedAt: tx.Now,
			UpdatedAt: tx.Now,
			LastRoute: ref.Route,
		}
		return s, tx.Insert(ctx, "sessions", sessionColumns(&s))
	}
	if s.Kind != ref.Kind {
		return s, ledger.Conflict(
			"the session %s belongs to a task, and only that task's requester can speak in it; choose another session",
			s.Key)
	}
	s.ClosedAt = 0
	if ref.Route != nil {
		s.LastRoute = ref.Route
	}
	err = save(ctx, tx, &s)
	return s, err
}

func save(ctx context.Context, tx *ledger.Tx, s *Session) error {
	s.UpdatedAt = max(tx.Now, s.UpdatedAt)
	cs := changingSessionColumns(s)
	tx.WakeOnCommit(Topic(s.Key))
	return tx.Update(ctx, "sessions", sqldb.Col("session_key", sqldb.Text(&s.Key)), cs)
}

// Delete deletes a session with its transcript and its inbox.
func Delete(ctx context.Context, tx *ledger.Tx, key string) error {
	for _, table := range []string{"sessions", "session_messages", "session_inbox"} {
		if err := tx.Send(ctx, `DELETE FROM `+table+` WHERE session_key = $1`, key); err != nil {
			return err
		}
	}
	return nil
}

// Forget deletes a session, unless a task or a conversation has come to use it.
func Forget(ctx context.Context, l *ledger.Ledger, key string) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error { return deleteIfUnused(ctx, tx, key) })
}

func deleteIfUnused(ctx context.Context, tx *ledger.Tx, key string) error {
	uses, err := tx.Number(ctx, `SELECT (SELECT COUNT(*) FROM task_runs WHERE child_session_key = $1)
		+ (SELECT COUNT(*) FROM sessions WHERE bound_to = $1)`, key)
	if err != nil || uses > 0 {
		return err
	}
	return Delete(ctx, tx, key)
}

// OnChannel returns the sessions of a chat service's conversations, the most
// recently used first.
func OnChannel(ctx context.Context, r ledger.Reader, channel string, limit int) ([]Session, error) {
	return selectWhere(ctx, r, `WHERE s.session_key LIKE $1 AND s.last_route_json IS NOT NULL
		ORDER BY s.updated_at DESC LIMIT $2`, "agent:%:"+channel+":%", limit)
}

// IdleKeys returns the idle sessions whose keys match a LIKE pattern, and that were last used no
// later than a time.
func IdleKeys(ctx context.Context, r ledger.Reader, pattern string, before task.Time) ([]string, error) {
	return sqldb.All(ctx, r, sqldb.OneText[string],
		`SELECT session_key FROM sessions WHERE session_key LIKE $1 AND updated_at <= $2 AND busy = 0`, pattern, before)
}

// Count returns how many sessions an agent has.
func Count(ctx context.Context, r ledger.Reader, agentID string) (int, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM sessions WHERE agent_id = $1`, agentID)
	return int(n), err
}
