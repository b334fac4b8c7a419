package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func (w world) addJob(overlap task.OverlapPolicy) {
	w.T.Helper()
	spec := task.JobSpec{Name: "job", Overlap: overlap, PauseAfter: 4, Payload: task.Payload{Kind: task.PayloadCommand}}
	Got(w.AddJob(w.Ctx, ledger.Job{Job: task.Job{ID: "j", JobSpec: spec, Enabled: true}, DueAt: w.Now()}, nil)).Must(
		w.T)
}

func (w world) job() ledger.Job { return Got(w.Job(w.Ctx, "j")).Must(w.T) }

func runOf(id task.ID, j ledger.Job, options ...Option) []ledger.Run {
	return []ledger.Run{{Admission: Admission(id, options...), Detail: task.RunDetail{DueAt: j.DueAt, Deliver: true}}}
}

// fire stores the job's next run, and returns the runs that then start.
func (w world) fire(id task.ID, options ...Option) []task.ID {
	w.T.Helper()
	j := w.job()
	Got(w.Fire(w.Ctx, j, runOf(id, j, options...), j.DueAt+1)).Must(w.T)
	return w.claimRuns()
}

func (w world) claimRuns() []task.ID { return IDs(Got(w.Claim(w.Ctx, task.LaneCron, 10)).Must(w.T)) }

func TestADueTimeIsFiredOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapAllow)
		seen := w.job()
		Got(w.Fire(w.Ctx, seen, runOf("a", seen), seen.DueAt+1)).Must(t)
		Got(w.OpenAgain(t).Fire(w.Ctx, seen, runOf("b", seen), seen.DueAt+1)).Is(t, ledger.ErrJobMoved)
		Same(t, "tasks", w.List(ledger.Filter{}), []task.ID{"a"})
		Same(t, "beside it", sorted(w.fire("c")), []task.ID{"a", "c"})
	})
}

func TestAnOverlapIsSkippedWithItsReason(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapSkip)
		w.fire("a")
		Same(t, "started", w.fire("b"), nil)
		Same(t, "reason", w.MustTask("b").Error, "skipped: the run before it, task a, was still going")
		w.MustEnd("a", task.Succeeded)
		Same(t, "started", w.fire("c"), []task.ID{"c"})
	})
}

func TestQueuedRunsGoOneAtATimeUntilTheJobIsDisabled(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapQueue)
		for _, id := range []task.ID{"a", "b", "c", "d"} {
			w.fire(id)
		}
		w.MustCancel("b")
		Same(t, "started by a cancel", w.claimRuns(), nil)
		w.MustEnd("a", task.Succeeded)
		Same(t, "started", w.claimRuns(), []task.ID{"c"})
		Got(w.ChangeJob(w.Ctx, "j", nil, func(j *ledger.Job) error { j.Enabled = false; return nil })).Must(t)
		Same(t, "the running one", w.MustTask("c").Status, task.Running)
		Same(t, "the waiting one", w.MustTask("d").RunStatus(), task.RunSkipped)
	})
}

func TestAFailingJobAlertsOnceBacksOffPausesAndKeepsItsOutcome(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapSkip)
		var rests []time.Duration
		for i, status := range []task.Status{
			task.Failed, task.Failed, task.Succeeded, task.Succeeded, task.Failed, task.TimedOut, task.Failed,
			task.Failed,
		} {
			id := task.ID(fmt.Sprint(i))
			w.fire(id, Notify(task.Silent))
			w.MustEnd(id, status)
			rests = append(rests, max(w.job().State.BackoffUntil, w.Now()).Sub(w.Now()))
		}
		Same(t, "rests", rests, []time.Duration{
			0, 30 * time.Second, 0, 0, 0, 30 * time.Second, time.Minute, 5 * time.Minute,
		})
		Same(t, "alerts", w.Column(`SELECT task_id FROM task_outbox WHERE task_id <> '3' ORDER BY event_id`),
			[]string{"0", "2", "4", "7"})
		w.deliverAll()
		w.Clock.Advance(8 * 24 * time.Hour)
		w.Sweep()
		Same(t, "tasks", w.List(ledger.Filter{}), nil)
		j := w.job()
		if j.Enabled || j.State.LastRunStatus != task.RunError ||
			!strings.Contains(j.State.AutoDisabled.Reason, "4 times in a row") {
			t.Errorf("the job is %+v", j)
		}
	})
}

func TestOnlyOldSessionsOfIdleJobsArePruned(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		open := func(keys ...string) {
			for _, key := range keys {
				w.OK(session.Send(w.Ctx, w.Ledger, nil, ledger.SessionRef{Key: key, Kind: task.SessionTask}, "",
					session.Item{Role: task.RoleSystem}))
			}
		}
		open("agent:main:cron:idle:run:old", "agent:main:cron:j:run:old", "agent:main:cron:idle",
			"agent:main:x:cron:idle:run:1", "agent:main:main")
		w.Clock.Advance(8 * 24 * time.Hour)
		open("agent:main:cron:idle:run:new")
		w.addJob(task.OverlapSkip)
		w.fire("a")
		Same(t, "pruned", w.Sweep().PruneSessions, []string{"agent:main:cron:idle:run:old"})
		Same(t, "left", len(w.Column(`SELECT session_key FROM sessions`)), 5)
	})
}

func after(ids ...task.ID) Option {
	return func(a *ledger.Admission) {
		for i, id := range ids {
			a.Needs = append(a.Needs, ledger.Need{Name: fmt.Sprint(i + 1), ID: id})
		}
	}
}

func TestATaskFollowsOthersOrIsCancelledWithTheFirstFailure(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("a")
		w.MustRun("b")
		w.MustRun("c")
		w.MustAdmit("good", after("a", "b"))
		w.MustAdmit("bad", after("b", "c"))
		w.MustAdmit("worse", after("bad"))
		w.MustEnd("a", task.Succeeded)
		w.MustEnd("c", task.TimedOut)
		Same(t, "waiting", w.MustTask("good").WaitingFor, "task b (true)")
		Same(t, "reasons", []string{w.MustTask("bad").Error, w.MustTask("worse").Error}, []string{
			"skipped: task c (true) timed out", "skipped: task bad (true) was skipped",
		})
		w.Clock.Advance(8 * 24 * time.Hour)
		w.Sweep()
		Same(t, "kept", sorted(w.List(ledger.Filter{})), []task.ID{"a", "b", "good"})
		w.MustEnd("b", task.Succeeded)
		Same(t, "started", w.MustClaim(5), []task.ID{"good"})
	})
}

func useJobQueries(w world) {
	w.addJob(task.OverlapQueue)
	w.fire("run 1")
	w.fire("run 2")
	w.MustEnd("run 1", task.Failed)
	Got(w.DueJobs(w.Ctx, w.Now(), 1)).Must(w.T)
	Got(w.RunningJobs(w.Ctx)).Must(w.T)
	Got(w.CountRuns(w.Ctx, "j", false)).Must(w.T)
	for _, cursor := range []ledger.Cursor{{}, {CreatedAt: 1, ID: "x"}} {
		_, _, err := w.JobRuns(w.Ctx, "j", cursor, 50)
		w.OK(err)
	}
}
