package shim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// leaseLook is the longest pause between looks at a lease, since timers stand still while the machine sleeps.
const leaseLook = time.Second

var errLeaseOver = errors.New("its node was out of touch with the fleet for too long to keep its place in the queue")

// withinLease runs work that has a place in a queue of a fleet. The other nodes give that place away when
// they have not heard from this one for its grace period, and the work must be gone by then. The shim sees
// to that, because the gateway may be the part that has failed.
func (s *shim) withinLease(ctx context.Context, run func(context.Context) rundir.Exit) rundir.Exit {
	if s.spec.Lease == nil {
		return run(ctx)
	}
	ctx, stop := context.WithCancelCause(ctx)
	returned := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		if !awaitEnd(*s.spec.Lease, returned) {
			return
		}
		stop(errLeaseOver)
		select {
		case <-time.After(time.Duration(s.spec.Lease.KillAfterMs) * time.Millisecond):
			s.killWork()
		case <-returned:
		}
	})
	exit := run(ctx)
	close(returned)
	watcher.Wait()
	stop(nil)
	if exit.Status != task.Succeeded && errors.Is(context.Cause(ctx), errLeaseOver) {
		exit.Status, exit.Cause, exit.LastLine = task.Lost, errLeaseOver.Error(), ""
	}
	return exit
}

// awaitEnd reports whether a lease is over before the work has returned.
func awaitEnd(lease rundir.Lease, returned <-chan struct{}) bool {
	var end time.Duration
	for {
		latest, err := lease.End()
		if err == nil { // If somebody has deleted the file, the next renewal brings it back.
			end = latest
		}
		left := end - proc.Uptime()
		if left <= 0 {
			return true
		}
		select {
		case <-time.After(min(left, leaseLook)):
		case <-returned:
			return false
		}
	}
}

// killWork ends the work's processes at once, with those of its kept agent.
func (s *shim) killWork() {
	tree := proc.Tree{Roots: s.processes.tree.Roots, Mark: s.processes.tree.Mark}
	if s.spec.Agent != nil && s.spec.Agent.Session != nil {
		tree.Mark = rundir.Session(s.spec.Agent.Session.Dir).Mark()
	}
	tree.End(0)
}
