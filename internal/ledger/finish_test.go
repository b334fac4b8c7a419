package ledger_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func (w world) lateResults(id task.ID) (messages []string) {
	w.t.Helper()
	for _, e := range w.events(id) {
		if e.Kind == task.EventLateResult {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

func TestRetriesBackOffInsideOneTaskWithOneNotice(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", retries(3), notify(task.DoneOnly))
		for i, status := range []task.Status{task.Failed, task.TimedOut, task.Lost} {
			between := w.end("t", status)
			same(t, "status", between.Status, task.Running)
			same(t, "next attempt", between.Attempt, i+2)
			due, _, err := w.NextDue(w.ctx, task.LanePool)
			w.ok(err)
			same(t, "delay", due.Sub(w.Now()), time.Second<<i)
			w.Clock.Set(due - 1)
			same(t, "claimed early", w.claim(1), nil)
			w.Clock.Set(due)
			same(t, "claimed on time", w.claim(1), []task.ID{"t"})
		}
		ended := w.end("t", task.Failed)
		same(t, "status", ended.Status, task.Failed)
		same(t, "start", ended.StartedAt, ledgertest.Start)
		same(t, "notices", w.deliverAll(), []string{"t task.failed"})
	})
}

func TestAWaitingRetryBlocksNothingAndGoesFirstWhenDue(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("retry", retries(1))
		w.admit("second")
		w.admit("third")
		w.end("retry", task.Failed)
		same(t, "claimed meanwhile", w.claim(1), []task.ID{"second"})
		w.Clock.Advance(time.Second)
		same(t, "claimed later", w.claim(2), []task.ID{"retry", "third"})
		same(t, "status", w.end("retry", task.Succeeded).Status, task.Succeeded)
	})
}

func TestAnEndThatIsReportedTwiceCountsOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, seen := range []task.Task{w.run("last"), w.run("retried", retries(2))} {
			end := task.Ending{Status: task.Failed, At: w.Now()}
			once := got(w.EndAttempt(w.ctx, seen, end, ledger.Progress{})).must(t)
			history := w.history(seen.ID)
			same(t, "the task", got(w.EndAttempt(w.ctx, seen, end, ledger.Progress{})).must(t), once)
			same(t, "history", w.history(seen.ID), history)
		}
	})
}

func TestNewsOfAnAttemptThatHasNotBegunIsDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("between", retries(2))
		for _, waiting := range []task.Task{w.end("between", task.Failed), w.admit("queued", retries(2))} {
			w.progress(waiting.ID, ledger.Progress{Summary: "busy"})
			got(w.RecordGone(w.ctx, waiting, "no run directory")).must(t)
			same(t, "the task", w.end(waiting.ID, task.Lost), waiting)
		}
	})
}

func TestAResultAfterALossIsKeptOnceAndChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("local")
		w.admit("remote", remote)
		lost := []task.Task{w.end("local", task.Lost), w.end("remote", task.Lost)}
		end := task.Ending{Status: task.Succeeded, Summary: "done"}
		for range 2 {
			got(w.EndAttempt(w.ctx, lost[0], end, ledger.Progress{})).must(t)
			got(w.ReportEnd(w.ctx, "remote", end)).must(t)
		}
		for _, want := range lost {
			same(t, "the task", w.task(want.ID), want)
			same(t, "kept for", want.CleanupAfter.Sub(want.EndedAt), ledgertest.KeepLost)
			same(t, "late results", w.lateResults(want.ID), []string{"succeeded: done"})
		}
	})
}

func TestALossFoundAfterTheTrueEndLeavesNoTrace(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		ended := w.end("t", task.Succeeded)
		same(t, "the task", w.end("t", task.Lost), ended)
		same(t, "late results", w.lateResults("t"), nil)
	})
}

func TestAnEndKeepsItsTimeThoughItIsRecordedLater(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		seen := w.run("t")
		w.Clock.Advance(time.Hour)
		end := task.Ending{Status: task.Failed, At: seen.StartedAt + 5, Signal: "SIGKILL", Error: "killed"}
		ended := got(w.EndAttempt(w.ctx, seen, end, ledger.Progress{})).must(t)
		same(t, "the end",
			task.Ending{Status: ended.Status, At: ended.EndedAt, Signal: ended.Signal, Error: ended.Error}, end)
		same(t, "the event's time", w.events("t")[2].At, end.At)
	})
}

func TestOnlyATrueEndIsAccepted(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		local, elsewhere := w.run("local"), w.admit("remote", remote)
		got(w.ReportEnd(w.ctx, "local", task.Ending{Status: task.Succeeded})).is(t, ledger.ErrConflict)
		got(w.ReportEnd(w.ctx, "remote", task.Ending{Status: task.Running})).is(t, ledger.ErrConflict)
		same(t, "the tasks", []task.Task{w.task("local"), w.task("remote")}, []task.Task{local, elsewhere})
	})
}
