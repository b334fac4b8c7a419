package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestCancelEndsAtOnceATaskThatRunsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("between", retries(1), notify(task.DoneOnly))
		w.end("between", task.Failed)
		w.admit("queued", notify(task.DoneOnly))
		w.importTasks(imported("imported", task.Running))
		for _, id := range []task.ID{"between", "queued", "imported"} {
			cancelled := w.cancel(id)[0]
			same(t, "status", cancelled.Status, task.Cancelled)
			same(t, "reason", cancelled.Error, "cancelled by the test")
		}
		w.Clock.Advance(time.Hour)
		same(t, "claimed", w.claim(5), nil)
		same(t, "notices", w.deliverAll(), []string{"between task.cancelled", "queued task.cancelled"})
	})
}

func TestARunningTaskIsCancelledOnlyOnceItHasStopped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		asked := w.cancel("t")[0]
		same(t, "status", asked.Status, task.Running)
		same(t, "asked at", asked.CancelRequestedAt, w.Now())
		w.Clock.Advance(time.Second)
		same(t, "the task after a second cancel", w.cancel("t")[0], asked)
		same(t, "reason", w.end("t", task.Cancelled).Error, "cancelled by the test")

		_, err := w.Cancel(w.ctx, "t", "again")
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
			seen := w.run(c.id, retries(c.retries))
			w.Clock.Advance(time.Second)
			end := task.Ending{Status: c.end, At: w.cancel(c.id)[0].CancelRequestedAt + c.afterCancel}
			for range 2 {
				same(t, string(c.id), got(w.EndAttempt(w.ctx, seen, end, ledger.Progress{})).must(t).Status, c.want)
			}
			same(t, string(c.id), w.lateResults(c.id), c.late)
		}
	})
}

func TestAReportAfterACancelIsLateThoughTheClockSteppedBack(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.admit("t", remote)
		w.cancel("t")
		w.Clock.Advance(-2 * time.Second)
		same(t, "status", got(w.ReportEnd(w.ctx, "t", task.Ending{Status: task.Succeeded})).must(t).Status,
			task.Cancelled)
	})
}

func TestCancelReachesDescendantsThroughEndedParents(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("root")
		w.run("ended", parent("root"))
		w.run("running", parent("ended"))
		w.run("stranger")
		w.admit("queued", parent("running"))
		ended := w.end("ended", task.Succeeded)

		all := ids(w.cancel("root"))
		same(t, "first", all[0], "root")
		same(t, "cancelled", sorted(all), []task.ID{"queued", "root", "running"})
		same(t, "reason", w.task("queued").Error, "cancelled with task root, which started it")
		same(t, "the ended child", w.task("ended"), ended)
		same(t, "the stranger's cancel", w.task("stranger").CancelRequestedAt, 0)
		got(w.Admit(w.ctx, admission("too late", parent("running")))).is(t, ledger.ErrConflict)
	})
}

func TestACancelOfManyJudgesEachTaskAsItWasBefore(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("ended")
		w.end("ended", task.Succeeded)
		w.admit("first")
		w.admit("follower", func(a *ledger.Admission) { a.Needs = []ledger.Need{{Name: "first", ID: "first"}} })
		w.admit("child", parent("first"))
		results := got(w.CancelMany(w.ctx, []task.ID{"ended", "missing", "first", "follower", "child", "first"},
			"enough")).must(t)
		got(0, results[0].Refusal).is(t, ledger.ErrConflict)
		got(0, results[1].Refusal).is(t, ledger.ErrNotFound)
		for _, result := range results[2:] {
			w.ok(result.Refusal)
			same(t, "status", result.Tasks[0].Status, task.Cancelled)
		}
	})
}
