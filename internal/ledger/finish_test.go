package ledger_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func (w world) lateResults(id task.ID) (messages []string) {
	w.T.Helper()
	for _, e := range w.MustEvents(id) {
		if e.Kind == task.EventLateResult {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

func TestRetriesBackOffInsideOneTaskWithOneNotice(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Retries(3), Notify(task.DoneOnly))
		for i, status := range []task.Status{task.Failed, task.TimedOut, task.Lost} {
			between := w.MustEnd("t", status)
			Same(t, "status", between.Status, task.Running)
			Same(t, "next attempt", between.Attempt, i+2)
			due, _, err := w.NextDue(w.Ctx, task.LanePool)
			w.OK(err)
			Same(t, "delay", due.Sub(w.Now()), time.Second<<i)
			w.Clock.Set(due - 1)
			Same(t, "claimed early", w.MustClaim(1), nil)
			w.Clock.Set(due)
			Same(t, "claimed on time", w.MustClaim(1), []task.ID{"t"})
		}
		ended := w.MustEnd("t", task.Failed)
		Same(t, "status", ended.Status, task.Failed)
		Same(t, "start", ended.StartedAt, Start)
		Same(t, "notices", w.deliverAll(), []string{"t task.failed"})
	})
}

func TestAWaitingRetryBlocksNothingAndGoesFirstWhenDue(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("retry", Retries(1))
		w.MustAdmit("second")
		w.MustAdmit("third")
		w.MustEnd("retry", task.Failed)
		Same(t, "claimed meanwhile", w.MustClaim(1), []task.ID{"second"})
		w.Clock.Advance(time.Second)
		Same(t, "claimed later", w.MustClaim(2), []task.ID{"retry", "third"})
		Same(t, "status", w.MustEnd("retry", task.Succeeded).Status, task.Succeeded)
	})
}

func TestAnEndThatIsReportedTwiceCountsOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, seen := range []task.Task{w.MustRun("last"), w.MustRun("retried", Retries(2))} {
			end := task.Ending{Status: task.Failed, At: w.Now()}
			once := Got(w.EndAttempt(w.Ctx, seen, end, ledger.Progress{})).Must(t)
			history := w.History(seen.ID)
			Same(t, "the task", Got(w.EndAttempt(w.Ctx, seen, end, ledger.Progress{})).Must(t), once)
			Same(t, "history", w.History(seen.ID), history)
		}
	})
}

func TestNewsOfAnAttemptThatHasNotBegunIsDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("between", Retries(2))
		for _, waiting := range []task.Task{w.MustEnd("between", task.Failed), w.MustAdmit("queued", Retries(2))} {
			w.MustProgress(waiting.ID, ledger.Progress{Summary: "busy"})
			Got(w.RecordGone(w.Ctx, waiting, "no run directory")).Must(t)
			Same(t, "the task", w.MustEnd(waiting.ID, task.Lost), waiting)
		}
	})
}

func TestAResultAfterALossIsKeptOnceAndChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("local")
		w.MustAdmit("remote", Remote)
		lost := []task.Task{w.MustEnd("local", task.Lost), w.MustEnd("remote", task.Lost)}
		end := task.Ending{Status: task.Succeeded, Summary: "done"}
		for range 2 {
			Got(w.EndAttempt(w.Ctx, lost[0], end, ledger.Progress{})).Must(t)
			Got(w.ReportEnd(w.Ctx, "remote", end)).Must(t)
		}
		for _, want := range lost {
			Same(t, "the task", w.MustTask(want.ID), want)
			Same(t, "kept for", want.CleanupAfter.Sub(want.EndedAt), KeepLost)
			Same(t, "late results", w.lateResults(want.ID), []string{"succeeded: done"})
		}
	})
}

func TestALossFoundAfterTheTrueEndLeavesNoTrace(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		ended := w.MustEnd("t", task.Succeeded)
		Same(t, "the task", w.MustEnd("t", task.Lost), ended)
		Same(t, "late results", w.lateResults("t"), nil)
	})
}

func TestAnEndKeepsItsTimeThoughItIsRecordedLater(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		seen := w.MustRun("t")
		w.Clock.Advance(time.Hour)
		end := task.Ending{Status: task.Failed, At: seen.StartedAt + 5, Signal: "SIGKILL", Error: "killed"}
		ended := Got(w.EndAttempt(w.Ctx, seen, end, ledger.Progress{})).Must(t)
		Same(t, "the end",
			task.Ending{Status: ended.Status, At: ended.EndedAt, Signal: ended.Signal, Error: ended.Error}, end)
		Same(t, "the event's time", w.MustEvents("t")[2].At, end.At)
	})
}

func TestOnlyATrueEndIsAccepted(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		local, elsewhere := w.MustRun("local"), w.MustAdmit("remote", Remote)
		Got(w.ReportEnd(w.Ctx, "local", task.Ending{Status: task.Succeeded})).Is(t, ledger.ErrConflict)
		Got(w.ReportEnd(w.Ctx, "remote", task.Ending{Status: task.Running})).Is(t, ledger.ErrConflict)
		Same(t, "the tasks", []task.Task{w.MustTask("local"), w.MustTask("remote")}, []task.Task{local, elsewhere})
	})
}
