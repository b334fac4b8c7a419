package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// JobSessions is what the runs of jobs need from sessions.
type JobSessions interface {
	Exceeded(agentID string, depth int) bool
	Announce(ctx context.Context, tx *Tx, key string, route *task.Route) error
	ReportRun(ctx context.Context, tx *Tx, t *TxTask, key string, route DeliveryRoute) error
	SendEvent(ctx context.Context, tx *Tx, e SystemEvent, depth int) (note string, err error)
	Delete(ctx context.Context, tx *Tx, key string) error
}

func (tx *Tx) dropRunSession(ctx context.Context, key string) error {
	return tx.opts.Hooks.Jobs.Delete(ctx, tx, key)
}
