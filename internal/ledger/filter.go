package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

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
