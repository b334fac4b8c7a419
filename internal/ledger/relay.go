package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

const (
	// SecretReader is the kind of secret that says how far a task's reader has read.
	SecretReader = "reader"
	// StreamRelay is the stream of log_copies that holds, encrypted, the output that a task's
	// reader on another node has yet to read.
	StreamRelay = "relay"

	// keepRelay is how long the output of an ended task waits for a reader that says nothing.
	keepRelay = time.Hour
)

// TopicReader is announced when a task's reader has moved on or left.
func TopicReader(id task.ID) Topic { return Topic("reader " + id) }

// TrimRelay deletes the relayed output that a task's reader has read, or all if it is gone.
func (l *Ledger) TrimRelay(ctx context.Context, id task.ID, attempt int, offset int64, gone bool) error {
	_, err := l.ExecUnordered(ctx, `DELETE FROM log_copies WHERE task_id = $1 AND stream = $2
		AND ($5 = 1 OR attempt < $3 OR attempt = $3 AND end_offset <= $4)`, id, StreamRelay, attempt, offset,
		sqldb.Bool(&gone))
	return err
}

// tidyRelays deletes what is kept for the readers of ended tasks that have long been silent.
func (l *Ledger) tidyRelays(ctx context.Context) error {
	const silent = `kind = $1 AND at < $2 AND EXISTS (SELECT 1 FROM task_runs t WHERE t.task_id = owner_id AND ` +
		HasEndedSQL + `)`
	since := l.Now().Add(-keepRelay)
	_, outputErr := l.ExecUnordered(ctx, `DELETE FROM log_copies WHERE stream = $3 AND task_id IN (SELECT owner_id
		FROM parcels
		WHERE `+silent+`)`,
		SecretReader, since, StreamRelay)
	_, readerErr := l.ExecUnordered(ctx, `DELETE FROM parcels WHERE `+silent, SecretReader, since)
	return errors.Join(outputErr, readerErr)
}
