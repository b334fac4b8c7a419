package hooks

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// jobSessions implements ledger.JobSessions.
type jobSessions struct{ session.WakeLimit }

func (j jobSessions) ReportRun(
	ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, key string, route ledger.DeliveryRoute,
) error {
	return session.ReportRun(ctx, tx, j.WakeLimit, t, key, route)
}

func (j jobSessions) SendEvent(ctx context.Context, tx *ledger.Tx, e ledger.SystemEvent, depth int) (string, error) {
	item := session.Item{Role: task.RoleSystem, Text: e.Text, Urgency: session.Urgency(e.Urgency), Route: e.Route}
	item.Depth = depth
	return session.SendInTx(ctx, tx, j.WakeLimit, e.To, item)
}

func (jobSessions) Delete(ctx context.Context, tx *ledger.Tx, key string) error {
	return session.Delete(ctx, tx, key)
}
