package ledger_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestEachTaskIsKeptForItsPeriod(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("active")
		w.run("lost")
		w.end("lost", task.Lost)
		stampedLate := imported("lost long ago", task.Lost)
		stampedLate.Task.CleanupAfter = w.Now().Add(ledgertest.KeepEnded)
		w.importTasks(stampedLate, imported("unstamped", task.Failed))
		same(t, "chores at first", w.sweep(), ledger.Chores{Stamp: []task.ID{"unstamped"}})

		for _, c := range []struct {
			after time.Duration
			want  []task.ID
		}{
			{ledgertest.KeepLost - time.Millisecond, nil},
			{ledgertest.KeepLost, []task.ID{"lost", "lost long ago"}},
			{ledgertest.KeepEnded - time.Millisecond, nil},
			{ledgertest.KeepEnded, []task.ID{"unstamped"}},
			{100 * ledgertest.KeepEnded, nil},
		} {
			w.Clock.Set(ledgertest.Start.Add(c.after))
			same(t, fmt.Sprint("chores after ", c.after), w.sweep(), ledger.Chores{Prune: c.want})
		}
	})
}

func TestAResultThatIsOwedIsNeverPruned(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("t")
		w.Clock.Advance(2 * ledgertest.KeepEnded)
		same(t, "chores while it is owed", w.sweep(), ledger.Chores{})

		w.attempt(ledger.Attempt{Error: "410 Gone"})
		same(t, "chores when it has just failed", len(w.sweep().Prune), 0)
		w.Clock.Advance(ledgertest.KeepEnded)
		chores := got(w.Chores(w.ctx)).must(t)
		same(t, "chores a retention later", chores.Prune, []task.ID{"t"})
		got(w.Redeliver(w.ctx, "t")).must(t)
		w.ok(w.DoChores(w.ctx, chores, func(task.ID) error { return nil }))
		same(t, "notices", w.deliverAll(), []string{"t task.succeeded"})
	})
}

func (w world) tables() []string {
	if w.Path == "" {
		return w.column(`SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`)
	}
	return w.column(`SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'`)
}

func (w world) rowCounts() map[string][]string {
	counts := map[string][]string{}
	for _, table := range w.tables() {
		counts[table] = w.column(`SELECT COUNT(*) FROM ` + table)
	}
	return counts
}

func TestPruningLeavesNoRowInAnyTable(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		empty := w.rowCounts()
		w.run("t", agent, key("k"), notify(task.DoneOnly))
		w.progress("t", asking("1"))
		w.end("t", task.Failed)
		w.attempt(ledger.Attempt{Error: "410 Gone"})
		w.owe("held")
		w.attempt(ledger.Attempt{Error: "429", RetryAt: w.Now() + 1000, Hold: true})
		got(w.Dismiss(w.ctx, "held")).must(t)

		w.Clock.Advance(ledgertest.KeepEnded)
		w.sweep()
		same(t, "rows", w.rowCounts(), empty)
	})
}

func TestATaskWhoseFilesRemainKeepsItsRow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		var tasks []ledger.ImportedTask
		for i := range 60 {
			tasks = append(tasks, imported(task.ID(fmt.Sprint("t", i)), task.Failed))
		}
		w.importTasks(tasks...)
		w.Clock.Advance(ledgertest.KeepEnded)
		busy := errors.New("busy")
		err := w.DoChores(w.ctx, got(w.Chores(w.ctx)).must(t), func(id task.ID) error {
			if id == "t7" {
				return busy
			}
			return nil
		})
		got(0, err).is(t, busy)
		same(t, "left", w.list(ledger.Filter{}), []task.ID{"t7"})
	})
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
			w.importFlow(f)
		}
		active := imported("t", task.Running)
		active.Task.ParentFlowID = "has a task"
		w.importTasks(active)

		same(t, "first", w.sweep(), ledger.Chores{
			Settle:     []task.FlowID{"disordered", "stuck"},
			PruneFlows: []task.FlowID{"blocked for good"},
		})
		same(t, "status", w.flow("stuck").Status, task.FlowCancelled)
		same(t, "second", w.sweep(), ledger.Chores{PruneFlows: []task.FlowID{"disordered"}})
		same(t, "third", w.sweep(), ledger.Chores{})
	})
}

func TestALossThatCouldNotBeToldOutlivesItsRetention(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", notify(task.DoneOnly))
		w.end("t", task.Lost)
		w.Clock.Advance(2 * ledgertest.KeepLost)
		w.attempt(ledger.Attempt{Error: "gave up"})
		w.Clock.Advance(ledgertest.KeepEnded - time.Second)
		same(t, "pruned early", len(w.sweep().Prune), 0)
		w.Clock.Advance(time.Second)
		same(t, "pruned", w.sweep().Prune, []task.ID{"t"})
	})
}

func TestAFlowWaitsForASubagentThatOpenClawKilled(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		now := w.Now()
		killed := task.Task{
			ID: "t", ParentFlowID: "f", Runtime: task.Subagent, Status: task.Cancelled, Error: "Subagent run killed.",
			CreatedAt: now, EndedAt: now, CleanupAfter: now + 1000,
		}
		flow := task.Flow{
			ID:                "f",
			Mode:              task.Managed,
			Status:            task.FlowRunning,
			Notify:            task.Silent,
			CancelRequestedAt: now,
			CreatedAt:         now,
			UpdatedAt:         now,
		}
		got(w.ImportTasks(w.ctx, []ledger.ImportedTask{{Task: killed}})).must(t)
		got(w.ImportFlows(w.ctx, []ledger.ImportedFlow{{Flow: flow}})).must(t)
		same(t, "flows settled", len(w.sweep().Settle), 0)
		w.Clock.Advance(time.Second)
		w.sweep()
		same(t, "flows settled once the task is pruned", w.sweep().Settle, []task.FlowID{"f"})
	})
}

func TestAQueuedImportCanTakeItsStoredOutcome(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		queued := task.Task{ID: "t", Runtime: task.Cron, Status: task.Queued, CreatedAt: 1000}
		got(w.ImportTasks(w.ctx, []ledger.ImportedTask{{Task: queued}})).must(t)
		ended := got(w.EndAttempt(w.ctx, queued, task.Ending{Status: task.Succeeded, At: 2000}, ledger.Progress{})).
			must(t)
		same(t, "status and end", []any{ended.Status, ended.EndedAt}, []any{task.Succeeded, task.Time(2000)})
		same(t, "history", w.history("t"), []task.EventKind{task.EventStarted, task.EventEnded})
	})
}

func TestARowWithAnUnknownStatusCanBeDismissedAndStays(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		w.sql(`UPDATE task_runs SET status = 'bogus'`)
		dismissed := got(w.Dismiss(w.ctx, "t")).must(t)
		same(t, "status and mark", []any{w.task("t").Status, dismissed.DismissedAt},
			[]any{task.Status("bogus"), w.Now()})
	})
}
