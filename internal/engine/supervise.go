package engine

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// supervisor follows one attempt of one task to its end.
type supervisor struct {
	*Engine
	runner  Watcher
	id      task.ID
	attempt int

	runnerChanged <-chan struct{} // nil while the runner is not watched
	goneAt        time.Time       // when the runner was first seen to be gone, or zero
}

// supervise repeats step whenever the ledger or the runner has a change, until the attempt is over.
func (e *Engine) supervise(ctx context.Context, runner Watcher, t task.Task) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	committed, stop := e.Ledger.Watch(ledger.TopicTask(t.ID))
	defer stop()

	s := &supervisor{Engine: e, runner: runner, id: t.ID, attempt: t.Attempt}
	retry := failureBackoff
	for {
		wait, over, err := s.step(ctx)
		switch {
		case over:
			return
		case err != nil:
			if retry.Tries() == 0 { // Once for each run of failures.
				e.warn("cannot move a task on; trying again", err, "task", t.ID)
			}
			wait = retry.Next()
		default:
			retry.Reset()
		}
		select {
		case _, open := <-s.runnerChanged:
			if !open {
				s.runnerChanged = nil
			}
		case <-committed:
		case <-wakeAfter(wait):
		case <-ctx.Done():
			return
		}
	}
}

// step compares the ledger with the runner and does what is called for. wait is
// when to look again though nothing has changed, or zero for never.
func (s *supervisor) step(ctx context.Context) (wait time.Duration, over bool, err error) {
	t, err := s.Ledger.Task(ctx, s.id)
	if err != nil {
		return 0, errors.Is(err, ledger.ErrNotFound), err
	}
	if movable, ok := s.runner.(Movable); ok && !s.owns(t) {
		movable.Abandon(t)
	}
	if s.isOver(t) {
		return 0, true, nil
	}
	if t.PausedAt != 0 {
		return 0, false, nil // It is paused in the queue. The commit that claims it wakes this loop.
	}
	report := s.runner.Probe(ctx, t)
	if report.State == Unstarted {
		if report, err = s.start(ctx, t); err != nil {
			return 0, false, err
		}
	}
	// A cancel must get through even when the ledger cannot be written.
	forwardErr := s.forwardRequests(ctx, t, report)
	if t, err = s.record(ctx, t, report); err != nil {
		return 0, false, err
	}

	switch report.State {
	case Unstarted:
		return time.Millisecond, false, nil // Another probe held the attempt's lock as it was being started.
	case Alive, Unknown:
		s.goneAt = time.Time{}
		if s.runnerChanged == nil {
			s.runnerChanged = s.runner.Watch(ctx, t)
		}
	case Gone:
		return s.awaitLoss(ctx, t, report)
	}
	return 0, s.isOver(t), forwardErr
}

func (s *supervisor) isOver(t task.Task) bool {
	return !t.Status.Active() || t.Attempt != s.attempt || !s.owns(t)
}

// start begins the attempt, or ends it if it is not to begin.
func (s *supervisor) start(ctx context.Context, t task.Task) (Report, error) {
	end := task.Ending{Status: task.Cancelled, At: s.Ledger.Now()}
	executor, ok := s.runner.(Executor)
	if !ok || t.CancelRequestedAt != 0 {
		return Report{State: Ended, Ending: end}, nil
	}
	seam.At(seam.Claimed)
	err := executor.Start(ctx, t)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		end.Status, end.Error = task.Failed, refusal.Reason
		return Report{State: Ended, Ending: end}, nil
	}
	if err != nil {
		_, recordErr := s.Ledger.RecordStall(ctx, t, "a chance to start ("+err.Error()+")")
		return Report{}, errors.Join(err, recordErr)
	}
	s.Ledger.Wake(ledger.TopicLog(t.ID))
	return s.runner.Probe(ctx, t), nil
}

// forwardRequests passes on the cancel, the replies and the answers that the ledger holds and the work
// has not acted on.
func (s *supervisor) forwardRequests(ctx context.Context, t task.Task, report Report) error {
	executor, ok := s.runner.(Executor)
	if !ok || report.State != Alive {
		return nil
	}
	if t.CancelRequestedAt != 0 {
		seam.At(seam.CancelNoted)
		return executor.Cancel(ctx, t)
	}
	if steerable, ok := executor.(Steerable); ok && report.Progress.TakesReplies {
		if err := steerable.Steer(ctx, t, report.Progress); err != nil {
			return err
		}
	}
	open := map[string]bool{}
	for _, a := range report.Progress.Approvals {
		if a.Decision == "" {
			open[a.ID] = true
		}
	}
	if len(open) == 0 {
		return nil
	}
	stored, err := s.Ledger.Approvals(ctx, t.ID)
	for _, a := range stored {
		if a.Decision != "" && open[a.ID] {
			seam.At(seam.AnswerNoted)
			err = errors.Join(err, executor.Answer(ctx, t, a))
		}
	}
	return err
}

// awaitLoss waits out the grace period of a task whose runner is gone, and then gives it up.
func (s *supervisor) awaitLoss(
	ctx context.Context, t task.Task, report Report,
) (wait time.Duration, over bool, err error) {
	if s.isOver(t) {
		return 0, true, nil
	}
	if s.goneAt.IsZero() {
		s.goneAt = time.Now()
		// Its processes go at once, as nothing reads their output or enforces their time limit.
		if executor, ok := s.runner.(Executor); ok {
			executor.KillOrphans(t)
		}
	}
	// The second bound, by the monotonic clock, holds when the wall clock has been set back.
	wait = min(s.lostAt(t, report).Sub(s.Ledger.Now()), s.grace(report)-time.Since(s.goneAt))
	if wait > 0 {
		return wait, false, nil
	}
	err = s.giveUp(ctx, t, report)
	return 0, err == nil, err
}
