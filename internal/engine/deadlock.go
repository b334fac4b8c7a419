package engine

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// deadlockGap is the least time between two searches for a deadlock.
	deadlockGap = 250 * time.Millisecond
	// longestDeadlockGap is for a search that was slow only because the ledger or the machine stalled.
	longestDeadlockGap = 5 * time.Second
	// deadlockRestFactor keeps the searches to a twentieth of the time, however many tasks wait.
	deadlockRestFactor = 20
)

// breakDeadlocks searches after each burst of changes, since a new wait, a new task or an end can close a deadlock.
func (e *Engine) breakDeadlocks(ctx context.Context) {
	tasksChanged, stopTasks := e.Ledger.Watch(ledger.TopicEvents)
	defer stopTasks()
	queuesChanged, stopQueues := e.Ledger.Watch(ledger.TopicQueues)
	defer stopQueues()
	for retry := failureBackoff; ; {
		began := time.Now()
		err := e.Ledger.BreakDeadlock(ctx)
		var again time.Duration
		if err != nil {
			again = retry.Next() // The dispatchers warn of a ledger that fails.
		} else {
			retry.Reset()
		}
		pace.Sleep(ctx, min(max(deadlockGap, deadlockRestFactor*time.Since(began)), longestDeadlockGap))
		select {
		case <-tasksChanged:
		case <-queuesChanged:
		case <-wakeAfter(again):
		case <-ctx.Done():
			return
		}
	}
}
