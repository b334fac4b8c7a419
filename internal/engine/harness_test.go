package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/imported"
	"github.com/errand-run/errand/internal/runner/remote"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// world is an engine over a real ledger, in fake time, with work that the test plays.
type world struct {
	*engine.Engine
	t        *testing.T
	work     *work
	files    *files
	leases   *remote.Runner
	settings atomic.Pointer[config.Config]
	// skew is how far the wall clock is from the one that timers follow.
	skew atomic.Int64
	stop func()
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	ledgertest.EachInFakeTime(t, func(t *testing.T, open func(ledger.Options) *ledger.Ledger) {
		w := &world{t: t, files: &files{}, stop: func() {}}
		w.work = &work{reports: map[attempt]engine.Report{}, watchers: map[attempt]chan struct{}{}}
		w.settings.Store(config.Default())
		l := open(ledger.Options{
			Retention: func() task.Retention { return w.settings.Load().Retention() },
			Now:       func() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) },
		})
		defer func() { w.stop() }()
		w.build(l)
		test(t, w)
	})
}

func (w *world) build(l *ledger.Ledger) {
	w.leases = remote.New(l)
	w.Engine = engine.New(engine.Options{
		Ledger: l, Files: w.files, Config: w.settings.Load, Log: slog.New(slog.DiscardHandler),
		Runners: map[task.Runner]engine.Runner{
			task.RunnerProcess: w.work, toyRunner: w.work, task.RunnerRemote: w.leases,
			task.RunnerImported: imported.Runner{InGateway: true},
		},
	})
}

// start runs a new engine in place of any that runs, as a new gateway would.
func (w *world) start() {
	w.stop()
	w.build(w.Ledger)
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { check(w.Run(ctx)) })
	w.stop = func() { cancel(); running.Wait() }
	synctest.Wait()
}

func (w *world) configure(edit func(*config.Config)) {
	settings := *w.settings.Load()
	edit(&settings)
	w.settings.Store(&settings)
	w.Ledger.WakeAll()
}

// pass lets fake time go by, and the engine do all that it then has to.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// jump sets the wall clock, of which timers notice nothing. So does a suspend.
func (w *world) jump(d time.Duration) { w.skew.Add(int64(d)) }

func (w *world) submit(id task.ID, retries int) {
	must(w.Ledger.Admit(w.t.Context(), ledger.Admission{
		Task:    record(id, task.RunnerProcess),
		Request: &task.Request{Retries: retries},
	}))
	synctest.Wait()
}

func record(id task.ID, runner task.Runner) task.Task {
	return task.Task{ID: id, Runtime: task.CLI, Runner: runner, Notify: task.Silent, OwnerKey: "me", Text: "work"}
}

func (w *world) want(id task.ID, status task.Status) task.Task {
	w.t.Helper()
	synctest.Wait()
	got, err := w.Ledger.Task(w.t.Context(), id)
	if err != nil || got.Status != status {
		w.t.Fatalf("task %s is %q (%v), want %s: %+v", id, got.Status, err, status, got)
	}
	return got
}

func (w *world) wantCalls(want ...string) {
	w.t.Helper()
	synctest.Wait()
	w.work.mu.Lock()
	defer w.work.mu.Unlock()
	got := slices.Compact(w.work.calls)
	if !slices.Equal(got, want) {
		w.t.Errorf("calls = %q, want %q", got, want)
	}
	w.work.calls = nil
}

var (
	gone      = engine.Report{State: engine.Gone, Reason: "it was killed"}
	succeeded = engine.Report{State: engine.Ended, Ending: task.Ending{Status: task.Succeeded}}
	failed    = engine.Report{State: engine.Ended, Ending: task.Ending{Status: task.Failed, Error: "exit 1"}}
)

// toyRunner is a runner that no part of errand has heard of.
const toyRunner task.Runner = "toy"

type attempt struct {
	id task.ID
	n  int
}

// work is an engine.Executor that does as the test says, and notes what it is asked.
type work struct {
	mu       sync.Mutex
	reports  map[attempt]engine.Report
	watchers map[attempt]chan struct{}
	calls    []string
	startErr error
	// needsNoSlot is set before the engine starts.
	needsNoSlot bool
	// onKillOrphans, if set, is called once in place of killing orphans.
	onKillOrphans func()
}

// report changes how a task's first attempt stands, and tells whoever watches it.
func (k *work) report(id task.ID, r engine.Report) {
	first := attempt{id, 1}
	k.mu.Lock()
	k.reports[first] = r
	news := k.watchers[first]
	if news != nil {
		close(news)
		delete(k.watchers, first)
	}
	k.mu.Unlock()
	synctest.Wait()
}

func (k *work) failStarts(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.startErr = err
}

func (k *work) note(call string, t task.Task) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.calls = append(k.calls, fmt.Sprintf("%s %s/%d", call, t.ID, t.Attempt))
}

func (k *work) Probe(_ context.Context, t task.Task) engine.Report {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r, ok := k.reports[attempt{t.ID, t.Attempt}]; ok {
		return r
	}
	return engine.Report{State: engine.Unstarted}
}

func (k *work) Watch(_ context.Context, t task.Task) <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	news := make(chan struct{})
	k.watchers[attempt{t.ID, t.Attempt}] = news
	return news
}

func (k *work) TakesSlot() bool { return !k.needsNoSlot }

func (k *work) Start(_ context.Context, t task.Task) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.startErr == nil {
		k.reports[attempt{t.ID, t.Attempt}] = engine.Report{State: engine.Alive}
		k.calls = append(k.calls, fmt.Sprintf("start %s/%d", t.ID, t.Attempt))
	}
	return k.startErr
}

func (k *work) Cancel(_ context.Context, t task.Task) error {
	k.note("cancel", t)
	return nil
}

func (k *work) Answer(_ context.Context, t task.Task, a task.Approval) error {
	k.note(string(a.Decision), t)
	return nil
}

func (k *work) KillOrphans(t task.Task) {
	k.note("orphans", t)
	k.mu.Lock()
	hook := k.onKillOrphans
	k.onKillOrphans = nil
	k.mu.Unlock()
	if hook != nil {
		hook()
	}
}

// files is an engine.Files in which one task's files cannot be removed.
type files struct {
	stuck    task.ID
	searches atomic.Int32
}

func (f *files) Remove(id task.ID) error {
	if id == f.stuck {
		return fmt.Errorf("remove %s: permission denied", id)
	}
	return nil
}

func (*files) Forget(context.Context, time.Duration) error { return nil }

func (f *files) Leftovers(context.Context) ([]task.ID, error) {
	f.searches.Add(1)
	return nil, nil
}

func (f *files) Tidy(context.Context, task.ID) error { return nil }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
