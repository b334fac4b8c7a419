package ledger_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestCancelEndsAtOnceATaskThatRunsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("between", Retries(1), Notify(task.DoneOnly))
		w.MustEnd("between", task.Failed)
		w.MustAdmit("queued", Notify(task.DoneOnly))
		w.importTasks(imported("imported", task.Running))
		for _, id := range []task.ID{"between", "queued", "imported"} {
			cancelled := w.MustCancel(id)[0]
			Same(t, "status", cancelled.Status, task.Cancelled)
			Same(t, "reason", cancelled.Error, "cancelled by the test")
		}
		w.Clock.Advance(time.Hour)
		Same(t, "claimed", w.MustClaim(5), nil)
		Same(t, "notices", w.deliverAll(), []string{"between task.cancelled", "queued task.cancelled"})
	})
}

func TestARunningTaskIsCancelledOnlyOnceItHasStopped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		asked := w.MustCancel("t")[0]
		Same(t, "status", asked.Status, task.Running)
		Same(t, "asked at", asked.CancelRequestedAt, w.Now())
		w.Clock.Advance(time.Second)
		Same(t, "the task after a second cancel", w.MustCancel("t")[0], asked)
		Same(t, "reason", w.MustEnd("t", task.Cancelled).Error, "cancelled by the test")

		_, err := w.Cancel(w.Ctx, "t", "again")
		if ended, ok := errors.AsType[*ledger.EndedError](err); !ok || ended.Task.Status != task.Cancelled ||
			!errors.Is(err, ledger.ErrConflict) {
			t.Errorf("cancelling an ended task gave %v", err)
		}
	})
}

func TestWhicheverCameFirstOfACancelAndAnEndDecides(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, c := range []struct {
			id          task.ID
			retries     int
			end, want   task.Status
			afterCancel task.Time
			late        []string
		}{
			{"succeeded before", 0, task.Succeeded, task.Succeeded, -1, nil},
			{"failed before", 0, task.Failed, task.Failed, -1, nil},
			{"failed before with a retry left", 1, task.Failed, task.Cancelled, -1, []string{"failed"}},
			{"succeeded at once", 0, task.Succeeded, task.Cancelled, 0, []string{"succeeded"}},
			{"timed out after", 1, task.TimedOut, task.Cancelled, 1, []string{"timed out"}},
			{"stopped", 0, task.Cancelled, task.Cancelled, 1, nil},
		} {
			seen := w.MustRun(c.id, Retries(c.retries))
			w.Clock.Advance(time.Second)
			end := task.Ending{Status: c.end, At: w.MustCancel(c.id)[0].CancelRequestedAt + c.afterCancel}
			for range 2 {
				Same(t, string(c.id), Got(w.EndAttempt(w.Ctx, seen, end, ledger.Progress{})).Must(t).Status, c.want)
			}
			Same(t, string(c.id), w.lateResults(c.id), c.late)
		}
	})
}

func TestAReportAfterACancelIsLateThoughTheClockSteppedBack(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("t", Remote)
		w.MustCancel("t")
		w.Clock.Advance(-2 * time.Second)
		Same(t, "status", Got(w.ReportEnd(w.Ctx, "t", task.Ending{Status: task.Succeeded})).Must(t).Status,
			task.Cancelled)
	})
}

func TestCancelReachesDescendantsThroughEndedParents(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("root")
		w.MustRun("ended", Parent("root"))
		w.MustRun("running", Parent("ended"))
		w.MustRun("stranger")
		w.MustAdmit("queued", Parent("running"))
		ended := w.MustEnd("ended", task.Succeeded)

		all := IDs(w.MustCancel("root"))
		Same(t, "first", all[0], "root")
		Same(t, "cancelled", sorted(all), []task.ID{"queued", "root", "running"})
		Same(t, "reason", w.MustTask("queued").Error, "cancelled with task root, which started it")
		Same(t, "the ended child", w.MustTask("ended"), ended)
		Same(t, "the stranger's cancel", w.MustTask("stranger").CancelRequestedAt, 0)
		Got(w.Admit(w.Ctx, Admission("too late", Parent("running")))).Is(t, ledger.ErrConflict)
	})
}

func TestACancelOfManyJudgesEachTaskAsItWasBefore(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("ended")
		w.MustEnd("ended", task.Succeeded)
		w.MustAdmit("first")
		w.MustAdmit("follower", func(a *ledger.Admission) { a.Needs = []ledger.Need{{Name: "first", ID: "first"}} })
		w.MustAdmit("child", Parent("first"))
		ids := []task.ID{"ended", "missing", "first", "follower", "child", "first"}
		cancelAll := func(ctx context.Context, tx *ledger.Tx) ([]ledger.Cancellation, error) {
			return tx.CancelMany(ctx, ids, "enough")
		}
		results := Got(ledger.WriteResult(w.Ctx, w.Ledger, cancelAll)).Must(t)
		Got(0, results[0].Refusal).Is(t, ledger.ErrConflict)
		Got(0, results[1].Refusal).Is(t, ledger.ErrNotFound)
		for _, result := range results[2:] {
			w.OK(result.Refusal)
			Same(t, "status", result.Tasks[0].Status, task.Cancelled)
		}
	})
}
