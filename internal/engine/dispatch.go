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
		case <-after(wait):
		case <-ctx.Done():
			return
		}
	}
}

// fillSlots returns how long it is until a task becomes due, or zero if only a
// change to the queue can bring more work.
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
		free, err := e.freeSlots(ctx, lane)
		if err != nil {
			return 0, err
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
		if len(claimed) == free && lane != task.LaneFree {
			return 0, e.Queue.Decline(ctx, lane)
		}
	}
}

func (e *Engine) freeSlots(ctx context.Context, lane task.Lane) (int, error) {
	free := e.Config().Gateway.MaxRunning
	switch lane {
	case task.LaneFree:
		return claimedAtOnce, nil
	case task.LaneCron:
		free = e.Config().Cron.MaxRunning
	}
	working, err := e.Ledger.Working(ctx, lane)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range working {
		if e.parked[id] == 0 {
			free--
		}
	}
	return free, err
}

// Park frees a task's slot while it waits for another task, which might otherwise
// never get one. This need not survive a crash: the waiting call is made again.
func (e *Engine) Park(id task.ID) (unpark func()) {
	e.mu.Lock()
	e.parked[id]++
	e.mu.Unlock()
	for _, lane := range task.Lanes() {
		e.Ledger.Wake(ledger.TopicQueue(lane))
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.parked[id]--
		if e.parked[id] == 0 {
			delete(e.parked, id)
		}
	}
}
