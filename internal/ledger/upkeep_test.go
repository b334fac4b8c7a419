package ledger_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestEachTaskIsKeptForItsPeriod(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("active")
		w.MustRun("lost")
		w.MustEnd("lost", task.Lost)
		stampedLate := imported("lost long ago", task.Lost)
		stampedLate.Task.CleanupAfter = w.Now().Add(KeepEnded)
		w.importTasks(stampedLate, imported("unstamped", task.Failed))
		Same(t, "chores at first", w.Sweep(), ledger.Chores{Stamp: []task.ID{"unstamped"}})

		for _, c := range []struct {
			after time.Duration
			want  []task.ID
		}{
			{KeepLost - time.Millisecond, nil},
			{KeepLost, []task.ID{"lost", "lost long ago"}},
			{KeepEnded - time.Millisecond, nil},
			{KeepEnded, []task.ID{"unstamped"}},
			{100 * KeepEnded, nil},
		} {
			w.Clock.Set(Start.Add(c.after))
			Same(t, fmt.Sprint("chores after ", c.after), w.Sweep(), ledger.Chores{Prune: c.want})
		}
	})
}

func TestAResultThatIsUnsentIsNeverPruned(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("t")
		w.Clock.Advance(2 * KeepEnded)
		Same(t, "chores while its notice is unsent", w.Sweep(), ledger.Chores{})

		w.attempt(ledger.Attempt{Error: "410 Gone"})
		Same(t, "chores when it has just failed", len(w.Sweep().Prune), 0)
		w.Clock.Advance(KeepEnded)
		chores := Got(w.Chores(w.Ctx)).Must(t)
		Same(t, "chores a retention later", chores.Prune, []task.ID{"t"})
		Got(w.Redeliver(w.Ctx, "t")).Must(t)
		w.OK(w.DoChores(w.Ctx, chores, func(task.ID) error { return nil }))
		Same(t, "notices", w.deliverAll(), []string{"t task.succeeded"})
	})
}

func (w world) tables() []string {
	if w.Path == "" {
		return w.Column(`SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`)
	}
	return w.Column(`SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'`)
}

func (w world) rowCounts() map[string][]string {
	counts := map[string][]string{}
	for _, table := range w.tables() {
		counts[table] = w.Column(`SELECT COUNT(*) FROM ` + table)
	}
	return counts
}

func TestPruningLeavesNoRowInAnyTable(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		empty := w.rowCounts()
		w.MustRun("t", Agent, Key("k"), Notify(task.DoneOnly))
		w.MustProgress("t", asking("1"))
		w.MustEnd("t", task.Failed)
		w.attempt(ledger.Attempt{Error: "410 Gone"})
		w.endWithNotice("held")
		w.attempt(ledger.Attempt{Error: "429", RetryAt: w.Now() + 1000, Hold: true})
		Got(w.Dismiss(w.Ctx, "held")).Must(t)

		w.Clock.Advance(KeepEnded)
		w.Sweep()
		Same(t, "rows", w.rowCounts(), empty)
	})
}

func TestATaskWhoseFilesRemainKeepsItsRow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		var tasks []ledger.ImportedTask
		for i := range 60 {
			tasks = append(tasks, imported(task.ID(fmt.Sprint("t", i)), task.Failed))
		}
		w.importTasks(tasks...)
		w.Clock.Advance(KeepEnded)
		busy := errors.New("busy")
		err := w.DoChores(w.Ctx, Got(w.Chores(w.Ctx)).Must(t), func(id task.ID) error {
			if id == "t7" {
				return busy
			}
			return nil
		})
		Got(0, err).Is(t, busy)
		Same(t, "left", w.List(ledger.Filter{}), []task.ID{"t7"})
	})
}

func TestALossThatCouldNotBeToldOutlivesItsRetention(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Notify(task.DoneOnly))
		w.MustEnd("t", task.Lost)
		w.Clock.Advance(2 * KeepLost)
		w.attempt(ledger.Attempt{Error: "gave up"})
		w.Clock.Advance(KeepEnded - time.Second)
		Same(t, "pruned early", len(w.Sweep().Prune), 0)
		w.Clock.Advance(time.Second)
		Same(t, "pruned", w.Sweep().Prune, []task.ID{"t"})
	})
}

func TestAQueuedImportCanTakeItsStoredOutcome(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		queued := task.Task{ID: "t", Runtime: task.Cron, Status: task.Queued, CreatedAt: 1000}
		Got(w.ImportTasks(w.Ctx, []ledger.ImportedTask{{Task: queued}})).Must(t)
		ended := Got(w.EndAttempt(w.Ctx, queued, task.Ending{Status: task.Succeeded, At: 2000}, ledger.Progress{})).
			Must(t)
		Same(t, "status and end", []any{ended.Status, ended.EndedAt}, []any{task.Succeeded, task.Time(2000)})
		Same(t, "history", w.History("t"), []task.EventKind{task.EventStarted, task.EventEnded})
	})
}

func TestARowWithAnUnknownStatusCanBeDismissedAndStays(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		w.SQL(`UPDATE task_runs SET status = 'bogus'`)
		dismissed := Got(w.Dismiss(w.Ctx, "t")).Must(t)
		Same(t, "status and mark", []any{w.MustTask("t").Status, dismissed.DismissedAt},
			[]any{task.Status("bogus"), w.Now()})
	})
}
