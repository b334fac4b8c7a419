package fleet

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// mayFillPlace reports whether a task of a silent node may still be running there, in the place of a named queue.
//
// Such a task is not given up for its node's silence. The node may only be cut off, and whatever took the
// place next would run beside it. So the task waits for the node to return, or for a person to remove it.
func mayFillPlace(ctx context.Context, tx *ledger.Tx, t task.Task) (bool, error) {
	launched, err := tx.Launched(ctx, t)
	if err != nil || !launched || t.GoneSince != 0 {
		return false, err
	}
	if t.Queue == "" && t.IsToolCall() { // It works in the place of its agent.
		agent, _, err := tx.FindTask(ctx, t.ParentTaskID)
		return agent.Queue != "" && agent.Status.Active(), err
	}
	return t.Queue != "", nil
}
