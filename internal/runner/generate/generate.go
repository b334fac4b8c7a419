// Package generate runs media jobs: tasks for which a provider makes images, video or music.
package generate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

const (
	// ticketSending is a task's ticket while a request that costs money may be on its way.
	ticketSending = "sending"
	// callTimeout bounds the calls that a cancel or a stop does not cut short.
	callTimeout = 30 * time.Second
)

var (
	errCancelled = errors.New("cancelled")
	errMoved     = errors.New("moved")
	errTimedOut  = errors.New("timed out")
)

// Options are a runner's parts.
type Options struct {
	Ledger *ledger.Ledger
	// Dir holds a directory for each task's files.
	Dir     string
	Config  func() *config.Config
	Secrets func() secret.Set
	Log     *slog.Logger
	// InGateway is false for a command that only looks.
	InGateway bool
}

// Runner is an engine.Executor.
type Runner struct {
	Options
	ctx     context.Context
	stop    context.CancelFunc
	working sync.WaitGroup

	mu   sync.Mutex
	jobs map[task.ID]*job
}

// job is a task that this process works on, or has the outcome of.
type job struct {
	cancel context.CancelCauseFunc
	report engine.Report // guarded by the runner's mu
}

var _ engine.Executor = (*Runner)(nil)

// New returns a runner that runs nothing yet.
func New(opts Options) *Runner {
	r := &Runner{Options: opts, jobs: map[task.ID]*job{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	return r
}

// Close stops the polling. The jobs go on at their providers, for the next gateway.
func (r *Runner) Close() {
	r.stop()
	r.working.Wait()
}

// Release forgets a task that has ended.
func (r *Runner) Release(id task.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.jobs, id)
}

// Abandon stops following a job, and leaves it running at its provider.
func (r *Runner) Abandon(t task.Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[t.ID]
	if j != nil {
		j.cancel(errMoved)
		delete(r.jobs, t.ID)
	}
}

// Probe says how a job stands. One that was cancelled while no gateway ran counts as
// alive, since its provider has yet to be told.
func (r *Runner) Probe(_ context.Context, t task.Task) engine.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[t.ID]
	switch {
	case j != nil:
		return j.report
	case !r.InGateway:
		return engine.Report{Reason: "only a gateway follows a media job"}
	case t.CancelRequestedAt != 0:
		return engine.Report{State: engine.Alive}
	}
	return engine.Report{State: engine.Unstarted}
}

// Watch has no channel of its own: a change wakes the task's topic.
func (*Runner) Watch(context.Context, task.Task) <-chan struct{} { return nil }

// TakesSlot is false: the provider does the work.
func (*Runner) TakesSlot() bool { return false }

// Start begins or resumes a job.
func (r *Runner) Start(_ context.Context, t task.Task) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobs[t.ID] != nil || r.ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancelCause(r.ctx)
	j := &job{cancel: cancel, report: engine.Report{State: engine.Alive}}
	r.jobs[t.ID] = j
	if t.CancelRequestedAt != 0 {
		cancel(errCancelled)
	}
	publish := func(report engine.Report) {
		r.mu.Lock()
		j.report = report
		r.mu.Unlock()
		r.Ledger.Wake(ledger.TopicTask(t.ID))
	}
	r.working.Go(func() {
		defer cancel(nil)
		end := r.run(ctx, t, func(summary string) {
			publish(engine.Report{
				State:    engine.Alive,
				Progress: ledger.Progress{At: r.Ledger.Now(), Summary: r.line(summary)},
			})
		})
		if r.ctx.Err() == nil {
			publish(engine.Report{State: engine.Ended, Ending: end})
		}
	})
	return nil
}

// Cancel stops a job, here and at its provider.
func (r *Runner) Cancel(ctx context.Context, t task.Task) error {
	err := r.Start(ctx, t)
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[t.ID]
	if j != nil {
		j.cancel(errCancelled)
	}
	return err
}

// Answer has nothing to pass on: a media job asks no permission.
func (*Runner) Answer(context.Context, task.Task, task.Approval) error { return nil }

// KillOrphans has nothing to end: a media job has no process.
func (*Runner) KillOrphans(task.Task) {}

func (r *Runner) line(text string) string { return plain.Cut(plain.Line(r.Secrets().Hide(text)), 500) }
