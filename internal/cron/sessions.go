package cron

import (
	"context"
	"fmt"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// runSessionKey names the fresh session in which one run's agent works.
func runSessionKey(agentID string, job task.JobID, run task.ID) string {
	return strings.ToLower(fmt.Sprintf("agent:%s:cron:%s:run:%s", agentID, job, run))
}

// Chores is a hook for the sweep. It finds the fresh sessions of runs that are past their retention,
// and spares those of jobs that are running.
func Chores(ctx context.Context, l *ledger.Ledger) (chores []ledger.Chore, err error) {
	keys, err := session.IdleKeys(ctx, l.Reader, "agent:%:cron:%:run:%", l.Now().Add(-l.Retention().Ended))
	if len(keys) == 0 {
		return nil, err
	}
	running, err := Running(ctx, l.Reader)
	for _, key := range keys {
		parts := strings.Split(key, ":")
		isOfRun := len(parts) == 6 && parts[2] == "cron" && parts[4] == "run"
		if isOfRun && running[task.JobID(parts[3])] == 0 {
			chores = append(chores, ledger.Chore{
				Kind: api.KindSession, Action: api.ActionPrune, ID: key,
				Do: func(ctx context.Context, tx *ledger.Tx) error { return session.Delete(ctx, tx, key) },
			})
		}
	}
	return chores, err
}
