package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Post is a chat message that holds a task's notice, or a part of it.
type Post struct {
	TaskID task.ID
	At     task.Time
}

func postFields(p *Post) []any { return []any{sqldb.Text(&p.TaskID), sqldb.Number(&p.At)} }

// RecordPost notes which chat message holds a task's notice, for as long as the task is kept.
func (l *Ledger) RecordPost(ctx context.Context, id task.ID, in task.Origin, messageID string) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		return tx.Send(ctx, `INSERT INTO task_posts (destination, message_id, thread, task_id, at)
			SELECT $1, $2, $3, task_id, CAST($4 AS BIGINT) FROM task_runs WHERE task_id = $5 ON CONFLICT DO NOTHING`,
			DestinationOf(in), messageID, in.Thread(), tx.Now, id)
	})
}

// FindPost returns the notice that a chat's message is, if it is one.
func (r Reader) FindPost(ctx context.Context, in task.Origin, messageID string) (Post, bool, error) {
	return sqldb.First(ctx, r, postFields, `SELECT task_id, at FROM task_posts
		WHERE destination = $1 AND message_id = $2`, DestinationOf(in), messageID)
}

// LastPost returns the newest notice in a thread, if it has one.
func (r Reader) LastPost(ctx context.Context, in task.Origin) (Post, bool, error) {
	return sqldb.First(ctx, r, postFields, `SELECT task_id, at FROM task_posts
		WHERE destination = $1 AND thread = $2 ORDER BY at DESC LIMIT 1`, DestinationOf(in), in.Thread())
}
