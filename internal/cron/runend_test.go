package cron_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestAFailingJobAlertsOnceBacksOffPausesAndKeepsItsOutcome(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add(func(s *task.JobSpec) { s.Schedule, s.PauseAfter = every(20*time.Second), 4 })
		var rests []time.Duration
		for _, status := range []task.Status{
			task.Failed, task.Failed, task.Succeeded, task.Succeeded,
			task.Failed, task.TimedOut, task.Failed, task.Failed,
		} {
			w.run(status, "")
			rests = append(rests, max(w.job().State.BackoffUntil, w.Now()).Sub(w.Now()))
		}
		Same(t, "rests", rests, []time.Duration{
			0, 30 * time.Second, 0, 0, 0, 30 * time.Second, time.Minute, 5 * time.Minute,
		})
		skipped := Got(w.jobs.Runs(w.Ctx, "job", api.RunQuery{Status: task.RunSkipped, Text: "backing off"})).Must(t)
		Same(t, "due times that were skipped meanwhile", skipped.Total, 4)
		w.wantSent("(job) failed: exit 1", "has recovered, after 2 failures", "(job) failed", "is paused")

		w.Clock.Advance(8 * day)
		w.Sweep()
		Same(t, "tasks", w.List(ledger.Filter{}), nil)
		j := w.job()
		if j.Enabled || j.State.LastRunStatus != task.RunError || j.State.LastDeliveryStatus != task.RunDelivered ||
			!strings.Contains(j.State.AutoDisabled.Reason, "4 times in a row") {
			t.Errorf("the job is %+v", j)
		}

		j = w.edit(func(in *api.PutJob) { in.Enabled = new(true) })
		Same(t, "failures, once it is enabled", j.State.ConsecutiveErrors, 0)
		Same(t, "its next run, which makes up for nothing", j.State.NextRunAt > w.Now(), true)
	})
}

func TestAlertsCanGoElsewhereThanResults(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		w.add(func(s *task.JobSpec) {
			s.FailureAlert = task.FailureAlert{After: 2, Origin: task.Origin{Channel: "telegram", To: "2"}}
		})
		w.run(task.Succeeded, "")
		w.run(task.Failed, "")
		w.wantSent()
		w.run(task.Failed, "")
		w.wantSent("2: The job")
		w.run(task.Succeeded, "news")
		w.wantSent("1: news", "2: The job")
	})
}

func TestARunOfARemovedJobStillSendsItsResult(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add()
		id := w.fire()
		w.start()
		Got(w.jobs.Remove(w.Ctx, "job")).Must(t)
		end := task.Ending{Status: task.Succeeded, Summary: "news"}
		Got(w.EndAttempt(w.Ctx, w.MustTask(id), end, ledger.Progress{})).Must(t)
		w.wantSent("1: news")
	})
}

func TestAOneShotStaysAfterAFailureAndGoesAfterASuccess(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		inAnHour := func() task.Schedule { return schedule.At(w.Now().Add(time.Hour).Time(), "") }
		w.add(func(s *task.JobSpec) { s.Schedule = inAnHour() })
		w.run(task.Failed, "")
		Same(t, "enabled", w.job().Enabled, false)
		Same(t, "enabled by a new time", w.edit(func(in *api.PutJob) { in.Schedule = inAnHour() }).Enabled, true)
		w.run(task.Succeeded, "")
		Got(w.jobs.Get(w.Ctx, "job")).Is(t, ledger.ErrNotFound)
	})
}
