package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/errand-run/errand/task"
)

// Session is a session's record, with what only errand's own loops need.
type Session struct {
	task.Session
	// Turn is the built-in agent's turn that is open, if one is.
	Turn *Turn
	// Yielded is set while the agent has said that it waits for its tasks.
	Yielded bool
	// Tripped is set from when the breaker stops a chain of wakes until a person speaks.
	Tripped bool
	// BeatAt is when it last had a heartbeat.
	BeatAt task.Time
}

func changingSessionColumns(s *Session) columns {
	return columns{
		{"updated_at", number(&s.UpdatedAt)},
		{"last_route_json", asJSON(&s.LastRoute)},
		{"last_seq", number(&s.LastSeq)},
		{"busy", flag{&s.Busy}},
		{"task_id", optText(&s.TaskID)},
		{"turn_json", asJSON(&s.Turn)},
		{"closed_at", optNumber(&s.ClosedAt)},
		{"tombstoned_at", optNumber(&s.TombstonedAt)},
		{"bound_to", optText(&s.BoundTo)},
		{"yielded", flag{&s.Yielded}},
		{"tripped", flag{&s.Tripped}},
		{"beat_at", optNumber(&s.BeatAt)},
	}
}

func sessionColumns(s *Session) columns {
	return append(columns{
		{"session_key", text(&s.Key)},
		{"agent_id", text(&s.AgentID)},
		{"kind", text(&s.Kind)},
		{"created_at", number(&s.CreatedAt)},
	}, changingSessionColumns(s)...)
}

func sessionFields(s *Session) []any { return sessionColumns(s).fields() }

var selectSessions = sync.OnceValue(func() string {
	return `SELECT ` + sessionColumns(&Session{}).names("s.") + ` FROM sessions s `
})

func (r reader) sessions(ctx context.Context, rest string, args ...any) ([]Session, error) {
	return collect(ctx, r.statements, sessionFields, selectSessions()+rest, args...)
}

// FindSession returns the session with this key, if there is one.
func (r reader) FindSession(ctx context.Context, key string) (Session, bool, error) {
	return first(ctx, r.statements, sessionFields, selectSessions()+`WHERE s.session_key = $1`, key)
}

// Session is FindSession for a session that must exist.
func (r reader) Session(ctx context.Context, key string) (Session, error) {
	s, found, err := r.FindSession(ctx, key)
	if !found && err == nil {
		err = errorOf(ErrNotFound, "no session matches %q", key)
	}
	return s, err
}

// SessionPage is Page for sessions, the most recently used first.
func (r reader) SessionPage(ctx context.Context, after Cursor, limit int) ([]Session, Cursor, error) {
	var where conditions
	if after != (Cursor{}) {
		where.add(`(s.updated_at, s.session_key) < (%s, %s)`, after.CreatedAt, after.ID)
	}
	page, err := r.sessions(ctx,
		where.String()+` ORDER BY s.updated_at DESC, s.session_key DESC LIMIT `+where.bind(max(limit, 0)),
		where.args...)
	if len(page) == 0 || len(page) < limit {
		return page, Cursor{}, err
	}
	last := page[len(page)-1]
	return page, Cursor{CreatedAt: last.UpdatedAt, ID: last.Key}, nil
}

// SessionRef names a session, and says what to make if there is none.
type SessionRef struct {
	Key, AgentID string
	Kind         task.SessionKind
	// Route, if set, becomes its last route.
	Route *task.Route
}

// openSession returns a session that can take another turn.
func (tx *tx) openSession(ctx context.Context, ref SessionRef) (Session, error) {
	s, found, err := tx.FindSession(ctx, ref.Key)
	if err != nil {
		return s, err
	}
	if !found {
		s.Session = task.Session{
			Key:       ref.Key,
			AgentID:   ref.AgentID,
			Kind:      ref.Kind,
			CreatedAt: tx.now,
			UpdatedAt: tx.now,
			LastRoute: ref.Route,
		}
		cs := sessionColumns(&s)
		err = tx.send(ctx, cs.insertInto("sessions"), cs.fields()...)
		return s, err
	}
	if s.Kind != ref.Kind {
		return s, conflict(
			"the session %s belongs to a task, and only that task's requester can speak in it; choose another session",
			s.Key)
	}
	s.ClosedAt = 0
	if ref.Route != nil {
		s.LastRoute = ref.Route
	}
	return s, tx.saveSession(ctx, &s)
}

func (tx *tx) saveSession(ctx context.Context, s *Session) error {
	s.UpdatedAt = max(tx.now, s.UpdatedAt)
	cs := changingSessionColumns(s)
	tx.changed = append(tx.changed, TopicSession(s.Key))
	return tx.send(ctx, `UPDATE sessions SET `+cs.assignments(2)+` WHERE session_key = $1`,
		append([]any{s.Key}, cs.fields()...)...)
}

func (tx *tx) dropSession(ctx context.Context, key string) error {
	for _, table := range []string{"sessions", "session_messages", "session_inbox"} {
		if err := tx.send(ctx, `DELETE FROM `+table+` WHERE session_key = $1`, key); err != nil {
			return err
		}
	}
	return nil
}

// Bind sends a conversation's messages to an ACP session from now on or, if its
// key is empty, to the conversation's own agent again. That closes the ACP session.
func (l *Ledger) Bind(ctx context.Context, conversation, acp SessionRef) error {
	return l.write(ctx, func(ctx context.Context, tx *tx) error {
		s, err := tx.openSession(ctx, conversation)
		if err == nil && acp.Key != "" {
			_, err = tx.openSession(ctx, acp)
		} else if err == nil {
			err = tx.send(ctx, `UPDATE sessions SET closed_at = $2 WHERE session_key = $1`, s.BoundTo, tx.now)
		}
		if err != nil {
			return err
		}
		s.BoundTo = acp.Key
		return tx.saveSession(ctx, &s)
	})
}

// askedBy selects the tasks that session $1 asked for, less its own turns.
const askedBy = `t.requester_session_key = $1 AND COALESCE(t.child_session_key, '') <> $1`

// ActiveTasksOf returns the active tasks that a session asked for, newest first.
func (r reader) ActiveTasksOf(ctx context.Context, key string) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE `+askedBy+` AND `+isActive+` ORDER BY t.created_order DESC`, key)
}

// TasksOf returns a session's active tasks, and then up to limit of its newest
// ended ones.
func (l *Ledger) TasksOf(ctx context.Context, key string, limit int) ([]task.Task, error) {
	// The last part finds long work that has just ended, however much was begun after it.
	return l.tasks(ctx, `WHERE t.task_id IN (SELECT t.task_id FROM task_runs t WHERE `+askedBy+` AND `+isActive+`
		UNION ALL SELECT task_id FROM (SELECT t.task_id FROM task_runs t WHERE `+askedBy+` AND `+hasEnded+`
			ORDER BY t.created_at DESC LIMIT $2) recent
		UNION ALL SELECT task_id FROM (SELECT t.task_id FROM task_runs t WHERE t.status NOT IN ('queued', 'running')
			AND COALESCE(t.ended_at, t.created_at) >= $3 AND t.requester_session_key || '' = $1
			AND COALESCE(t.child_session_key, '') <> $1
			ORDER BY COALESCE(t.ended_at, t.created_at) DESC LIMIT $2) just_ended)
		ORDER BY t.ended_at IS NOT NULL, COALESCE(t.ended_at, t.created_at) DESC, t.created_order DESC`, key, limit,
		l.Now().Add(-5*time.Minute))
}

// Children returns the tasks that a task started, oldest first.
func (r reader) Children(ctx context.Context, id task.ID) ([]task.Task, error) {
	return r.tasks(ctx, `WHERE t.parent_task_id = $1 ORDER BY t.created_order`, id)
}

// Lineage returns a task and then each task above it.
func (r reader) Lineage(ctx context.Context, t task.Task) ([]task.Task, error) {
	const longest = 100 // Imported rows could form a loop.
	line := []task.Task{t}
	for t.ParentTaskID != "" && len(line) < longest {
		above, err := r.tasks(ctx, `WHERE t.task_id = $1`, t.ParentTaskID)
		if len(above) == 0 {
			return line, err
		}
		t = above[0]
		line = append(line, t)
	}
	return line, nil
}

// AgentCounts returns how many tasks were asked for by an agent's sessions, and how
// many of those are active.
func (r reader) AgentCounts(ctx context.Context, agentID string) (active, total int, err error) {
	type counts struct{ active, total int }
	c, _, err := first(ctx, r.statements, func(c *counts) []any {
		return []any{optNumber(&c.active), number(&c.total)}
	},
		`SELECT SUM(CASE WHEN `+isActive+` THEN 1 ELSE 0 END), COUNT(*) FROM task_runs t
			WHERE t.requester_agent_id = $1`, agentID)
	return c.active, c.total, err
}

// KeptAgent is an ACP session, as the sweep sees it.
type KeptAgent struct {
	Key string
	// Orphaned is set if it is idle, no conversation is bound to it, and it is closed, or
	// whoever last asked it something was a task's session that is closed.
	Orphaned bool
	// Forgotten is set if it has no conversation and no task left.
	Forgotten bool
}

// KeptAgents returns the ACP sessions.
func (r reader) KeptAgents(ctx context.Context) ([]KeptAgent, error) {
	sessions, err := r.sessions(ctx, `WHERE s.kind = 'acp'`)
	kept := make([]KeptAgent, len(sessions))
	for i, s := range sessions {
		kept[i].Key = s.Key
		bound, err := r.number(ctx, `SELECT COUNT(*) FROM sessions WHERE bound_to = $1`, s.Key)
		if err != nil {
			return nil, err
		}
		last, err := r.tasks(ctx, `WHERE t.child_session_key = $1`+newestFirst+` LIMIT 1`, s.Key)
		switch {
		case err != nil:
			return nil, err
		case bound > 0 || s.Busy:
		case len(last) == 0:
			kept[i].Forgotten = true
		case s.ClosedAt != 0:
			kept[i].Orphaned = true
		case last[0].Status.Terminal() && last[0].RequesterSessionKey != "":
			parent, found, err := r.FindSession(ctx, last[0].RequesterSessionKey)
			if err != nil {
				return nil, err
			}
			kept[i].Orphaned = !found || parent.ClosedAt != 0
		}
	}
	return kept, err
}

// ForgetSession deletes a session, unless a task or a conversation has come to use it.
func (l *Ledger) ForgetSession(ctx context.Context, key string) error {
	return l.write(ctx, func(ctx context.Context, tx *tx) error { return tx.dropIfUnused(ctx, key) })
}

func (tx *tx) dropIfUnused(ctx context.Context, key string) error {
	uses, err := tx.number(ctx, `SELECT (SELECT COUNT(*) FROM task_runs WHERE child_session_key = $1)
		+ (SELECT COUNT(*) FROM sessions WHERE bound_to = $1)`, key)
	if err != nil || uses > 0 {
		return err
	}
	return tx.dropSession(ctx, key)
}
