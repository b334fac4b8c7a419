package process

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

// leaseFor returns the lease within which an attempt must run, or nil if it fills no place in a queue of a fleet.
func (r *Runner) leaseFor(ctx context.Context, t task.Task) (*rundir.Lease, error) {
	if r.Lease == nil {
		return nil, nil
	}
	queue := t.Queue
	if queue == "" && (t.IsToolCall() || t.IsAgentsCheck()) { // It works in the place of its agent.
		agent, _, err := r.Store.Ledger.FindTask(ctx, t.ParentTaskID)
		if err != nil {
			return nil, err
		}
		queue = agent.Queue
	}
	if queue == "" {
		return nil, nil
	}
	lease := r.Lease()
	if !lease.IsValid() {
		return nil, errors.New("this node has yet to renew its lease")
	}
	return &lease, nil
}
