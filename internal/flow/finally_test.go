package flow_test

import (
	"context"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// withEachCancel runs a test with the cancel of a flow, and with that of its own task.
func withEachCancel(t *testing.T, test func(t *testing.T, w world, cancel func(task.ID))) {
	onBoth(t, func(t *testing.T, w world) {
		test(t, w, func(id task.ID) { Got(w.flows.Cancel(w.Ctx, string(id))).Must(t) })
		test(t, w, func(id task.ID) { w.MustCancel(id) })
	})
}

func TestACleanupRunsAfterACancelOnceAllBeforeItHasStopped(t *testing.T) {
	withEachCancel(t, func(t *testing.T, w world, cancel func(task.ID)) {
		id := w.run("a success", "b success a", "tidy finally b", "report always tidy", "last finally tidy")
		w.claim(9)
		cancel(id)
		Same(t, "while a stops", w.claim(9), nil)
		Same(t, "what it waits for", w.stepTask(id, "tidy").WaitingFor, "step a")
		w.end(id, "a", task.Cancelled)
		Same(t, "first", w.claim(9), []string{"tidy"})
		w.end(id, "tidy", task.Failed)
		Same(t, "second", w.claim(9), []string{"last"})
		Same(t, "the flow, so far", w.show(id).Status, task.FlowRunning)
		w.end(id, "last", task.Succeeded)
		Same(t, "the flow", w.show(id).Status, task.FlowCancelled)
		cause := w.MustTask(id).Error
		Same(t, "the end of its error", cause[max(len(cause)-18, 0):], "; step tidy failed")
	})
}

func TestOnlyASecondCancelStopsACleanup(t *testing.T) {
	withEachCancel(t, func(t *testing.T, w world, cancel func(task.ID)) {
		id := w.run("a success", "tidy finally", "last finally tidy")
		w.set(id, "a", nil)
		w.claim(9)
		cancel(id)
		Same(t, "after one", w.stepTask(id, "tidy").CancelRequestedAt, 0)
		w.Clock.Advance(time.Second)
		cancel(id)
		Same(t, "after two", w.stepTask(id, "tidy").CancelRequestedAt, w.Now())
		w.end(id, "tidy", task.Cancelled)
		Same(t, "started", w.claim(9), nil)
		Same(t, "the flow", w.show(id).Status, task.FlowCancelled)
	})
}

func TestAFlowThatNeverStartedHasNothingToCleanUp(t *testing.T) {
	withEachCancel(t, func(t *testing.T, w world, cancel func(task.ID)) {
		d := Got(w.flows.Draft(w.Ctx, admission.Spec{}, "f", fileOf("a success", "tidy finally"))).Must(t)
		err := w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
			own, err := tx.Create(ctx, d.Admission)
			if err != nil {
				return err
			}
			return tx.Pause(ctx, own, "its job's last run", 0)
		})
		id := Got(d.Task.ID, err).Must(t)
		cancel(id)
		Same(t, "started", w.claim(9), nil)
		Same(t, "the flow", w.show(id).Status, task.FlowCancelled)
	})
}

func TestACleanupRunsHoweverTheWorkEnded(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, status := range []task.Status{task.Succeeded, task.Failed, task.TimedOut, task.Lost} {
			id := w.run("tidy finally", "a success", "b success")
			Same(t, "first", w.claim(9), []string{"a", "b"})
			w.end(id, "a", status)
			Same(t, "while b runs", w.claim(9), nil)
			w.end(id, "b", task.Succeeded)
			Same(t, "last", w.claim(9), []string{"tidy"})
		}
	})
}
