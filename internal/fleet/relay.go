package fleet

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/ledger"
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
func TopicReader(id task.ID) ledger.Topic { return ledger.Topic("reader " + id) }

// TrimRelay deletes the relayed output that a task's reader has read, or all if it is gone.
func TrimRelay(ctx context.Context, l *ledger.Ledger, id task.ID, attempt int, offset int64, gone bool) error {
	_, err := l.ExecUnordered(ctx, `DELETE FROM log_copies WHERE task_id = $1 AND stream = $2
		AND ($5 = 1 OR attempt < $3 OR attempt = $3 AND end_offset <= $4)`, id, StreamRelay, attempt, offset,
		sqldb.Bool(&gone))
	return err
}
