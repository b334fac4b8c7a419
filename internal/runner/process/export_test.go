package process

import (
	"context"

	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// These are for tests that use ledgertest, which imports this package.

const StreamOutput = streamOutput

func (s *Store) OwnLogPath(key fleet.LogKey) string { return string(s.ownLog(key)) }

func (r *Runner) CopyLogsOnce(ctx context.Context, t task.Task, last bool) error {
	_, err := r.copyLogs(ctx, t, last)
	return err
}

func CopiedLog(ctx context.Context, l *ledger.Ledger, key fleet.LogKey) log {
	return copiedLog{ctx, l, key}
}
