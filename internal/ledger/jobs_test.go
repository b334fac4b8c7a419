package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func (w world) addJob(overlap task.OverlapPolicy) {
	w.t.Helper()
	spec := task.JobSpec{Name: "job", Overlap: overlap, PauseAfter: 4, Payload: task.Payload{Kind: task.PayloadCommand}}
	got(w.AddJob(w.ctx, ledger.Job{Job: task.Job{ID: "j", JobSpec: spec, Enabled: true}, DueAt: w.Now()}, nil)).must(
		w.t)
}

func (w world) job() ledger.Job { return got(w.Job(w.ctx, "j")).must(w.t) }

func runOf(id task.ID, j ledger.Job, options ...option) []ledger.Run {
	return []ledger.Run{{Admission: admission(id, options...), Detail: task.RunDetail{DueAt: j.DueAt, Deliver: true}}}
}

// fire stores the job's next run, and returns the runs that then start.
func (w world) fire(id task.ID, options ...option) []task.ID {
	w.t.Helper()
	j := w.job()
	got(w.Fire(w.ctx, j, runOf(id, j, options...), j.DueAt+1)).must(w.t)
	return w.claimRuns()
}

func (w world) claimRuns() []task.ID { return ids(got(w.Claim(w.ctx, task.LaneCron, 10)).must(w.t)) }

func TestADueTimeIsFiredOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapAllow)
		seen := w.job()
		got(w.Fire(w.ctx, seen, runOf("a", seen), seen.DueAt+1)).must(t)
		got(w.OpenAgain(t).Fire(w.ctx, seen, runOf("b", seen), seen.DueAt+1)).is(t, ledger.ErrJobMoved)
		same(t, "tasks", w.list(ledger.Filter{}), []task.ID{"a"})
		same(t, "beside it", sorted(w.fire("c")), []task.ID{"a", "c"})
	})
}

func TestAnOverlapIsSkippedWithItsReason(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapSkip)
		w.fire("a")
		same(t, "started", w.fire("b"), nil)
		same(t, "reason", w.task("b").Error, "skipped: the run before it, task a, was still going")
		w.end("a", task.Succeeded)
		same(t, "started", w.fire("c"), []task.ID{"c"})
	})
}

func TestQueuedRunsGoOneAtATimeUntilTheJobIsDisabled(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapQueue)
		for _, id := range []task.ID{"a", "b", "c", "d"} {
			w.fire(id)
		}
		w.cancel("b")
		same(t, "started by a cancel", w.claimRuns(), nil)
		w.end("a", task.Succeeded)
		same(t, "started", w.claimRuns(), []task.ID{"c"})
		got(w.ChangeJob(w.ctx, "j", nil, func(j *ledger.Job) error { j.Enabled = false; return nil })).must(t)
		same(t, "the running one", w.task("c").Status, task.Running)
		same(t, "the waiting one", w.task("d").RunStatus(), task.RunSkipped)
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
			w.fire(id, notify(task.Silent))
			w.end(id, status)
			rests = append(rests, max(w.job().State.BackoffUntil, w.Now()).Sub(w.Now()))
		}
		same(t, "rests", rests, []time.Duration{
			0, 30 * time.Second, 0, 0, 0, 30 * time.Second, time.Minute, 5 * time.Minute,
		})
		same(t, "alerts", w.column(`SELECT task_id FROM task_outbox WHERE task_id <> '3' ORDER BY event_id`),
			[]string{"0", "2", "4", "7"})
		w.deliverAll()
		w.Clock.Advance(8 * 24 * time.Hour)
		w.sweep()
		same(t, "tasks", w.list(ledger.Filter{}), nil)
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
				w.ok(w.Tell(w.ctx, ledger.SessionRef{Key: key, Kind: task.SessionTask}, "",
					ledger.Item{Role: task.RoleSystem}))
			}
		}
		open("agent:main:cron:idle:run:old", "agent:main:cron:j:run:old", "agent:main:cron:idle",
			"agent:main:x:cron:idle:run:1", "agent:main:main")
		w.Clock.Advance(8 * 24 * time.Hour)
		open("agent:main:cron:idle:run:new")
		w.addJob(task.OverlapSkip)
		w.fire("a")
		same(t, "pruned", w.sweep().PruneSessions, []string{"agent:main:cron:idle:run:old"})
		same(t, "left", len(w.column(`SELECT session_key FROM sessions`)), 5)
	})
}

func after(ids ...task.ID) option {
	return func(a *ledger.Admission) {
		for i, id := range ids {
			a.Needs = append(a.Needs, ledger.Need{Name: fmt.Sprint(i + 1), ID: id})
		}
	}
}

func TestATaskFollowsOthersOrIsCancelledWithTheFirstFailure(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("a")
		w.run("b")
		w.run("c")
		w.admit("good", after("a", "b"))
		w.admit("bad", after("b", "c"))
		w.admit("worse", after("bad"))
		w.end("a", task.Succeeded)
		w.end("c", task.TimedOut)
		same(t, "waiting", w.task("good").WaitingFor, "task b (true)")
		same(t, "reasons", []string{w.task("bad").Error, w.task("worse").Error}, []string{
			"skipped: task c (true) timed out", "skipped: task bad (true) was skipped",
		})
		w.Clock.Advance(8 * 24 * time.Hour)
		w.sweep()
		same(t, "kept", sorted(w.list(ledger.Filter{})), []task.ID{"a", "b", "good"})
		w.end("b", task.Succeeded)
		same(t, "started", w.claim(5), []task.ID{"good"})
	})
}

// runFlow admits the flow "lead". Each step is its id, its condition and its needs.
func (w world) runFlow(steps ...string) {
	w.t.Helper()
	lead := admission("lead", notify(task.DoneOnly))
	lead.Task.Runner, lead.Task.Kind = task.RunnerLedger, task.KindFlow
	for _, step := range steps {
		words := strings.Fields(step)
		a := admission(task.ID(words[0]))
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
	got(w.Admit(w.ctx, lead)).must(w.t)
}

func TestAFailureSkipsWhatNeedsItAndRunsWhatIsForIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.runFlow("a success", "b success", "c success a b", "mend failure c", "spare failure b", "nor failure spare",
			"tidy always spare mend")
		same(t, "first", w.claim(9), []task.ID{"a", "b"})
		w.end("a", task.Failed)
		same(t, "while b runs", w.claim(9), nil)
		w.end("b", task.Succeeded)
		same(t, "second", w.claim(9), []task.ID{"mend"})
		w.end("mend", task.Succeeded)
		same(t, "third", w.claim(9), []task.ID{"tidy"})
		w.end("tidy", task.Succeeded)
		same(t, "flow", w.flow("lead").Status, task.FlowFailed)
		same(t, "summary", w.task("lead").Result(), "7 steps: 1 failed, 3 succeeded, 3 skipped")
		same(t, "notices", w.column(`SELECT task_id FROM task_outbox`), []string{"lead"})
	})
}

func TestAStepAgreesWithATaskThatWasReadBeforeItWasSkipped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.runFlow("a success", "b success a")
		w.claim(1)
		earlier := got(w.FlowTasks(w.ctx, "lead")).must(t)
		w.end("a", task.Failed)
		same(t, "skipped, beside its waiting task", got(w.Steps(w.ctx, "lead", earlier)).must(t)[1].Skipped, false)
		same(t, "skipped, when read anew", got(w.Steps(w.ctx, "lead", nil)).must(t)[1].Skipped, true)
	})
}

func TestAnApprovalStepOutlastsRetentionAndHoldsNoSlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.runFlow("a success", "ask success a", "b success ask")
		w.claim(1)
		w.end("a", task.Succeeded)
		w.Clock.Advance(20 * 24 * time.Hour)
		w.sweep()
		same(t, "flow", w.flow("lead").Status, task.FlowWaiting)
		same(t, "working", got(w.Working(w.ctx, task.LanePool)).must(t), nil)
		got(w.Answer(w.ctx, "ask", task.Approval{Decision: task.Approved})).must(t)
		w.claim(1)
		w.end("b", task.Succeeded)
		w.sweep()
		same(t, "statuses", []task.Status{w.task("a").Status, w.task("lead").Status}, []task.Status{
			task.Succeeded, task.Succeeded,
		})
		w.deliverAll()
		w.Clock.Advance(8 * 24 * time.Hour)
		w.sweep()
		same(t, "rows left",
			w.column(`SELECT task_id FROM flow_steps UNION ALL SELECT task_id FROM task_needs UNION ALL SELECT task_id
				FROM task_runs`), nil)
	})
}

func TestACancelledFlowStartsNothingAndEndsWithItsLastStep(t *testing.T) {
	for name, cancel := range map[string]func(world){
		"flow": func(w world) { got(w.CancelFlow(w.ctx, "lead")).must(w.t) },
		"task": func(w world) { w.cancel("lead") },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, w world) {
				w.runFlow("a success", "b success", "tidy always b")
				w.claim(1)
				cancel(w)
				same(t, "while a stops", w.task("lead").Status, task.Running)
				w.end("a", task.Cancelled)
				same(t, "started", w.claim(9), nil)
				same(t, "ends", []string{string(w.flow("lead").Status), string(w.task("lead").Status)},
					[]string{"cancelled", "cancelled"})
			})
		})
	}
}

func useJobQueries(w world) {
	w.addJob(task.OverlapQueue)
	w.fire("run 1")
	w.fire("run 2")
	w.end("run 1", task.Failed)
	got(w.DueJobs(w.ctx, w.Now(), 1)).must(w.t)
	got(w.RunningJobs(w.ctx)).must(w.t)
	got(w.CountRuns(w.ctx, "j", false)).must(w.t)
	for _, cursor := range []ledger.Cursor{{}, {CreatedAt: 1, ID: "x"}} {
		_, _, err := w.JobRuns(w.ctx, "j", cursor, 50)
		w.ok(err)
	}
	w.runFlow("a success", "b success a")
	w.claim(1)
	w.end("a", task.Failed)
}
