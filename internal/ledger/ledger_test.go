package ledger_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestATaskLivesFromAdmissionToPruning(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		queued := w.admit("first-task", agent)
		same(t, "the stored task", w.task("first-task"), queued)
		same(t, "status", queued.Status, task.Queued)

		w.Clock.Advance(time.Second)
		running := got(w.Claim(w.ctx, task.LanePool, 5)).must(t)[0]
		same(t, "underway", ids(got(w.Underway(w.ctx)).must(t)), []task.ID{"first-task"})

		w.Clock.Advance(time.Second)
		end := task.Ending{Status: task.Succeeded, At: w.Now(), ExitCode: new(0), Summary: "done"}
		ended := got(w.EndAttempt(w.ctx, running, end, ledger.Progress{})).must(t)
		same(t, "times", []task.Time{ended.CreatedAt, ended.StartedAt, ended.EndedAt, ended.CleanupAfter},
			[]task.Time{ledgertest.Start, ledgertest.Start + 1000, w.Now(), w.Now().Add(ledgertest.KeepEnded)})
		same(t, "the task found by prefix", got(w.Lookup(w.ctx, "first")).must(t), ended)
		same(t, "the list", w.list(ledger.Filter{}), []task.ID{"first-task"})
		same(t, "history", w.history("first-task"), []task.EventKind{
			task.EventCreated, task.EventStarted, task.EventEnded,
		})
		same(t, "successes", got(w.Survey(w.ctx)).must(t).Counts.ByStatus[task.Succeeded], 1)
		same(t, "chores", w.sweep(), ledger.Chores{})

		w.Clock.Advance(ledgertest.KeepEnded)
		same(t, "chores", w.sweep(), ledger.Chores{
			Prune:      []task.ID{"first-task"},
			PruneFlows: []task.FlowID{ended.ParentFlowID},
		})
		same(t, "the list", w.list(ledger.Filter{}), nil)
	})
}
