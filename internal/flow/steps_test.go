package flow_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestAFailureSkipsWhatNeedsItAndRunsWhatIsForIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		id := w.run("a success", "b success", "c success a b", "mend failure c", "spare failure b", "nor failure spare",
			"tidy always spare mend")
		Same(t, "first", w.claim(9), []string{"a", "b"})
		Same(t, "the current steps", w.show(id).CurrentStep, "a, b")
		w.end(id, "a", task.Failed)
		Same(t, "while b runs", w.claim(9), nil)
		Same(t, "what c waits for", w.stepTask(id, "c").WaitingFor, "step b")
		w.end(id, "b", task.Succeeded)
		Same(t, "second", w.claim(9), []string{"mend"})
		w.end(id, "mend", task.Succeeded)
		Same(t, "third", w.claim(9), []string{"tidy"})
		w.end(id, "tidy", task.Succeeded)
		Same(t, "flow", w.show(id).Status, task.FlowFailed)
		Same(t, "summary", w.MustTask(id).Result(), "7 steps: 1 failed, 3 succeeded, 3 skipped")
		Same(t, "notices", w.Column(`SELECT task_id FROM task_outbox`), []string{string(id)})
	})
}

func TestAStepAgreesWithATaskThatWasReadBeforeItWasSkipped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		id := w.run("a success", "b success a")
		w.claim(1)
		earlier := w.show(id)
		w.end(id, "a", task.Failed)
		steps := Got(flow.StepsWithTasks(w.Ctx, w.Reader, earlier.ID, earlier.Tasks)).Must(t)
		Same(t, "skipped, beside its waiting task", steps[1].Skipped, false)
		Same(t, "skipped, when read anew", w.show(id).Steps[1].Skipped, true)
	})
}

func TestAnApprovalStepOutlastsRetentionAndHoldsNoSlot(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		in := api.RunFlow{Source: fileOf("a success", "ask success a", "b success ask")}
		id := task.ID(Got(w.flows.Run(w.Ctx, "", in)).Must(t).ID)
		w.claim(1)
		w.end(id, "a", task.Succeeded)
		w.Clock.Advance(20 * 24 * time.Hour)
		w.Sweep()
		Same(t, "flow", w.show(id).Status, task.FlowWaiting)
		Same(t, "working", Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess})).Must(t), nil)
		Got(w.Answer(w.Ctx, w.stepTask(id, "ask").ID, task.Approval{Decision: task.Approved})).Must(t)
		w.claim(1)
		w.end(id, "b", task.Succeeded)
		w.Sweep()
		Same(t, "the first step", w.stepTask(id, "a").Status, task.Succeeded)
		Same(t, "the flow's task", w.MustTask(id).Status, task.Succeeded)

		w.Clock.Advance(KeepEnded)
		w.Sweep()
		Same(t, "rows left", w.Column(`SELECT task_id FROM flow_steps UNION ALL SELECT task_id FROM task_needs
			UNION ALL SELECT task_id FROM task_runs UNION ALL SELECT flow_id FROM flow_runs`), nil)
	})
}

func TestACancelledFlowStartsNothingAndEndsWithItsLastStep(t *testing.T) {
	for name, cancel := range map[string]func(world, task.ID){
		"cancelled with flow":   func(w world, id task.ID) { Got(w.flows.Cancel(w.Ctx, string(id))).Must(w.T) },
		"cancelled by the test": func(w world, id task.ID) { w.MustCancel(id) },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, w world) {
				id := w.run("a success", "b success", "tidy always b")
				w.claim(1)
				cancel(w, id)
				Same(t, "while a stops", w.MustTask(id).Status, task.Running)
				w.end(id, "a", task.Cancelled)
				Same(t, "started", w.claim(9), nil)
				Same(t, "the flow", w.show(id).Status, task.FlowCancelled)
				Same(t, "its task", w.MustTask(id).Status, task.Cancelled)
				Same(t, "the reason", strings.TrimSuffix(w.MustTask(id).Error, " "+id.Short()), name)
			})
		})
	}
}

func TestAFlowFromAFileTakesOnlyItsOwnSteps(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		f := w.show(w.run("a success"))
		calledStep := func(a *ledger.Admission) { a.Task.Kind = task.KindStep }
		Got(w.Admit(w.Ctx, Admission("t", InFlow(f.ID), Owner(f.OwnerKey)))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("t", InFlow(f.ID), Owner(f.OwnerKey), Remote, calledStep))).
			Is(t, ledger.ErrConflict)
		Got(w.flows.Resume(w.Ctx, string(f.ID), api.FlowStep{Revision: f.Revision})).Is(t, ledger.ErrConflict)
	})
}
