// Package remote follows work that another program runs and reports. Such work is
// alive while it renews its lease.
//
// A lease is timed by the gateway while that is awake, never by the wall clock.
// Time in which that program could not have reported, because the gateway was
// down or the machine asleep, does not count against it.
package remote

import (
	"context"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// ticksPerLease is how finely a lease is counted down. However long the gateway
// is frozen, that costs one tick.
const ticksPerLease = 8

// Runner is an engine.Watcher.
type Runner struct {
	ledger *ledger.Ledger

	mu     sync.Mutex
	leases map[task.ID]*lease
}

var _ engine.Watcher = (*Runner)(nil)

type lease struct {
	length  time.Duration
	renewed chan struct{}
	ranOut  chan struct{}
}

// New returns a runner that times no lease yet.
func New(l *ledger.Ledger) *Runner { return &Runner{ledger: l, leases: map[task.ID]*lease{}} }

func (r *Runner) lease(id task.ID) *lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leases[id]
}

// Probe says whether the lease holds.
func (r *Runner) Probe(_ context.Context, t task.Task) engine.Report {
	l := r.lease(t.ID)
	if l == nil {
		return engine.Report{State: engine.Unknown, Reason: "only a running gateway times its lease"}
	}
	select {
	case <-l.ranOut:
		// The lease was its grace period.
		return engine.Report{State: engine.Ended, Ending: task.Ending{
			Status: task.Lost, At: r.ledger.Now(),
			Error: "its lease ran out: nothing was reported for " + plain.Duration(l.length),
		}}
	default:
		return engine.Report{State: engine.Alive}
	}
}

// Watch gives the task a full lease and counts it down.
func (r *Runner) Watch(ctx context.Context, t task.Task) <-chan struct{} {
	length, err := r.ledger.Lease(ctx, t.ID)
	l := &lease{length: length, renewed: make(chan struct{}, 1), ranOut: make(chan struct{})}
	if err != nil || length <= 0 {
		time.AfterFunc(5*time.Second, func() { close(l.ranOut) }) // Stay Unknown, and try again then.
		return l.ranOut
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases[t.ID] = l
	context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.leases, t.ID)
	})
	go l.countDown(ctx, func() bool {
		if r.ledger.Node() == "" {
			return false
		}
		// In a fleet a report may go to any node, and none can be made while the database is away.
		before := t.LastEventAt
		now, err := r.ledger.Task(ctx, t.ID)
		t.LastEventAt = max(before, now.LastEventAt)
		return err != nil || now.LastEventAt > before
	})
	return l.ranOut
}

func (l *lease) countDown(ctx context.Context, renewedElsewhere func() bool) {
	for left := ticksPerLease; left > 0; {
		select {
		case <-l.renewed:
			left = ticksPerLease
		case <-time.After(l.length / ticksPerLease):
			if renewedElsewhere() {
				left = ticksPerLease
			} else if len(l.renewed) == 0 { // A report that came with the tick wins.
				left--
			}
		case <-ctx.Done():
			return
		}
	}
	close(l.ranOut)
}

// Renew starts the task's lease afresh.
func (r *Runner) Renew(id task.ID) {
	l := r.lease(id)
	if l != nil {
		select {
		case l.renewed <- struct{}{}:
		default:
		}
	}
}
