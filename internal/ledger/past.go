package ledger

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// ChatSessions returns the sessions of a chat service's conversations, the most
// recently used first.
func (r Reader) ChatSessions(ctx context.Context, channel string, limit int) ([]Session, error) {
	return r.sessions(ctx, `WHERE s.session_key LIKE $1 AND s.last_route_json IS NOT NULL
		ORDER BY s.updated_at DESC LIMIT $2`, "agent:%:"+channel+":%", limit)
}

// RestoreMark is stored like the id of a message, with the time of the ledger's last restore.
const RestoreMark = "restored from a backup"

// LastHeard returns what follows prefix in the id of the last message that was taken in
// with it, and when that was, or "" if none is remembered.
func (r Reader) LastHeard(ctx context.Context, prefix string) (string, task.Time, error) {
	type heard struct {
		id string
		at task.Time
	}
	last, _, err := sqldb.First(ctx, r, func(h *heard) []any { return []any{sqldb.Text(&h.id), sqldb.Number(&h.at)} },
		`SELECT message_id, at FROM heard WHERE substr(message_id, 1, length($1)) = $1
			ORDER BY at DESC, message_id DESC LIMIT 1`, prefix)
	return strings.TrimPrefix(last.id, prefix), last.at, err
}
