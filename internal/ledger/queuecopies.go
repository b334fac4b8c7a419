package ledger

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file carries the queues and their pauses across a restore.

type queueSettings struct {
	Max       int       `json:"max"`
	PausedAt  task.Time `json:"pausedAt,omitempty"`
	ResumedAt task.Time `json:"resumedAt,omitempty"`
}

func (q *queueSettings) fields() []any {
	return []any{sqldb.Number(&q.Max), sqldb.OptNumber(&q.PausedAt), sqldb.OptNumber(&q.ResumedAt)}
}

var queueCopies = Copies[queueSettings]{
	Dir: "queues",
	Find: func(ctx context.Context, r Reader, name string) (queueSettings, bool, error) {
		return sqldb.First(ctx, r, (*queueSettings).fields,
			`SELECT max_running, paused_at, resumed_at FROM queues WHERE name = $1`, name)
	},
}

// RestoreQueues gives each queue, and AllWork, the limit and the pause that it last had.
func (tx *Tx) RestoreQueues(ctx context.Context, journal Journal) error {
	copies, err := queueCopies.Read(journal)
	if err != nil {
		return err
	}
	for _, q := range copies {
		if q.Record == nil {
			continue
		}
		err := tx.changeQueue(ctx, `INSERT INTO queues (name, max_running, paused_at, resumed_at)
			VALUES ($1, $2, $3, $4)
			ON CONFLICT (name) DO UPDATE SET max_running = $2, paused_at = $3, resumed_at = $4`,
			q.ID, q.Record.fields()...)
		if err != nil {
			return err
		}
	}
	return tx.explainQueueWaits(ctx)
}

// EnsureQueue makes a queue that a restored task names, if there is none. Its limit is not known,
// and 1 is never too high.
func (tx *Tx) EnsureQueue(ctx context.Context, name string) error {
	pauses, err := tx.Pauses(ctx)
	if _, exists := pauses[name]; exists || err != nil {
		return err
	}
	return tx.changeQueue(ctx, `INSERT INTO queues (name, max_running) VALUES ($1, 1)`, name)
}

// RemoveQueuesAgain removes the queues that had been removed before a restore, but for any with active tasks.
func (tx *Tx) RemoveQueuesAgain(ctx context.Context, journal Journal) error {
	copies, err := queueCopies.Read(journal)
	for _, q := range copies {
		if q.Record != nil {
			continue
		}
		if err := tx.RemoveQueue(ctx, q.ID); err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return err
}
