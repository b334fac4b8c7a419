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

// runFlow admits the flow "lead". Each step is its id, its condition and its needs.
func (w world) runFlow(steps ...string) {
	w.T.Helper()
	lead := Admission("lead", Notify(task.DoneOnly))
	lead.Task.Runner, lead.Task.Kind = task.RunnerLedger, task.KindFlow
	for _, step := range steps {
		words := strings.Fields(step)
		a := Admission(task.ID(words[0]))
		a.Task.Kind, a.Task.Label = task.KindStep, words[0]
		if words[0] == "ask" {
			a.Task.Runner = task.RunnerLedger
			a.Request = &task.Request{Prompt: "Go?", TimeoutMs: (30 * 24 * time.Hour).Milliseconds()}
		}
		lead.Steps = append(lead.Steps, ledger.PlannedStep{
			Step:      task.Step{ID: words[0], When: task.When(words[1]), Needs: words[2:], TaskID: a.Task.ID},
			Admission: &a,
		})
	}
	Got(w.Admit(w.Ctx, lead)).Must(w.T)
}

func TestAFailureSkipsWhatNeedsItAndRunsWhatIsForIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.runFlow("a success", "b success", "c success a b", "mend failure c", "spare failure b", "nor failure spare",
			"tidy always spare mend")
		Same(t, "first", w.MustClaim(9), []task.ID{"a", "b"})
		w.MustEnd("a", task.Failed)
		Same(t, "while b runs", w.MustClaim(9), nil)
		w.MustEnd("b", task.Succeeded)
		Same(t, "second", w.MustClaim(9), []task.ID{"mend"})
		w.MustEnd("mend", task.Succeeded)
		Same(t, "third", w.MustClaim(9), []task.ID{"tidy"})
		w.MustEnd("tidy", task.Succeeded)
		Same(t, "flow", w.MustFlow("lead").Status, task.FlowFailed)
		Same(t, "summary", w.MustTask("lead").Result(), "7 steps: 1 failed, 3 succeeded, 3 skipped")
		Same(t, "notices", w.Column(`SELECT task_id FROM task_outbox`), []string{"lead"})
	})
}

func TestAStepAgreesWithATaskThatWasReadBeforeItWasSkipped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.runFlow("a success", "b success a")
		w.MustClaim(1)
		earlier := Got(w.FlowTasks(w.Ctx, "lead")).Must(t)
		w.MustEnd("a", task.Failed)
		Same(t, "skipped, beside its waiting task", Got(w.Steps(w.Ctx, "lead", earlier)).Must(t)[1].Skipped, false)
		Same(t, "skipped, when read anew", Got(w.Steps(w.Ctx, "lead", nil)).Must(t)[1].Skipped, true)
	})
}

func TestAnApprovalStepOutlastsRetentionAndHoldsNoSlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.runFlow("a success", "ask success a", "b success ask")
		w.MustClaim(1)
		w.MustEnd("a", task.Succeeded)
		w.Clock.Advance(20 * 24 * time.Hour)
		w.Sweep()
		Same(t, "flow", w.MustFlow("lead").Status, task.FlowWaiting)
		Same(t, "working",
			Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(t), nil)
		Got(w.Answer(w.Ctx, "ask", task.Approval{Decision: task.Approved})).Must(t)
		w.MustClaim(1)
		w.MustEnd("b", task.Succeeded)
		w.Sweep()
		Same(t, "statuses", []task.Status{w.MustTask("a").Status, w.MustTask("lead").Status}, []task.Status{
			task.Succeeded, task.Succeeded,
		})
		w.deliverAll()
		w.Clock.Advance(8 * 24 * time.Hour)
		w.Sweep()
		Same(t, "rows left",
			w.Column(`SELECT task_id FROM flow_steps UNION ALL SELECT task_id FROM task_needs UNION ALL SELECT task_id
				FROM task_runs`), nil)
	})
}

func TestACancelledFlowStartsNothingAndEndsWithItsLastStep(t *testing.T) {
	for name, cancel := range map[string]func(world){
		"flow": func(w world) { Got(w.CancelFlow(w.Ctx, "lead")).Must(w.T) },
		"task": func(w world) { w.MustCancel("lead") },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, w world) {
				w.runFlow("a success", "b success", "tidy always b")
				w.MustClaim(1)
				cancel(w)
				Same(t, "while a stops", w.MustTask("lead").Status, task.Running)
				w.MustEnd("a", task.Cancelled)
				Same(t, "started", w.MustClaim(9), nil)
				Same(t, "ends", []string{string(w.MustFlow("lead").Status), string(w.MustTask("lead").Status)},
					[]string{"cancelled", "cancelled"})
			})
		})
	}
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
	w.runFlow("a success", "b success a")
	w.MustClaim(1)
	w.MustEnd("a", task.Failed)
}
