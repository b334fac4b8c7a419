package ledger

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// TaskFilter selects tasks for FilterTasks. A zero field selects all.
type TaskFilter struct {
	Statuses []task.Status
	AgentID  string
	// SessionKey selects the tasks that a session owns, asked for or runs.
	SessionKey string
	By         SortKey
}

// SortKey is the time that a list is sorted by.
type SortKey int

// The sort keys. Only the first has an index.
const (
	ByCreation SortKey = iota
	ByUpdate
	ByEnd // a task that has not ended goes by its last update
)

func (k SortKey) column() string {
	const updated = `t.last_event_at, t.started_at, t.created_at`
	return [...]string{`t.created_at`, `COALESCE(` + updated + `)`, `COALESCE(t.ended_at, ` + updated + `)`}[k]
}

// FilterTasks is Page with other filters and orders. Its cursor holds the sort key's time.
func (r Reader) FilterTasks(ctx context.Context, s TaskFilter, after Cursor, limit int) ([]task.Task, Cursor, error) {
	var where sqldb.Where
	if len(s.Statuses) > 0 {
		marks := make([]string, len(s.Statuses))
		for i, status := range s.Statuses {
			marks[i] = where.Bind(status)
		}
		where.Add(`t.status IN (` + strings.Join(marks, ", ") + `)`)
	}
	if s.AgentID != "" {
		where.Add(`COALESCE(t.agent_id, t.requester_agent_id) = %s`, s.AgentID)
	}
	key := s.SessionKey
	if key != "" {
		where.Add(`(t.owner_key = %s OR t.requester_session_key = %s OR t.child_session_key = %s)`, key, key, key)
	}
	by := s.By.column()
	if after != (Cursor{}) {
		where.Add(`(`+by+`, t.created_order, t.task_id) < (%s, %s, %s)`, after.CreatedAt, after.Order, after.ID)
	}
	type row struct {
		task  task.Task
		place Cursor
	}
	// One row more than was asked for shows whether there is another page.
	rows, err := sqldb.All(ctx, r, func(w *row) []any {
		return append([]any{sqldb.Number(&w.place.CreatedAt), sqldb.Number(&w.place.Order)}, taskFields(&w.task)...)
	}, `SELECT `+by+`, t.created_order, `+taskSelectList()+where.String()+
		` ORDER BY `+by+` DESC, t.created_order DESC, t.task_id DESC LIMIT `+where.Bind(limit+1), where.Args...)
	var next Cursor
	tasks := make([]task.Task, min(len(rows), limit))
	for i := range tasks {
		tasks[i] = rows[i].task
		if len(rows) > limit {
			next = Cursor{rows[i].place.CreatedAt, rows[i].place.Order, string(tasks[i].ID)}
		}
	}
	return tasks, next, err
}

// CountSessions returns how many sessions an agent has.
func (r Reader) CountSessions(ctx context.Context, agentID string) (int, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM sessions WHERE agent_id = $1`, agentID)
	return int(n), err
}

// SinceHeartbeat returns a session's last heartbeat and the messages after it, or none
// if its transcript holds no heartbeat.
func (r Reader) SinceHeartbeat(ctx context.Context, key string, limit int) ([]task.Message, error) {
	return r.messages(ctx, `seq >= (SELECT MAX(seq) FROM session_messages WHERE session_key = $1 AND role = $2)
		ORDER BY seq LIMIT $3`,
		key, task.RoleHeartbeat, limit)
}
