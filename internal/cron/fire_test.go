package cron_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// whileFiring has something happen once, after the scheduler has read a job and before it stores the run.
func (w *world) whileFiring(happen func()) {
	usual := w.jobs.Refresh
	w.jobs.Refresh = func(context.Context, []task.Task) error {
		w.jobs.Refresh = usual
		happen()
		return nil
	}
}

func TestADueTimeIsFiredOnceByTwoGateways(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add(overlap(task.OverlapAllow))
		other := *w.jobs
		other.Ledger = w.OpenAgain(t)
		w.whileFiring(func() {
			Got((&cron.Scheduler{Jobs: &other, Log: slog.New(slog.DiscardHandler)}).Step(w.Ctx)).Must(t)
		})
		first := w.fire()
		Same(t, "tasks", w.List(ledger.Filter{}), []task.ID{first})
		Same(t, "run directories", w.files(w.jobs.Root.Runs()), []string{string(first)})
		second := w.fire()
		Same(t, "started side by side", w.start(), []task.ID{first, second})
	})
}

func TestAJobThatChangesAsItFiresRunsAsItIsNow(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add()
		w.whileFiring(func() { w.edit(func(in *api.PutJob) { in.Payload.Argv = []string{"false"} }) })
		Same(t, "the command", w.MustTask(w.fire()).Text, "false")

		w.whileFiring(func() { Got(w.jobs.Remove(w.Ctx, "job")).Must(t) })
		w.Clock.Advance(time.Second)
		Same(t, "the next due time", w.catchUp(), 0)
		Same(t, "tasks", len(w.List(ledger.Filter{})), 1)
	})
}

func TestARunByHandIsStoredOnceAndLeavesTheSchedule(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		next, in := w.add().State.NextRunAt, api.RunJob{TaskID: task.ID(uuid.NewString())}
		first := Got(w.jobs.RunNow(w.Ctx, "job", in)).Must(t)
		Same(t, "a repeat of the request", Got(w.jobs.RunNow(w.Ctx, "job", in)).Must(t), first)
		Same(t, "started", w.start(), []task.ID{in.TaskID})

		second := Got(w.jobs.RunNow(w.Ctx, "job", api.RunJob{})).Must(t)
		Same(t, "another, while that goes", second.Enqueued, false)
		Same(t, "missed runs", w.job().State.Missed, nil)
		Same(t, "the next run", w.job().State.NextRunAt, next)
	})
}

func TestAnOverlapIsSkippedWithItsReason(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add()
		first := w.fire()
		w.start()
		second := w.fire()
		Same(t, "started", w.start(), nil)
		Same(t, "the reason", w.MustTask(second).Error,
			"skipped: the run before it, task "+first.Short()+", was still going")
		w.MustEnd(first, task.Succeeded)
		w.run(task.Succeeded, "")
	})
}

func TestQueuedRunsGoOneAtATimeUntilTheJobIsDisabled(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add(overlap(task.OverlapQueue))
		a, b, c, d := w.fire(), w.fire(), w.fire(), w.fire()
		Same(t, "started first", w.start(), []task.ID{a})
		w.MustCancel(b)
		Same(t, "started by a cancel", w.start(), nil)
		w.MustEnd(a, task.Succeeded)
		Same(t, "started next", w.start(), []task.ID{c})
		Got(w.jobs.Disable(w.Ctx, "job")).Must(t)
		Same(t, "the running one", w.MustTask(c).Status, task.Running)
		Same(t, "the waiting one", w.MustTask(d).RunStatus(), task.RunSkipped)
	})
}

func TestARunWhoseRunnerIsGoneHoldsUpNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add()
		first := w.fire()
		w.start()
		Got(w.RecordGone(w.Ctx, w.MustTask(first), "its shim was killed")).Must(t)
		w.run(task.Succeeded, "")
	})
}

func TestRunsThatPileUpBehindOneThatHangsAlertOnce(t *testing.T) {
	for policy, want := range map[task.OverlapPolicy][]string{
		task.OverlapSkip:  {"task.cancelled"},
		task.OverlapQueue: {"task.progress"},
		task.OverlapAllow: nil,
	} {
		t.Run(string(policy), func(t *testing.T) {
			onBoth(t, func(t *testing.T, w *world) {
				w.add(overlap(policy), toWebhook)
				for range 4 {
					w.fire()
					w.start()
				}
				Same(t, "notices", w.deliver(), want)
				Same(t, "whether the job shows it", w.job().State.Missed != nil, want != nil)
			})
		})
	}
}

func TestDowntimeIsMadeUpAsTheJobSaysAndAlertsOnce(t *testing.T) {
	for policy, madeUp := range map[task.MissedPolicy]int{task.MissedSkip: 0, task.MissedOnce: 1, task.MissedAll: 3} {
		t.Run(string(policy), func(t *testing.T) {
			onBoth(t, func(t *testing.T, w *world) {
				w.add(func(s *task.JobSpec) { s.Schedule, s.Missed = every(day), policy })
				w.Clock.Advance(3*day + time.Hour)
				Same(t, "overdue", w.job().Overdue, true)
				w.catchUp()
				for range madeUp {
					started := w.start()
					Same(t, "runs that start together", len(started), 1)
					w.MustEnd(started[0], task.Succeeded)
				}
				Same(t, "more runs", w.start(), nil)
				var alerts []string
				if policy != task.MissedAll {
					alerts = []string{fmt.Sprintf("missed %d runs", 3-madeUp)}
				}
				w.wantSent(alerts...)
			})
		})
	}
}

func TestAJobThatCannotRunFailsSayingWhy(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.jobs.Config().Gateway.Labels = []string{"gpu"}
		w.add(func(s *task.JobSpec) { s.On = "gpu" })
		w.jobs.Config().Gateway.Labels = nil
		Same(t, "the run", w.MustTask(w.fire()).Status, task.Failed)
		w.wantSent("lacks the label")
	})
}

func TestOnlyOldSessionsOfIdleJobsArePruned(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		open := func(keys ...string) {
			for _, key := range keys {
				w.OK(session.Send(w.Ctx, w.Ledger, nil, ledger.SessionRef{Key: key, Kind: task.SessionTask}, "",
					session.Item{Role: task.RoleSystem}))
			}
		}
		busy := w.add(func(s *task.JobSpec) { s.Schedule = every(8 * day) })
		open("agent:main:cron:idle:run:old", "agent:main:cron:"+string(busy.ID)+":run:old", "agent:main:cron:idle",
			"agent:main:x:cron:idle:run:1", "agent:main:main")
		w.fire()
		open("agent:main:cron:idle:run:new")
		Same(t, "pruned", w.Sweep().IDs(api.KindSession, api.ActionPrune),
			[]string{"agent:main:cron:idle:run:old"})
		Same(t, "left", len(w.Column(`SELECT session_key FROM sessions`)), 5)
	})
}

func TestTheHistoryIsPagedAndOutlastsItsJob(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add()
		a, b, c := w.run(task.Succeeded, "Apples"), w.run(task.Failed, ""), w.fire()
		Got(w.jobs.Remove(w.Ctx, "job")).Must(t)
		for q, want := range map[api.RunQuery][]task.ID{
			{}:                      {b, a},
			{Active: true}:          {c, b, a},
			{OldestFirst: true}:     {a, b},
			{Limit: 1, Offset: 1}:   {a},
			{Status: task.RunError}: {b},
			{Text: "aPPles"}:        {a},
		} {
			var ids []task.ID
			for _, run := range Got(w.jobs.Runs(w.Ctx, "job", q)).Must(t).Entries {
				ids = append(ids, run.TaskID)
			}
			Same(t, fmt.Sprintf("%+v", q), ids, want)
		}
	})
}

func TestNoQueryReadsOrSortsTheWholeHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t, SQLite(t))
	w.add(overlap(task.OverlapQueue))
	first := w.fire()
	for range 60 { // That is more than a page.
		w.fire()
	}
	w.start()
	w.MustEnd(first, task.Failed)
	Same(t, "runs", Got(w.jobs.Runs(w.Ctx, "job", api.RunQuery{Active: true})).Must(t).Total, 61)
	Same(t, "ended runs", Got(w.jobs.Runs(w.Ctx, "job", api.RunQuery{})).Must(t).Total, 1)
	w.Sweep()
	w.CheckPlans()
}
