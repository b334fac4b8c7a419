package ledger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// checkCounts compares the counts that a survey gives with those of reading every task.
func (w world) checkCounts(when string, issues int) {
	w.T.Helper()
	want := task.NewCounts()
	for _, t := range Got(w.SelectTasks(w.Ctx, "")).Must(w.T) {
		want.Add(t.Status, t.Runtime, 1)
	}
	want.Failures = issues
	Same(w.T, "the counts "+when, Got(w.Survey(w.Ctx)).Must(w.T).Counts, want)
}

func TestTheCountsFollowEveryChange(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for i, status := range []task.Status{task.Succeeded, task.Failed, task.Failed, task.TimedOut, task.Lost} {
			w.runToEnd(task.ID(fmt.Sprint("t", i)), status)
		}
		w.importTasks(imported("old failure", task.Failed), imported("old run", task.Running))
		w.checkCounts("at first", 5)
		Got(w.Dismiss(w.Ctx, "t1")).Must(t)
		w.MustAdmit("rerun", func(a *ledger.Admission) { a.RerunOf = "t4" })
		w.checkCounts("after a dismissal and a rerun", 3)
		w.SQL(`UPDATE task_runs SET status = 'odd', runtime = 'new' WHERE task_id = 't2'`)
		w.SQL(`DELETE FROM task_runs WHERE task_id = 't3'`)
		w.checkCounts("after edits by hand", 1)
		w.Clock.Advance(KeepEnded)
		w.Sweep()
		w.checkCounts("after pruning", 0)
	})
}

func TestASurveyReadsOnlyTheQueuedTasksThatMayBeStale(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		surveyed := func() []task.ID { return sorted(IDs(Got(w.Survey(w.Ctx)).Must(t).Tasks)) }
		w.MustSetQueue("paused", 1)
		w.MustSetPaused("paused", true)
		w.MustAdmit("held", func(a *ledger.Admission) { a.Task.Queue = "paused" })
		w.MustAdmit("waiting")
		w.importTasks(imported("imported", task.Queued))
		Same(t, "at first", surveyed(), nil)
		w.Clock.Advance(10 * time.Minute)
		Same(t, "later", surveyed(), []task.ID{"imported", "waiting"})
		w.MustSetPaused(ledger.AllWork, true)
		Same(t, "with all work paused", surveyed(), []task.ID{"imported"})
	})
}

// With a journal for each statement, a change that ends n tasks would take n times n steps.
func TestEndingATaskNeedsNoStatementJournal(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.runToEnd("t", task.Failed)
	checked := 0
	for _, query := range w.Prepared() {
		if !strings.HasPrefix(query, "UPDATE") || !strings.Contains(query, "task_runs SET status") {
			continue
		}
		checked++
		rows := Got(w.DB.QueryContext(w.Ctx, `EXPLAIN `+query, make([]any, strings.Count(query, "$"))...)).Must(t)
		for rows.Next() {
			const abort = 2
			var opcode string
			var onError int
			var other any
			w.OK(rows.Scan(&other, &opcode, &other, &onError, &other, &other, &other, &other))
			if opcode == "Function" || strings.HasPrefix(opcode, "Halt") && onError == abort {
				t.Errorf("%s may abort, in %s", query, opcode)
			}
		}
		w.OK(rows.Err())
	}
	Same(t, "updates of the status were checked", checked > 0, true)
}
