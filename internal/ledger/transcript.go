package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/task"
)

// keptMessages is how much of a transcript is stored. It is more than a model's
// context holds.
const keptMessages = 5000

func messageColumns(m *task.Message) columns {
	return columns{
		{"seq", number(&m.Seq)},
		{"at", number(&m.At)},
		{"role", text(&m.Role)},
		{"task_id", optText(&m.TaskID)},
		{"text", text(&m.Text)},
		{"about_task_id", optText(&m.About)},
		{"calls_json", asList(&m.Calls)},
		{"call_id", optText(&m.CallID)},
		{"failed", flag{&m.Failed}},
		{"model", optText(&m.Model)},
		{"reasoning_json", optText(&m.Reasoning)},
	}
}

func (r reader) messages(ctx context.Context, rest string, args ...any) ([]task.Message, error) {
	return collect(ctx, r.statements, func(m *task.Message) []any { return messageColumns(m).fields() },
		`SELECT `+messageColumns(&task.Message{}).names("")+` FROM session_messages WHERE session_key = $1 AND `+rest,
		args...)
}

// MessagesAfter returns the first messages after number seq.
func (r reader) MessagesAfter(ctx context.Context, key string, seq int64, limit int) ([]task.Message, error) {
	return r.messages(ctx, `seq > $2 ORDER BY seq LIMIT $3`, key, seq, limit)
}

// MessagesBefore returns the last messages before number seq, oldest first.
func (r reader) MessagesBefore(ctx context.Context, key string, seq int64, limit int) ([]task.Message, error) {
	found, err := r.messages(ctx, `seq < $2 ORDER BY seq DESC LIMIT $3`, key, seq, limit)
	slices.Reverse(found)
	return found, err
}

// appendMessage adds to a transcript. The caller saves the session.
func (tx *tx) appendMessage(ctx context.Context, s *Session, m task.Message) (task.Message, error) {
	s.LastSeq++
	m.Seq, m.At, m.TaskID = s.LastSeq, tx.now, s.TaskID
	cs := append(messageColumns(&m), column{"session_key", text(&s.Key)})
	err := tx.send(ctx, cs.insertInto("session_messages"), cs.fields()...)
	if err == nil && m.Seq > keptMessages {
		err = tx.send(ctx, `DELETE FROM session_messages WHERE session_key = $1 AND seq <= $2`, s.Key,
			m.Seq-keptMessages)
	}
	return m, err
}

// MessagesOf returns up to limit of a task's messages after number seq.
func (r reader) MessagesOf(ctx context.Context, t task.Task, seq int64, limit int) ([]task.Message, error) {
	return r.messages(ctx, `seq > $2 AND task_id = $3 ORDER BY seq LIMIT $4`, t.ChildSessionKey, seq, t.ID, limit)
}
