package cron

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	// longestWait bounds a timer, which knows nothing of a suspend or of a clock that is set.
	longestWait = 5 * time.Second
	// longestGap is the time between two looks at the clock beyond which the machine
	// counts as having slept.
	longestGap = longestWait + 10*time.Second
	// firedAtOnce is how many jobs are fired side by side, and so share their commits.
	firedAtOnce = 64
)

// Scheduler fires jobs when they are due. It remembers nothing about them: each has its next due
// time in the ledger.
type Scheduler struct {
	Jobs *Jobs
	// OnDuty reports whether this gateway is the one of its fleet that fires jobs.
	OnDuty func() bool
	Log    *slog.Logger

	awakeSince, lastLook task.Time
}

// Run fires jobs until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	changed, stop := s.Jobs.Ledger.Watch(TopicJobs)
	defer stop()
	for failing := false; ctx.Err() == nil; {
		var next task.Time
		var err error
		if s.OnDuty() {
			next, err = s.Step(ctx)
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.Log.Warn("cannot start the jobs that are due; trying again", "error", err)
		}
		failing = err != nil
		wait := longestWait
		if failing {
			wait = time.Second
		} else if next != 0 {
			now := s.Jobs.Ledger.Now()
			wait = min(next, now.Add(longestWait)).Sub(now)
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// Step fires jobs that are due. It returns when the next is, which may be now, or zero
// if none ever is.
func (s *Scheduler) Step(ctx context.Context) (next task.Time, err error) {
	l := s.Jobs.Ledger
	now := l.Now()
	if now < s.lastLook || now > s.lastLook.Add(longestGap) {
		s.awakeSince = now
	}
	s.lastLook = now
	next, err = nextDue(ctx, l.Reader)
	if next == 0 || next > now {
		return next, err
	}
	due, err := dueJobs(ctx, l.Reader, now, firedAtOnce)
	if err != nil {
		return 0, err
	}
	pauses, err := l.Pauses(ctx) // After the jobs, so as to have the resume that made them due.
	if err != nil {
		return 0, err
	}
	var group errgroup.Group
	for _, j := range due {
		group.Go(func() error { return s.fire(ctx, j, pauses.HeldUntil(j.Queue, now), now) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return nextDue(ctx, l.Reader)
}

func (s *Scheduler) fire(ctx context.Context, j job, heldUntil, now task.Time) error {
	times, err := j.times()
	if err == nil {
		skipped, next := skipPaused(j, times, heldUntil)
		if skipped != nil {
			return s.Jobs.fire(ctx, j, []*run{skipped}, next)
		}
		runs, next := dueRuns(j, times, s.awakeSince, now)
		if j.Schedule.Kind.IsTrigger() {
			next = ledger.Never // It stays enabled for the next boot.
		}
		return s.Jobs.fire(ctx, j, runs, next)
	}
	// The end of this run pauses the job and alerts its owner, so it does not stay due for ever.
	s.Log.Warn("a job is broken, and is paused", "job", j.ID, "error", err)
	r := newRun(j.dueAt)
	r.failure, r.detail.Broken = err.Error(), true
	return s.Jobs.fire(ctx, j, []*run{r}, cmp.Or(j.dueAt, now))
}

// times returns when a stored job is due, or why it is broken.
func (j job) times() (schedule.Times, error) {
	switch {
	case j.Schedule.Kind == "":
		return nil, errors.New("its stored settings cannot be read; remove it, and add it again")
	case j.Enabled && j.dueAt <= 0:
		return nil, errors.New("its next due time cannot be read; errand cron enable works that out again")
	}
	return schedule.Of(j.ID, j.Schedule)
}
