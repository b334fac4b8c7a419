package engine

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// abandonedPause is the pause between looks at an abandoned attempt that has been told to stop.
const abandonedPause = 100 * time.Millisecond

// reconcileWithFleet brings a node of a fleet in line with the ledger at each beat of its lease. Other
// nodes give it tasks and take them away, and a claim can commit though its answer was lost.
func (e *Engine) reconcileWithFleet(ctx context.Context) {
	beat, stop := e.Ledger.Watch(ledger.TopicRenewed)
	defer stop()
	for {
		mine, err := e.Ledger.UnderwayHere(ctx)
		for _, t := range mine {
			e.Follow(ctx, t)
		}
		abandoned, stopErr := fleet.AbandonedAttempts(ctx, e.Ledger.Reader)
		for _, t := range abandoned {
			stopErr = errors.Join(stopErr, e.stopAbandoned(ctx, t))
		}
		var wait time.Duration
		if err = errors.Join(err, stopErr); err != nil {
			e.warn("cannot compare this node's work with the ledger", err)
		} else if len(abandoned) > 0 {
			wait = abandonedPause
		}
		select {
		case <-beat:
		case <-wakeAfter(wait):
		case <-ctx.Done():
			return
		}
	}
}

// stopAbandoned takes one step towards the end of an attempt that was given up without this node.
func (e *Engine) stopAbandoned(ctx context.Context, t task.Task) error {
	executor, ok := e.Runners[t.Runner].(Executor)
	_, supervised := e.supervised.Load(attempt{t.ID, t.Attempt})
	if supervised || !ok {
		return nil // Its supervisor may be about to launch it, and leaves at its next step.
	}
	var end *task.Ending
	report := executor.Probe(ctx, t)
	switch report.State {
	case Alive:
		return executor.Cancel(ctx, t)
	case Ended:
		if err := e.Share(ctx, t, report.Ending); err != nil {
			return err
		}
		end = &report.Ending
	case Gone:
		if t.Status.Terminal() { // The processes of a later attempt have the same mark.
			executor.KillOrphans(t)
		}
	}
	if err := fleet.SettleAbandoned(ctx, e.Ledger, t, end); err != nil {
		return err
	}
	return e.Files.Tidy(ctx, t.ID)
}
