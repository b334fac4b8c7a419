package engine

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// claimedAtOnce keeps a transaction short in the lane that has no limit.
const claimedAtOnce = 64

// Queue hands out the tasks that are next in line.
type Queue interface {
	// NextDue returns when the first task may start, if there is one.
	NextDue(ctx context.Context, lane task.Lane) (due task.Time, found bool, err error)
	// Claim marks up to n tasks as running and returns them.
	Claim(ctx context.Context, lane task.Lane, n int) ([]task.Task, error)
	// Decline says that there may be work for which this gateway has no slot.
	Decline(ctx context.Context, lane task.Lane) error
}

// dispatch keeps a lane's free slots filled from the queue.
func (e *Engine) dispatch(ctx context.Context, lane task.Lane, supervise func(task.Task)) {
	changed, stop := e.Ledger.Watch(ledger.TopicQueue(lane))
	defer stop()
	queuesChanged, stopQueues := e.Ledger.Watch(ledger.TopicQueues)
	defer stopQueues()
	retry := failureBackoff
	for {
		wait, err := e.fillSlots(ctx, lane, supervise)
		if err != nil {
			if retry.Tries() == 0 { // Once for each run of failures.
				e.warn("cannot start queued work; trying again", err)
			}
			wait = retry.Next()
		} else {
			retry.Reset()
		}
		select {
		case <-changed:
		case <-queuesChanged:
		case <-wakeAfter(wait):
		case <-ctx.Done():
			return
		}
	}
}

// fillSlots starts as many of a lane's tasks as it has room for. It returns how long it is until
// the next becomes due, or zero if only a change to the queue can bring more work.
func (e *Engine) fillSlots(ctx context.Context, lane task.Lane, supervise func(task.Task)) (time.Duration, error) {
	for {
		due, found, err := e.Queue.NextDue(ctx, lane)
		if !found {
			return 0, err
		}
		wait := due.Sub(e.Ledger.Now())
		if wait > 0 {
			return wait, nil
		}
		free := claimedAtOnce
		limit, limited := e.laneLimit(lane)
		if limited {
			used, err := e.usedSlots(ctx, lane)
			if err != nil {
				return 0, err
			}
			free = limit - used
		}
		if free <= 0 {
			return 0, e.Queue.Decline(ctx, lane)
		}
		claimed, err := e.Queue.Claim(ctx, lane, free)
		if err != nil {
			return 0, err
		}
		for _, t := range claimed {
			supervise(t)
		}
		if limited && len(claimed) == free {
			return 0, e.Queue.Decline(ctx, lane)
		}
	}
}
