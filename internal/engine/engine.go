// Package engine moves tasks through their lives: it starts what is queued,
// follows what runs, adopts what an earlier gateway left, and sweeps.
//
// It keeps no state that matters. Whatever it does follows from the ledger and
// from what the runners report, so a crash at any point is just a pause.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// Options are an engine's parts.
type Options struct {
	Ledger *ledger.Ledger
	// Queue is where work comes from. The default is the ledger.
	Queue    Queue
	Runners  map[task.Runner]Runner
	Files    Files
	Sessions Sessions
	Config   func() *config.Config
	Log      *slog.Logger
	// Share gives the other nodes of a fleet what an attempt has left on this one. It comes
	// before the end is recorded, so that all is there when the end is reported.
	Share func(context.Context, task.Task, task.Ending) error
}

// Engine is idle until Run. Without Run it still serves CatchUp and sweeps, as a
// command with no gateway needs.
type Engine struct {
	Options
	// follow hands tasks to Run.
	follow   chan task.Task
	sweeping sync.Mutex
	// supervised holds the attempts that have a supervisor. That starts the work, so there must be
	// only one for each.
	supervised sync.Map

	mu     sync.Mutex
	parked map[task.ID]int // tasks that wait for other tasks, and how many times over
}

type attempt struct {
	id task.ID
	n  int
}

// New returns an engine.
func New(opts Options) *Engine {
	if opts.Queue == nil {
		opts.Queue = opts.Ledger
	}
	if opts.Share == nil {
		opts.Share = func(context.Context, task.Task, task.Ending) error { return nil }
	}
	return &Engine{Options: opts, follow: make(chan task.Task), parked: map[task.ID]int{}}
}

// Run does the gateway's work until ctx ends. Work that is running goes on after
// that. The error is for a ledger that cannot be read at the start.
func (e *Engine) Run(ctx context.Context) error {
	adopted, err := e.Ledger.Underway(ctx)
	if err != nil {
		return err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	supervise := func(t task.Task) {
		runner, ok := e.Runners[t.Runner].(Watcher)
		if !ok || !e.owns(t) {
			return
		}
		key := attempt{t.ID, t.Attempt}
		_, taken := e.supervised.LoadOrStore(key, true)
		if !taken {
			wg.Go(func() {
				defer e.supervised.Delete(key)
				e.supervise(ctx, runner, t)
			})
		}
	}
	for _, t := range adopted {
		supervise(t)
	}
	for _, lane := range task.Lanes() {
		wg.Go(func() { e.dispatch(ctx, lane, supervise) })
	}
	wg.Go(func() { e.sweepRegularly(ctx) })
	wg.Go(func() { e.breakDeadlocks(ctx) })
	if e.inFleet() {
		wg.Go(func() { e.reconcileWithFleet(ctx) })
	}
	for {
		select {
		case t := <-e.follow:
			supervise(t)
		case <-ctx.Done():
			return nil
		}
	}
}

func (e *Engine) inFleet() bool { return e.Ledger.Node() != "" }

// owns reports whether a task's attempt is this gateway's to run.
func (e *Engine) owns(t task.Task) bool { return t.Node == e.Ledger.Node() }

// Follow has a running engine supervise a task that did not come through the queue.
func (e *Engine) Follow(ctx context.Context, t task.Task) {
	select {
	case e.follow <- t:
	case <-ctx.Done(): // The next sweep, or the next gateway, finds it.
	}
}

// CatchUp records what the runners have to tell, for a reader that has no gateway
// to do it. It starts nothing, ends no process and calls nothing lost. It
// returns how many tasks cannot go on without a gateway.
func (e *Engine) CatchUp(ctx context.Context) (stuck int, err error) {
	tasks, err := e.Ledger.Underway(ctx)
	if err != nil {
		return 0, err
	}
	var writes errgroup.Group // Side by side, so that they share their commits.
	for _, t := range tasks {
		if _, ok := e.Runners[t.Runner].(Watcher); !ok || !e.owns(t) {
			continue
		}
		report := e.probe(ctx, t)
		goesOnAlone := report.State == Ended || report.State == Alive && t.CancelRequestedAt == 0
		if !goesOnAlone {
			stuck++
		}
		writes.Go(func() error {
			_, err := e.record(ctx, t, report)
			return err
		})
	}
	return stuck, writes.Wait()
}

func (e *Engine) probe(ctx context.Context, t task.Task) Report {
	if !t.IsOn(e.Ledger.Node()) {
		return Report{State: Unknown, Reason: "it is on the node " + t.Node}
	}
	runner, ok := e.Runners[t.Runner]
	if !ok {
		return Report{State: Unknown, Reason: "this errand does not know what runs it"}
	}
	return runner.Probe(ctx, t)
}

// record stores what a report says.
func (e *Engine) record(ctx context.Context, t task.Task, r Report) (task.Task, error) {
	switch {
	case r.State == Alive:
		return e.Ledger.RecordProgress(ctx, t, r.Progress)
	case r.State == Gone && t.GoneSince == 0:
		return e.Ledger.RecordGone(ctx, t, r.Reason)
	case r.State != Ended:
		return t, nil
	}
	if err := e.Share(ctx, t, r.Ending); err != nil {
		return t, err
	}
	seam.At(seam.OutcomeRead)
	defer seam.At(seam.Finished)
	return e.Ledger.EndAttempt(ctx, t, r.Ending, r.Progress)
}

// grace returns how long a task's runner may be gone before the task is given up.
func (e *Engine) grace(r Report) time.Duration {
	if r.Certain {
		return 0
	}
	return max(e.Config().Tasks.LostAfter.Duration, r.MinGrace)
}

// lostAt returns when a task whose runner is gone is given up.
func (e *Engine) lostAt(t task.Task, r Report) task.Time {
	if t.CancelRequestedAt != 0 || r.Certain {
		return 0 // Nobody is waiting for it to come back.
	}
	return cmp.Or(r.Since, t.GoneSince, e.Ledger.Now()).Add(e.grace(r))
}

// giveUp ends the attempt of a task whose runner is gone, and its processes first,
// so that none goes on running for a task that has ended.
func (e *Engine) giveUp(ctx context.Context, t task.Task, r Report) error {
	// A sweep's plan may be old by now. If the next attempt has begun, its
	// processes would be taken for this one's orphans.
	current, err := e.Ledger.Task(ctx, t.ID)
	if err != nil || current.Attempt != t.Attempt || !current.Status.Active() {
		return err
	}
	if executor, ok := e.Runners[t.Runner].(Executor); ok {
		executor.KillOrphans(t)
	}
	seam.At(seam.StraysEnded)
	end := task.Ending{Status: task.Lost, At: e.Ledger.Now(), Error: r.Reason}
	if t.CancelRequestedAt != 0 {
		end.Status = task.Cancelled
	}
	_, err = e.record(ctx, t, Report{State: Ended, Ending: end})
	return err
}

// warn logs an error that is not just the gateway stopping, or an outage of the database,
// which the fleet logs once for all.
func (e *Engine) warn(what string, err error, args ...any) {
	if !errors.Is(err, context.Canceled) && !errors.Is(err, ledger.ErrUnreachable) {
		e.Log.Warn(what, append(args, "error", err)...)
	}
}

// failureBackoff spaces the tries of something that keeps failing, such as a write to a full disk.
var failureBackoff = pace.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}

// wakeAfter is time.After for a wait by the wall clock, and never fires if d is zero. It fires
// within a minute, since a timer does not notice a suspend or a change of the clock.
func wakeAfter(d time.Duration) <-chan time.Time {
	if d == 0 {
		return nil
	}
	return time.After(min(d, time.Minute))
}
