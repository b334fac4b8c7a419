package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// bringIn imports a task that was last heard of some time ago.
func bringIn(w *world, id task.ID, runtime task.Runtime, status task.Status, ago time.Duration) {
	t := record(id, task.RunnerImported)
	t.Runtime, t.Status, t.CreatedAt = runtime, status, w.Ledger.Now().Add(-ago)
	must(w.Ledger.ImportTasks(w.t.Context(), []ledger.ImportedTask{{Task: t}}))
}

// wantSweepIn checks that the next sweep comes after exactly this long.
func wantSweepIn(w *world, d time.Duration) {
	w.t.Helper()
	id := task.ID(time.Now().String())
	bringIn(w, id, task.CLI, task.Running, time.Hour)
	w.pass(d - time.Millisecond)
	w.want(id, task.Running)
	w.pass(time.Millisecond)
	w.want(id, task.Lost)
}

func TestSweep_ComesSoonAfterTheStartAndThenRegularly(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		wantSweepIn(w, 5*time.Second)
		wantSweepIn(w, time.Minute)
		w.pass(20 * time.Second)
		w.configure(func(c *config.Config) { c.Tasks.SweepEvery.Duration = 30 * time.Second })
		wantSweepIn(w, 10*time.Second)
		wantSweepIn(w, 30*time.Second)
		n := w.files.searches.Load()
		if n != 1 {
			t.Errorf("%d sweeps looked through all files", n)
		}
	})
}

func TestSweep_CountsAnImportedTasksGraceFromItsLastEvent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		bringIn(w, "turn", task.ACP, task.Running, time.Minute)
		bringIn(w, "sessionless", task.Subagent, task.Queued, time.Minute)
		sweepAfter := func(d time.Duration) {
			w.pass(d)
			must(w.Sweep(t.Context(), false))
		}
		sweepAfter(4*time.Minute - time.Millisecond)
		if w.want("turn", task.Running).GoneSince == 0 {
			t.Error("the row does not say that its runner is gone")
		}
		sweepAfter(time.Millisecond)
		w.want("turn", task.Lost)
		sweepAfter(25*time.Minute - time.Millisecond)
		w.want("sessionless", task.Queued)
		sweepAfter(time.Millisecond)
		w.want("sessionless", task.Lost)
	})
}

func TestSweep_NeverTakesANewAttemptForStrays(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		for _, id := range []task.ID{"a", "b"} {
			w.submit(id, 1)
			w.work.report(id, gone)
		}
		a := must(w.Ledger.Claim(ctx, task.LanePool, 2))[0]
		must(w.CatchUp(ctx))
		w.pass(grace)
		// While the sweep deals with b, a's supervisor moves that on to its next attempt.
		w.work.onKillOrphans = func() {
			must(w.Ledger.EndAttempt(ctx, a, task.Ending{Status: task.Lost}, ledger.Progress{}))
		}
		must(w.Sweep(ctx, false))
		w.wantCalls("orphans b/1")
	})
}

func TestSweep_OneTasksTroubleStopsNoOthers(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.files.stuck = "b"
		for _, id := range []task.ID{"a", "b", "c"} {
			bringIn(w, id, task.CLI, task.Succeeded, year)
		}
		if _, err := w.Sweep(t.Context(), false); err == nil {
			t.Error("the failure was not reported")
		}
		w.want("b", task.Succeeded) // Or its files would have no row.
		for _, id := range []task.ID{"a", "c"} {
			if _, err := w.Ledger.Task(t.Context(), id); !errors.Is(err, ledger.ErrNotFound) {
				t.Errorf("task %s: %v", id, err)
			}
		}
	})
}

func TestSweep_FindsATaskThatHasNoSupervisor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		// Its caller hung up between the commit and the handover.
		must(w.Ledger.Admit(t.Context(), ledger.Admission{Task: record("a", task.RunnerRemote), Lease: time.Second}))
		w.pass(6 * time.Second)
		w.want("a", task.Lost)
	})
}
