// Package generate backs the tasks that have a provider make images, video or music.
package generate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

const (
	// sending is a task's ticket while a request that costs money may be on its way.
	sending = "sending"
	// callTime bounds the calls that a cancel or a stop does not cut short.
	callTime = 30 * time.Second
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

// LetGo stops following a job, and leaves it running at its provider.
func (r *Runner) LetGo(t task.Task) {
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

// Watch has no channel of its own: news wakes the task's topic.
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
	tell := func(report engine.Report) {
		r.mu.Lock()
		j.report = report
		r.mu.Unlock()
		r.Ledger.Wake(ledger.TopicTask(t.ID))
	}
	r.working.Go(func() {
		defer cancel(nil)
		end := r.run(ctx, t, func(news string) {
			tell(engine.Report{
				State:    engine.Alive,
				Progress: ledger.Progress{At: r.Ledger.Now(), Summary: r.line(news)},
			})
		})
		if r.ctx.Err() == nil {
			tell(engine.Report{State: engine.Ended, Ending: end})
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

// EndStrays has nothing to end: a media job has no process.
func (*Runner) EndStrays(task.Task) {}

func (r *Runner) line(text string) string { return plain.Cut(plain.Line(r.Secrets().Hide(text)), 500) }

// Order is a media request as a provider's client takes it.
type Order struct {
	provider media.Provider
	request  media.Request
}

// Prepare checks a request against the settings, before anything is paid for.
func Prepare(settings *config.Config, kind string, r task.Request) (Order, error) {
	if r.Media == nil {
		return Order{}, errors.New("the request names no media")
	}
	p, name, err := settings.Model(r.Media.Model)
	if err != nil {
		return Order{}, err
	}
	if model.API(p.API) == model.Responses {
		p.API = string(media.OpenAI) // Its images API is the same.
	}
	o := Order{
		media.Provider{
			Name:    p.Name,
			API:     media.API(p.API),
			BaseURL: p.BaseURL,
			Key:     strings.TrimSpace(settings.Getenv(p.APIKeyEnv)),
			KeyEnv:  p.APIKeyEnv,
		},
		media.Request{
			Kind: media.Kind(strings.TrimSuffix(kind, "_generation")), Model: name, Prompt: r.Prompt,
			Count: r.Media.Count, Size: r.Media.Size,
			AspectRatio: r.Media.AspectRatio, DurationSeconds: r.Media.DurationSeconds, Lyrics: r.Media.Lyrics,
			Inputs: falInputs(settings.FalModel(name)),
		},
	}
	return o, media.Check(o.provider, o.request)
}

func falInputs(m config.FalModel) media.FalInputs {
	return media.FalInputs{
		Fixed: m.Inputs, Prompt: m.PromptField, Lyrics: m.LyricsField,
		Duration: m.DurationField, DurationForm: media.DurationForm(m.DurationForm),
		Size: m.SizeField, SizeForm: media.SizeForm(m.SizeForm),
	}
}

// errInDoubt is for a request whose answer a crash has cost.
var errInDoubt = errors.New("the gateway stopped while its request was with the provider, " +
	"and errand does not send it again, as that could be paid for twice")

func (r *Runner) run(ctx context.Context, t task.Task, progress func(string)) task.Ending {
	var request task.Request
	err := r.patiently(func() (err error) { request, err = r.Ledger.Request(r.ctx, t.ID); return err })
	var order Order
	if err == nil {
		order, err = Prepare(r.Config(), t.Kind, request)
	}
	if err != nil {
		return task.Ending{Status: task.Failed, Error: r.line(err.Error())}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.StartedAt.Add(request.Timeout()).Sub(r.Ledger.Now()), errTimedOut)
	defer cancel()
	target := media.Target{
		Dir: filepath.Join(r.Dir, string(t.ID)), Name: cmp.Or(request.Media.Filename, string(order.request.Kind)),
		MaxBytes: r.Config().Tasks.MediaLimit.Bytes,
	}
	files, ticket, err := r.obtain(ctx, t.ID, order, target, progress)

	var end task.Ending
	cause := context.Cause(ctx)
	switch {
	case err == nil:
		return task.Ending{
			Status:  task.Succeeded,
			Files:   files,
			Summary: "made " + describe.Count(len(files), "file", "files"),
		}
	case errors.Is(err, errInDoubt):
		return task.Ending{Status: task.Lost, Error: err.Error()}
	case errors.Is(cause, errCancelled):
		end = task.Ending{Status: task.Cancelled}
	case errors.Is(cause, errTimedOut):
		end = task.Ending{Status: task.TimedOut, Error: "timed out after " + describe.Duration(request.Timeout())}
	default:
		return task.Ending{Status: task.Failed, Error: r.line(err.Error())}
	}
	if ticket != nil {
		ctx, cancel := context.WithTimeout(r.ctx, callTime)
		defer cancel()
		if err := media.Cancel(ctx, order.provider, *ticket); err != nil {
			end.Note = r.line("the provider could not be told to stop: " + err.Error())
		}
	}
	return end
}

// obtain gets a job's files, sending its request only if that was never sent. It also
// returns the provider's ticket, if there is one.
func (r *Runner) obtain(ctx context.Context, id task.ID, o Order, target media.Target, progress func(
	string,
)) ([]string, *media.Ticket, error) {
	var stored string
	err := r.patiently(func() (err error) { stored, err = r.Ledger.Ticket(r.ctx, id); return err })
	if err != nil {
		return nil, nil, err
	}
	var ticket media.Ticket
	switch {
	case stored == "":
		if err := cmp.Or(ctx.Err(), r.saveTicket(r.ctx, id, sending)); err != nil {
			return nil, nil, err
		}
		if o.provider.API == media.OpenAI {
			progress("waiting for the provider")
			files, err := media.Generate(ctx, o.provider, o.request, target)
			return files, nil, err
		}
		if ticket, err = r.submit(ctx, id, o); err != nil {
			return nil, nil, err
		}
	case json.Unmarshal([]byte(stored), &ticket) != nil:
		return nil, nil, errInDoubt
	}
	if errors.Is(context.Cause(ctx), errTimedOut) && stored != "" {
		// The time ran out while no gateway looked, and the files may have been ready since.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(r.ctx, callTime)
		defer cancel()
	}
	files, err := media.Collect(ctx, o.provider, o.request, ticket, target, progress)
	return files, &ticket, err
}

// submit is not cut short: without its answer, the job could be neither collected nor cancelled.
func (r *Runner) submit(ctx context.Context, id task.ID, o Order) (media.Ticket, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTime)
	defer cancel()
	ticket, err := media.Submit(ctx, o.provider, o.request)
	if err != nil {
		return ticket, err
	}
	data, _ := json.Marshal(ticket) // It is all text.
	if err := r.saveTicket(context.WithoutCancel(ctx), id, string(data)); err != nil {
		r.Log.Warn("cannot store a media job's request id, so a restart would lose the job", "task", id, "error", err)
	}
	return ticket, nil
}

func (r *Runner) saveTicket(ctx context.Context, id task.ID, ticket string) error {
	return r.patiently(func() error { return r.Ledger.SaveTicket(ctx, id, ticket) })
}

// patiently repeats a use of the ledger for as long as its database is away.
func (r *Runner) patiently(use func() error) error {
	for {
		if err := use(); !errors.Is(err, ledger.ErrUnreachable) || !pace.Sleep(r.ctx, time.Second) {
			return err
		}
	}
}
