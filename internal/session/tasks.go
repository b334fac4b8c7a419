package session

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// askedBySQL selects the tasks that session $1 asked for, less its own turns.
const askedBySQL = `t.requester_session_key = $1 AND COALESCE(t.child_session_key, '') <> $1`

// ActiveTasks returns the active tasks that a session asked for, newest first.
func ActiveTasks(ctx context.Context, r ledger.Reader, key string) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE `+askedBySQL+` AND `+ledger.IsActiveSQL+` ORDER BY t.created_order DESC`, key)
}

// AskingTasks returns the tasks that wait for a person's answer, among those that a session asked for and
// all below them. The oldest is first.
func AskingTasks(ctx context.Context, r ledger.Reader, key string) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.task_id IN (WITH RECURSIVE above (asking_id, parent_id, requester) AS (
			SELECT t.task_id, t.parent_task_id, t.requester_session_key FROM task_runs t
			WHERE `+ledger.IsActiveSQL+` AND t.approval_id IS NOT NULL
			UNION SELECT a.asking_id, p.parent_task_id, p.requester_session_key
			FROM above a JOIN task_runs p ON p.task_id = a.parent_id)
		SELECT asking_id FROM above WHERE requester = $1) ORDER BY t.created_order`, key)
}

// RecentTasks returns a session's active tasks, and then up to limit of its newest
// ended ones.
func RecentTasks(ctx context.Context, l *ledger.Ledger, key string, limit int) ([]task.Task, error) {
	// The last part finds long work that has just ended, however much was begun after it.
	return l.SelectTasks(ctx,
		`WHERE t.task_id IN (SELECT t.task_id FROM task_runs t WHERE `+askedBySQL+` AND `+ledger.IsActiveSQL+`
		UNION ALL SELECT task_id FROM (SELECT t.task_id FROM task_runs t WHERE `+askedBySQL+` AND `+ledger.HasEndedSQL+`
			ORDER BY t.created_at DESC LIMIT $2) recent
		UNION ALL SELECT task_id FROM (SELECT t.task_id FROM task_runs t WHERE t.status NOT IN ('queued', 'running')
			AND COALESCE(t.ended_at, t.created_at) >= $3 AND t.requester_session_key || '' = $1
			AND COALESCE(t.child_session_key, '') <> $1
			ORDER BY COALESCE(t.ended_at, t.created_at) DESC LIMIT $2) just_ended)
		ORDER BY t.ended_at IS NOT NULL, COALESCE(t.ended_at, t.created_at) DESC, t.created_order DESC`, key, limit,
		l.Now().Add(-5*time.Minute))
}

// CountAgentTasks returns how many tasks were asked for by an agent's sessions, and how
// many of those are active.
func CountAgentTasks(ctx context.Context, r ledger.Reader, agentID string) (active, total int, err error) {
	type counts struct{ active, total int }
	c, _, err := sqldb.First(ctx, r, func(c *counts) []any {
		return []any{sqldb.OptNumber(&c.active), sqldb.Number(&c.total)}
	},
		`SELECT SUM(CASE WHEN `+ledger.IsActiveSQL+` THEN 1 ELSE 0 END), COUNT(*) FROM task_runs t
			WHERE t.requester_agent_id = $1`, agentID)
	return c.active, c.total, err
}
