// Package cron starts the runs of jobs when they are due.
//
// It remembers nothing about jobs. Each has its next due time in the ledger, and that
// moves on only in the transaction that stores the run.
package cron

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/fleet"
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

// Scheduler needs all of its exported parts.
type Scheduler struct {
	Ledger *ledger.Ledger
	// Fire gives the runs that are not skipped their work, and then calls Ledger.Fire.
	Fire func(ctx context.Context, j ledger.Job, runs []ledger.Run, next task.Time) error
	// Has reports whether a duty is this gateway's, as all are outside a fleet.
	Has func(duty string) bool
	Log *slog.Logger

	awake, lastLook task.Time
}

// Run fires jobs until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	changed, stop := s.Ledger.Watch(ledger.TopicJobs)
	defer stop()
	for failing := false; ctx.Err() == nil; {
		wait := longestWait
		var next task.Time
		var err error
		if s.Has(fleet.DutyCron) {
			next, err = s.Step(ctx)
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.Log.Warn("cannot start the jobs that are due; trying again", "error", err)
		}
		failing = err != nil
		if failing {
			wait = time.Second
		} else if next != 0 {
			wait = min(wait,
				time.Duration(min(next-s.Ledger.Now(), task.Time(longestWait.Milliseconds())))*time.Millisecond)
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
	now := s.Ledger.Now()
	gap := now - s.lastLook
	if gap < 0 || gap > task.Time(longestGap.Milliseconds()) {
		s.awake = now
	}
	s.lastLook = now
	next, err = s.Ledger.NextJobDue(ctx)
	if next == 0 || next > now {
		return next, err
	}
	due, err := s.Ledger.DueJobs(ctx, now, firedAtOnce)
	var group errgroup.Group
	for _, j := range due {
		group.Go(func() error { return s.fire(ctx, j, now) })
	}
	if err = errors.Join(err, group.Wait()); err != nil {
		return 0, err
	}
	return s.Ledger.NextJobDue(ctx)
}

func (s *Scheduler) fire(ctx context.Context, j ledger.Job, now task.Time) error {
	times, err := Times(j)
	if err != nil {
		err = s.pause(ctx, j, err)
	} else {
		runs, next := plan(j, times, s.awake, now)
		err = s.Fire(ctx, j, runs, next)
	}
	if errors.Is(err, ledger.ErrJobMoved) || errors.Is(err, ledger.ErrNotFound) {
		return nil // The next step sees it as it is.
	}
	return err
}

// pause takes a job that cannot run out of the others' way, by a failed run that alerts its owner.
func (s *Scheduler) pause(ctx context.Context, j ledger.Job, cause error) error {
	s.Log.Warn("a job is broken, and is paused", "job", j.ID, "error", cause)
	run := newRun(j.DueAt)
	run.Failure, run.Detail.Broken = cause.Error(), true
	return s.Fire(ctx, j, []ledger.Run{run}, cmp.Or(j.DueAt, s.Ledger.Now()))
}

// Times returns when a stored job is due, or why it is broken.
func Times(j ledger.Job) (schedule.Times, error) {
	switch {
	case j.Schedule.Kind == "":
		return nil, errors.New("its stored settings cannot be read; remove it, and add it again")
	case j.Enabled && j.DueAt <= 0:
		return nil, errors.New("its next due time cannot be read; errand cron enable works that out again")
	}
	return schedule.Of(j.ID, j.Schedule)
}
