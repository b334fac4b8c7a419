package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Chats is Page for the sessions that people talk in.
func Chats(ctx context.Context, r ledger.Reader, after ledger.Cursor, limit int) ([]Session, ledger.Cursor, error) {
	var where sqldb.Where
	where.Add(`s.kind = %s`, task.SessionChat)
	return pageWhere(ctx, r, &where, after, limit)
}

// FirstWords returns the start of the first thing that a person said in a session, or "". A slash command
// counts only while nothing else has been said.
func FirstWords(ctx context.Context, r ledger.Reader, key string) (string, error) {
	const (
		from  = `SELECT substr(text, 1, 400) FROM session_messages WHERE session_key = $1 AND `
		first = ` ORDER BY seq LIMIT 1`
	)
	words, found, err := sqldb.First(ctx, r, sqldb.OneText[string], from+`(role = $2 OR notice_kind = $3)`+first,
		key, task.RoleUser, task.NoticeForwarded)
	if found || err != nil {
		return words, err
	}
	words, _, err = sqldb.First(ctx, r, sqldb.OneText[string], from+`notice_kind = $2`+first, key, task.NoticeCommand)
	return words, err
}
