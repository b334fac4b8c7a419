package year_test

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/year"
	"github.com/errand-run/errand/task"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// open returns a service whose clock the test sets. Nothing runs in it, and nothing is sent.
func open(t *testing.T) (*service.Service, *ledgertest.Clock) {
	root, clock := home.Root(t.TempDir()), new(ledgertest.Clock)
	check(os.WriteFile(root.Config(),
		[]byte("[providers.unused]\napi = 'openai'\nbase_url = 'http://127.0.0.1'\n[agents.main]\n"+
			"model = 'unused/model'"), 0o600))
	settings := must(config.NewSource(root.Config(), root.EnvFile()))
	s := must(gateway.Open(t.Context(), gateway.Parts{
		Root:   root,
		Config: settings.Current,
		Log:    slog.New(slog.DiscardHandler),
		Now:    clock.Now,
	}))
	t.Cleanup(func() { check(s.Ledger.Close()) })
	return s, clock
}

// playRuns ends the runs that are due as their runners would, and settles their notices.
func playRuns(t *testing.T, s *service.Service, status task.Status) {
	ctx, end := t.Context(), task.Ending{Status: status, Summary: "the result"}
	for _, run := range must(s.Ledger.Claim(ctx, task.LaneCron, 10)) {
		if run.Runner == task.RunnerAgent {
			must(session.EndTurn(ctx, s.Ledger, must(session.Get(ctx, s.Ledger.Reader, run.ChildSessionKey)),
				session.TurnEnd{Ending: end}))
		} else {
			must(s.Ledger.EndAttempt(ctx, run, end, ledger.Progress{}))
		}
	}
	for _, destination := range must(s.Ledger.Destinations(ctx)) {
		n, _, err := s.Ledger.NextNotice(ctx, destination)
		check(err)
		check(s.Ledger.RecordAttempt(ctx, n, ledger.Attempt{
			Error: map[task.Status]string{task.Failed: "410 Gone"}[status],
		}))
	}
}

// ERRAND_TEST_FULL_YEAR=1 fires each job every minute, which needs -timeout 0.
func TestJobs_LeaveTheStateRootAtASteadySize(t *testing.T) {
	t.Parallel()
	period := 6 * time.Hour
	if os.Getenv("ERRAND_TEST_FULL_YEAR") == "1" {
		period = time.Minute
	}
	s, clock := open(t)
	for _, payload := range []task.Payload{
		{Kind: task.PayloadCommand, Argv: []string{"true"}}, {Kind: task.PayloadAgentTurn, Message: "Sum up"},
	} {
		must(s.AddJob(t.Context(), api.PutJob{JobSpec: task.JobSpec{
			Schedule: task.Schedule{Kind: task.ScheduleEvery, EveryMs: period.Milliseconds()}, Payload: payload,
			Delivery: task.JobDelivery{
				Mode:   task.DeliverWebhook,
				Origin: task.Origin{To: "http://127.0.0.1/" + string(payload.Kind)},
			},
		}}))
	}

	scheduler := &cron.Scheduler{Jobs: s.Cron, Log: slog.New(slog.DiscardHandler)}
	perDay := int(24 * time.Hour / period)
	var sizes []year.Size
	for n := 1; n <= 30*perDay; n++ {
		clock.Advance(period)
		must(scheduler.Step(t.Context()))
		playRuns(t, s, map[bool]task.Status{false: task.Succeeded, true: task.Failed}[n%7 == 0])
		if n%(perDay/4) == 0 {
			must(s.Engine.Sweep(t.Context(), false))
			check(s.Ledger.Checkpoint(t.Context()))
		}
		if n%(10*perDay) == 0 {
			sizes = append(sizes, must(year.Measure(t.Context(), s.Root)))
		}
	}
	wantSteady(t, sizes)
	last, week := sizes[2], int64(7*perDay)
	if last["task_runs"] != 2*week || last[year.RunDirs] < week || last["sessions"] != week ||
		last["task_outbox"] == 0 {
		t.Errorf("each job has %d runs in a week, and what is kept is %v", week, last)
	}
}

func TestInstantTasks_KeepTheirTimesInOrderThoughTheClockStepsBack(t *testing.T) {
	t.Parallel()
	const rounds, each = 4, 250
	s, clock := open(t)
	ctx := t.Context()
	var all []task.Task
	// The clock steps back before the starts of one round, and before the ends of another.
	stepBack := func(now bool) {
		clock.Advance(time.Millisecond)
		if now {
			clock.Advance(-2 * time.Second)
		}
	}
	for round := range rounds {
		var callers errgroup.Group
		for range each {
			callers.Go(func() error {
				_, err := s.Ledger.Admit(ctx, ledger.Admission{
					Task: task.Task{
						ID:       task.ID(uuid.NewString()),
						Runtime:  task.ACP,
						Runner:   task.RunnerProcess,
						Notify:   task.Silent,
						OwnerKey: "me",
					},
					Request: &task.Request{Prompt: "Say hello"},
				})
				return err
			})
		}
		check(callers.Wait())
		stepBack(round == 1)
		running := must(s.Ledger.Claim(ctx, task.LanePool, each))
		stepBack(round == 2)
		for i := range running {
			callers.Go(func() (err error) {
				running[i], err = s.Ledger.EndAttempt(ctx, running[i],
					task.Ending{Status: task.Succeeded, At: s.Ledger.Now()}, ledger.Progress{})
				return err
			})
		}
		check(callers.Wait())
		all = append(all, running...)
	}
	for _, one := range all {
		if one.Status != task.Succeeded || one.CreatedAt > one.StartedAt || one.StartedAt > one.EndedAt {
			t.Fatalf("task = %+v", one)
		}
	}
	audit := must(s.Audit(ctx, api.AuditQuery{Limit: new(3)}))
	if len(all) != rounds*each || audit.Count != 0 {
		t.Errorf("%d tasks have %d findings, such as %+v", len(all), audit.Count, audit.Findings)
	}
}
