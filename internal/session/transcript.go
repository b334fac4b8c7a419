package session

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// keptMessages is how much of a transcript is stored. It is more than a model's
// context holds.
const keptMessages = 5000

func messageColumns(m *task.Message) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("seq", sqldb.Number(&m.Seq)),
		sqldb.Col("at", sqldb.Number(&m.At)),
		sqldb.Col("role", sqldb.Text(&m.Role)),
		sqldb.Col("task_id", sqldb.OptText(&m.TaskID)),
		sqldb.Col("text", sqldb.Text(&m.Text)),
		sqldb.Col("images_json", sqldb.JSONList(&m.Images)),
		sqldb.Col("notice_kind", sqldb.OptText(&m.Notice)),
		sqldb.Col("files_json", sqldb.JSONList(&m.Files)),
		sqldb.Col("about_task_id", sqldb.OptText(&m.About)),
		sqldb.Col("calls_json", sqldb.JSONList(&m.Calls)),
		sqldb.Col("call_id", sqldb.OptText(&m.CallID)),
		sqldb.Col("failed", sqldb.Bool(&m.Failed)),
		sqldb.Col("model", sqldb.OptText(&m.Model)),
		sqldb.Col("reasoning_json", sqldb.OptText(&m.Reasoning)),
		sqldb.Col("covers_seq", sqldb.OptNumber(&m.Covers)),
		sqldb.Col("summary", sqldb.OptText(&m.Summary)),
	}
}

func selectMessages(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]task.Message, error) {
	return sqldb.Select(ctx, r, messageColumns, `FROM session_messages WHERE session_key = $1 AND `+rest,
		args...)
}

// MessagesAfter returns the first messages after number seq.
func MessagesAfter(ctx context.Context, r ledger.Reader, key string, seq int64, limit int) ([]task.Message, error) {
	return selectMessages(ctx, r, `seq > $2 ORDER BY seq LIMIT $3`, key, seq, limit)
}

// MessagesBefore returns the last messages before number seq, oldest first.
func MessagesBefore(ctx context.Context, r ledger.Reader, key string, seq int64, limit int) ([]task.Message, error) {
	found, err := selectMessages(ctx, r, `seq < $2 ORDER BY seq DESC LIMIT $3`, key, seq, limit)
	slices.Reverse(found)
	return found, err
}

// appendMessage adds to a transcript. The caller saves the session.
func appendMessage(ctx context.Context, tx *ledger.Tx, s *Session, m task.Message) (task.Message, error) {
	s.LastSeq++
	m.Seq, m.At, m.TaskID = s.LastSeq, tx.Now, s.TaskID
	cs := append(messageColumns(&m), sqldb.Col("session_key", sqldb.Text(&s.Key)))
	err := tx.Insert(ctx, "session_messages", cs)
	if err == nil && m.Seq > keptMessages {
		err = tx.Send(ctx, `DELETE FROM session_messages WHERE session_key = $1 AND seq <= $2`, s.Key,
			m.Seq-keptMessages)
	}
	return m, err
}

// MessagesOf returns up to limit of a task's messages after number seq.
func MessagesOf(ctx context.Context, r ledger.Reader, t task.Task, seq int64, limit int) ([]task.Message, error) {
	return selectMessages(ctx, r, `seq > $2 AND task_id = $3 ORDER BY seq LIMIT $4`, t.ChildSessionKey, seq, t.ID,
		limit)
}

// SinceHeartbeat returns a session's last heartbeat and the messages after it, or none
// if its transcript holds no heartbeat.
func SinceHeartbeat(ctx context.Context, r ledger.Reader, key string, limit int) ([]task.Message, error) {
	return selectMessages(ctx, r, `seq >= (SELECT MAX(seq) FROM session_messages WHERE session_key = $1 AND role = $2)
		ORDER BY seq LIMIT $3`,
		key, task.RoleHeartbeat, limit)
}
