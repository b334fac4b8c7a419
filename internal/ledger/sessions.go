package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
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
		sqldb.Col("yielded", sqldb.Bool(&s.Yielded)),
		sqldb.Col("tripped", sqldb.Bool(&s.Tripped)),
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

func (r Reader) sessions(ctx context.Context, rest string, args ...any) ([]Session, error) {
	return sqldb.All(ctx, r, sessionFields, selectSessions()+rest, args...)
}

// FindSession returns the session with this key, if there is one.
func (r Reader) FindSession(ctx context.Context, key string) (Session, bool, error) {
	return sqldb.First(ctx, r, sessionFields, selectSessions()+`WHERE s.session_key = $1`, key)
}

// Session is FindSession for a session that must exist.
func (r Reader) Session(ctx context.Context, key string) (Session, error) {
	s, found, err := r.FindSession(ctx, key)
	if !found && err == nil {
		err = NotFound("no session matches %q", key)
	}
	return s, err
}

// SessionPage is Page for sessions, the most recently used first.
func (r Reader) SessionPage(ctx context.Context, after Cursor, limit int) ([]Session, Cursor, error) {
	var where sqldb.Where
	if after != (Cursor{}) {
		where.Add(`(s.updated_at, s.session_key) < (%s, %s)`, after.CreatedAt, after.ID)
	}
	page, err := r.sessions(ctx,
		where.String()+` ORDER BY s.updated_at DESC, s.session_key DESC LIMIT `+where.Bind(max(limit, 0)),
		where.Args...)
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
func (tx *Tx) openSession(ctx context.Context, ref SessionRef) (Session, error) {
	s, found, err := tx.FindSession(ctx, ref.Key)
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
		cs := sessionColumns(&s)
		err = tx.Insert(ctx, "sessions", cs)
		return s, err
	}
	if s.Kind != ref.Kind {
		return s, Conflict(
			"the session %s belongs to a task, and only that task's requester can speak in it; choose another session",
			s.Key)
	}
	s.ClosedAt = 0
	if ref.Route != nil {
		s.LastRoute = ref.Route
	}
	return s, tx.saveSession(ctx, &s)
}

func (tx *Tx) saveSession(ctx context.Context, s *Session) error {
	s.UpdatedAt = max(tx.Now, s.UpdatedAt)
	cs := changingSessionColumns(s)
	tx.WakeOnCommit(TopicSession(s.Key))
	return tx.Update(ctx, "sessions", sqldb.Col("session_key", sqldb.Text(&s.Key)), cs)
}

func (tx *Tx) dropSession(ctx context.Context, key string) error {
	for _, table := range []string{"sessions", "session_messages", "session_inbox"} {
		if err := tx.Send(ctx, `DELETE FROM `+table+` WHERE session_key = $1`, key); err != nil {
			return err
		}
	}
	return nil
}

// Bind sends a conversation's messages to an ACP session from now on or, if its
// key is empty, to the conversation's own agent again. That closes the ACP session.
func (l *Ledger) Bind(ctx context.Context, conversation, acp SessionRef) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		s, err := tx.openSession(ctx, conversation)
		if err == nil && acp.Key != "" {
			_, err = tx.openSession(ctx, acp)
		} else if err == nil {
			err = tx.Send(ctx, `UPDATE sessions SET closed_at = $2 WHERE session_key = $1`, s.BoundTo, tx.Now)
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
func (r Reader) ActiveTasksOf(ctx context.Context, key string) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE `+askedBy+` AND `+IsActiveSQL+` ORDER BY t.created_order DESC`, key)
}

// TasksOf returns a session's active tasks, and then up to limit of its newest
// ended ones.
func (l *Ledger) TasksOf(ctx context.Context, key string, limit int) ([]task.Task, error) {
	// The last part finds long work that has just ended, however much was begun after it.
	return l.SelectTasks(ctx,
		`WHERE t.task_id IN (SELECT t.task_id FROM task_runs t WHERE `+askedBy+` AND `+IsActiveSQL+`
		UNION ALL SELECT task_id FROM (SELECT t.task_id FROM task_runs t WHERE `+askedBy+` AND `+HasEndedSQL+`
			ORDER BY t.created_at DESC LIMIT $2) recent
		UNION ALL SELECT task_id FROM (SELECT t.task_id FROM task_runs t WHERE t.status NOT IN ('queued', 'running')
			AND COALESCE(t.ended_at, t.created_at) >= $3 AND t.requester_session_key || '' = $1
			AND COALESCE(t.child_session_key, '') <> $1
			ORDER BY COALESCE(t.ended_at, t.created_at) DESC LIMIT $2) just_ended)
		ORDER BY t.ended_at IS NOT NULL, COALESCE(t.ended_at, t.created_at) DESC, t.created_order DESC`, key, limit,
		l.Now().Add(-5*time.Minute))
}

// Children returns the tasks that a task started, oldest first.
func (r Reader) Children(ctx context.Context, id task.ID) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.parent_task_id = $1 ORDER BY t.created_order`, id)
}

// Lineage returns a task and then each task above it.
func (r Reader) Lineage(ctx context.Context, t task.Task) ([]task.Task, error) {
	const longest = 100 // Imported rows could form a loop.
	line := []task.Task{t}
	for t.ParentTaskID != "" && len(line) < longest {
		above, err := r.SelectTasks(ctx, `WHERE t.task_id = $1`, t.ParentTaskID)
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
func (r Reader) AgentCounts(ctx context.Context, agentID string) (active, total int, err error) {
	type counts struct{ active, total int }
	c, _, err := sqldb.First(ctx, r, func(c *counts) []any {
		return []any{sqldb.OptNumber(&c.active), sqldb.Number(&c.total)}
	},
		`SELECT SUM(CASE WHEN `+IsActiveSQL+` THEN 1 ELSE 0 END), COUNT(*) FROM task_runs t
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
func (r Reader) KeptAgents(ctx context.Context) ([]KeptAgent, error) {
	sessions, err := r.sessions(ctx, `WHERE s.kind = 'acp'`)
	kept := make([]KeptAgent, len(sessions))
	for i, s := range sessions {
		kept[i].Key = s.Key
		bound, err := r.Number(ctx, `SELECT COUNT(*) FROM sessions WHERE bound_to = $1`, s.Key)
		if err != nil {
			return nil, err
		}
		last, err := r.SelectTasks(ctx, `WHERE t.child_session_key = $1`+NewestFirstSQL+` LIMIT 1`, s.Key)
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
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error { return tx.dropIfUnused(ctx, key) })
}

func (tx *Tx) dropIfUnused(ctx context.Context, key string) error {
	uses, err := tx.Number(ctx, `SELECT (SELECT COUNT(*) FROM task_runs WHERE child_session_key = $1)
		+ (SELECT COUNT(*) FROM sessions WHERE bound_to = $1)`, key)
	if err != nil || uses > 0 {
		return err
	}
	return tx.dropSession(ctx, key)
}

// openSessions opens the sessions that a new task runs in and was asked for by.
func (tx *Tx) openSessions(ctx context.Context, a Admission) error {
	for _, ref := range []*SessionRef{a.Session, a.Requester} {
		if ref == nil {
			continue
		}
		s, err := tx.openSession(ctx, *ref)
		if err != nil {
			return err
		}
		if ref == a.Requester && a.InTurn != "" &&
			(s.Turn == nil || s.Turn.ID != a.InTurn || s.Turn.RunBy != tx.Process()) {
			return ErrTurnOver
		}
	}
	return nil
}

// prompt gives a built-in agent's task what its attempt starts from.
func (tx *Tx) prompt(ctx context.Context, t task.Task, r task.Request, depth int) error {
	if t.Runner != task.RunnerAgent {
		return nil
	}
	item := Item{Role: task.RoleUser, Text: r.Prompt, ForTask: t.ID, Depth: depth}
	if depth > 0 {
		// A turn takes no depth from a quiet item, and the jobs that it adds would escape the breaker.
		item.Urgency = IfWaiting
	}
	return tx.post(ctx, t.ChildSessionKey, item)
}

// PromptAgain gives a built-in agent's next attempt its prompt.
func PromptAgain(ctx context.Context, tx *Tx, t *TxTask) error {
	return tx.prompt(ctx, t.Task, task.Request{Prompt: "That " + t.Progress + ". Try the same job again."}, 0)
}
