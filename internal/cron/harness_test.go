package cron_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

const day = 24 * time.Hour

// world has jobs on a ledger with a fake clock. Nothing runs in it: a test starts and ends each run.
type world struct {
	World
	jobs      *cron.Jobs
	scheduler *cron.Scheduler
}

func onBoth(t *testing.T, test func(*testing.T, *world)) {
	OnBoth(t, func(t *testing.T, w World) { test(t, newWorld(t, w.Fixture)) })
}

func newWorld(t *testing.T, f *Fixture) *world {
	root, settings := home.Root(t.TempDir()), config.Default()
	w := &world{World: NewWorld(t, f)}
	w.OK(root.Create())
	w.jobs = &cron.Jobs{
		Ledger: f.Ledger, Root: root,
		Config:      func() *config.Config { return settings },
		Refresh:     func(context.Context, []task.Task) error { return nil },
		GatewayRuns: func(context.Context) (bool, error) { return true, nil },
	}
	w.jobs.Admission = &admission.Admitter{
		Ledger: f.Ledger, Config: w.jobs.Config,
		Files:         &process.Store{Runs: root.Runs(), Ledger: f.Ledger},
		Secrets:       func() secret.Set { return nil },
		Environ:       func() []string { return []string{"PATH=/bin"} },
		ResolveOrigin: func(o task.Origin) (task.Origin, error) { return o, nil },
	}
	w.restart()
	return w
}

// restart replaces the scheduler, as a new gateway would.
func (w *world) restart() {
	w.scheduler = &cron.Scheduler{Jobs: w.jobs, Log: slog.New(slog.DiscardHandler)}
}

func every(period time.Duration) task.Schedule {
	return task.Schedule{Kind: task.ScheduleEvery, EveryMs: period.Milliseconds()}
}

// command returns the spec of a job named "job", which is due each second and reports to a chat.
func command() task.JobSpec {
	return task.JobSpec{
		Name: "job", Schedule: every(time.Second),
		Payload:  task.Payload{Kind: task.PayloadCommand, Argv: []string{"true"}},
		Delivery: task.JobDelivery{Origin: task.Origin{Channel: "telegram", To: "1"}},
	}
}

// add adds command(), after some changes.
func (w *world) add(changes ...func(*task.JobSpec)) api.Job {
	w.T.Helper()
	spec := command()
	for _, change := range changes {
		change(&spec)
	}
	return Got(w.jobs.Add(w.Ctx, api.PutJob{JobSpec: spec})).Must(w.T)
}

func overlap(policy task.OverlapPolicy) func(*task.JobSpec) {
	return func(s *task.JobSpec) { s.Overlap = policy }
}

func toWebhook(s *task.JobSpec) {
	s.Delivery = task.JobDelivery{Mode: task.DeliverWebhook, Origin: task.Origin{To: "http://receiver.test/"}}
}

func (w *world) job() api.Job {
	w.T.Helper()
	return Got(w.jobs.Get(w.Ctx, "job")).Must(w.T)
}

// edit changes the job as a person would.
func (w *world) edit(change func(*api.PutJob)) api.Job {
	w.T.Helper()
	in := api.PutJob{JobSpec: w.job().JobSpec}
	change(&in)
	return Got(w.jobs.Edit(w.Ctx, "job", in)).Must(w.T)
}

// catchUp steps until nothing is due, and returns when something is.
func (w *world) catchUp() task.Time {
	w.T.Helper()
	for {
		next := Got(w.scheduler.Step(w.Ctx)).Must(w.T)
		if next == 0 || next > w.Now() {
			return next
		}
	}
}

// fire moves the clock to the job's next run, and returns the task that is stored for that.
func (w *world) fire() task.ID {
	w.T.Helper()
	j := w.job()
	w.Clock.Set(j.State.NextRunAt)
	w.catchUp()
	return Got(w.jobs.Runs(w.Ctx, string(j.ID), api.RunQuery{Active: true})).Must(w.T).Entries[0].TaskID
}

// start starts the runs that wait only for a slot.
func (w *world) start() []task.ID {
	w.T.Helper()
	return IDs(Got(w.Claim(w.Ctx, task.LaneCron, 10)).Must(w.T))
}

// run fires the job, starts that run and ends it.
func (w *world) run(status task.Status, result string) task.ID {
	w.T.Helper()
	id := w.fire()
	Same(w.T, "started", w.start(), []task.ID{id})
	end := task.Ending{Status: status, At: w.Now(), Summary: result}
	if status != task.Succeeded {
		end.Error = "exit 1"
	}
	Got(w.EndAttempt(w.Ctx, w.MustTask(id), end, ledger.Progress{})).Must(w.T)
	return id
}

// deliver empties the outbox. It returns each message's chat and text, and the type of any other notice.
func (w *world) deliver() (sent []string) {
	w.T.Helper()
	for _, destination := range Got(w.Destinations(w.Ctx)).Must(w.T) {
		for {
			n, found, err := w.NextNotice(w.Ctx, destination)
			w.OK(err)
			if !found {
				break
			}
			w.OK(w.RecordAttempt(w.Ctx, n, ledger.Attempt{}))
			if n.Content == nil {
				sent = append(sent, n.Type)
			} else {
				sent = append(sent, n.Content.To.To+": "+n.Content.Text)
			}
		}
	}
	return sent
}

// files returns the names in a directory of the state root, which may not exist.
func (w *world) files(path ...string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(path...))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// wantSent empties the outbox, and checks that each message has its part.
func (w *world) wantSent(parts ...string) {
	w.T.Helper()
	sent := w.deliver()
	if !slices.EqualFunc(sent, parts, strings.Contains) {
		w.T.Errorf("sent %q, want one message with each of %q", sent, parts)
	}
}
