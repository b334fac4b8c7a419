package flow_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// sweep does the chores that are due, and returns those of flows.
func (w world) sweep() (done []string) {
	for _, chore := range w.Sweep().Others {
		done = append(done, string(chore.Action)+" "+chore.ID)
	}
	return done
}

func TestAFlowGetsOneActionInASweep(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, f := range []task.Flow{
			{ID: "disordered", Mode: task.Mirrored, Status: task.FlowSucceeded, UpdatedAt: 3, EndedAt: 2},
			{ID: "stuck", Mode: task.Managed, Status: task.FlowWaiting, CancelRequestedAt: 1},
			{ID: "blocked for good", Mode: task.Managed, Status: task.FlowBlocked, EndedAt: 2},
			{ID: "blocked", Mode: task.Managed, Status: task.FlowBlocked},
			{ID: "has a task", Mode: task.Managed, Status: task.FlowFailed, EndedAt: 2},
		} {
			w.MustImportFlow(f)
		}
		active := task.Task{ID: "t", ParentFlowID: "has a task", Status: task.Running, CreatedAt: Start}
		Got(w.ImportTasks(w.Ctx, []ledger.ImportedTask{{Task: active}})).Must(t)

		Same(t, "first", w.sweep(), []string{"reconcile disordered", "reconcile stuck", "prune blocked for good"})
		Same(t, "status", w.MustFlow("stuck").Status, task.FlowCancelled)
		Same(t, "second", w.sweep(), []string{"prune disordered"})
		Same(t, "third", w.sweep(), nil)
	})
}

func TestAFlowWaitsForASubagentThatOpenClawKilled(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		now := w.Now()
		killed := task.Task{
			ID: "t", ParentFlowID: "f", Runtime: task.Subagent, Status: task.Cancelled, Error: "Subagent run killed.",
			CreatedAt: now, EndedAt: now, CleanupAfter: now + 1000,
		}
		Got(w.ImportTasks(w.Ctx, []ledger.ImportedTask{{Task: killed}})).Must(t)
		w.MustImportFlow(task.Flow{
			ID: "f", Mode: task.Managed, Status: task.FlowRunning, Notify: task.Silent,
			CancelRequestedAt: now, CreatedAt: now, UpdatedAt: now,
		})
		Same(t, "chores", w.sweep(), nil)
		w.Clock.Advance(time.Second)
		w.Sweep()
		Same(t, "chores once the task is pruned", w.sweep(), []string{"reconcile f"})
	})
}

func TestAnAuditReadsNoFlowThatEndedWell(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("ended", Agent)
		w.MustEnd("ended", task.Failed)
		queued := w.MustAdmit("queued", Agent)
		Same(t, "flows", Got(flow.ForAudit(w.Ctx, w.Reader)).Must(t),
			[]audit.Flow{{Flow: w.MustFlow(queued.ParentFlowID), Tasks: []task.Task{w.MustTask("queued")}}})
	})
}
