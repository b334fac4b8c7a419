package ledger_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestATaskLivesFromAdmissionToPruning(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		queued := w.MustAdmit("first-task", Agent)
		Same(t, "the stored task", w.MustTask("first-task"), queued)
		Same(t, "status", queued.Status, task.Queued)

		w.Clock.Advance(time.Second)
		running := Got(w.Claim(w.Ctx, task.LanePool, 5)).Must(t)[0]
		Same(t, "underway", IDs(Got(w.Underway(w.Ctx)).Must(t)), []task.ID{"first-task"})

		w.Clock.Advance(time.Second)
		end := task.Ending{Status: task.Succeeded, At: w.Now(), ExitCode: new(0), Summary: "done"}
		ended := Got(w.EndAttempt(w.Ctx, running, end, ledger.Progress{})).Must(t)
		Same(t, "times", []task.Time{ended.CreatedAt, ended.StartedAt, ended.EndedAt, ended.CleanupAfter},
			[]task.Time{Start, Start + 1000, w.Now(), w.Now().Add(KeepEnded)})
		Same(t, "the task found by prefix", Got(w.Lookup(w.Ctx, "first")).Must(t), ended)
		Same(t, "the list", w.List(ledger.Filter{}), []task.ID{"first-task"})
		Same(t, "history", w.History("first-task"), []task.EventKind{
			task.EventCreated, task.EventStarted, task.EventEnded,
		})
		Same(t, "successes", Got(w.Survey(w.Ctx)).Must(t).Counts.ByStatus[task.Succeeded], 1)
		Same(t, "chores", w.Sweep(), ledger.Chores{})

		w.Clock.Advance(KeepEnded)
		chores := w.Sweep()
		Same(t, "pruned tasks", chores.Prune, []task.ID{"first-task"})
		Same(t, "pruned flows", chores.IDs(api.KindFlow, api.ActionPrune), []string{string(ended.ParentFlowID)})
		Same(t, "the list", w.List(ledger.Filter{}), nil)
	})
}
