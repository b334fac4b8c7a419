package ledger_test

import (
	"context"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestALineupHasTheOrderInWhichTasksStart(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("video", 1)
		for _, queue := range []string{"video", ""} {
			id := func(name string) task.ID { return task.ID(queue + name) }
			w.MustRun(id("first"), InQueue(queue))
			for _, name := range []string{"a", "b", "moved", "held"} {
				w.MustAdmit(id(name), InQueue(queue))
			}
			w.MustAdmit(id("other"), InQueue(queue), Owner("other"))
			w.MustAdmit(id("urgent"), InQueue(queue), Priority(5))
			Got(w.MoveToFront(w.Ctx, id("moved"))).Must(t)
			Got(w.ChangeTask(w.Ctx, id("held"), func(ctx context.Context, tx *ledger.Tx, held *ledger.TxTask) error {
				Got(tx.Dequeue(ctx, held.ID)).Must(t)
				return tx.Pause(ctx, held, "a signal", 0)
			})).Must(t)

			short := Got(w.Lineup(w.Ctx, queue, 2)).Must(t)
			Same(t, "the totals", [3]int{short.Running.Total, short.InLine.Total, short.Held.Total}, [3]int{1, 5, 1})
			Same(t, "the head of the line", IDs(short.InLine.Tasks), []task.ID{id("moved"), id("urgent")})
			Same(t, "what is held", IDs(short.Held.Tasks), []task.ID{id("held")})

			shown := IDs(Got(w.Lineup(w.Ctx, queue, 10)).Must(t).InLine.Tasks)
			w.MustEnd(id("first"), task.Succeeded)
			var started []task.ID
			for range 5 {
				next := w.MustClaim(1)[0]
				started = append(started, w.MustEnd(next, task.Succeeded).ID)
			}
			Same(t, "the order that was shown", shown, started)
		}
	})
}

func TestTheListsOfTheUIKeepToTheirIndexes(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustAdmit("a")
	planOf := func(part string) string {
		var steps []string
		for _, query := range w.Prepared() {
			if strings.Contains(query, part) {
				steps = append(steps, w.Plan(query)...)
			}
		}
		return strings.Join(steps, "\n")
	}
	unbatched := ledger.Selection{Unbatched: true}
	Got(w.Lineup(w.Ctx, "", 10)).Must(t)
	Got(w.Asking(w.Ctx, ledger.Selection{}, ledger.Cursor{}, 10)).Must(t)
	Got(w.Active(w.Ctx, unbatched, task.Queued, ledger.Cursor{}, 0)).Must(t)
	Got(w.CountBatched(w.Ctx, task.Queued)).Must(t)
	Got(w.UsageSince(w.Ctx, 1)).Must(t)
	for _, c := range [][2]string{
		{"UNION ALL SELECT * FROM", "task_queue_places"}, {"UNION ALL SELECT * FROM", "task_queue_order"},
		{"t.approval_id IS NOT NULL", "task_runs_asking"},
		{"t.usage_json IS NOT NULL", "COVERING INDEX task_runs_usage"},
		{"t.batch_id IS NULL", "COVERING INDEX task_runs_status"},
		{"t.batch_id || ''", "COVERING INDEX task_runs_status"},
	} {
		plan := planOf(c[0])
		if !strings.Contains(plan, c[1]) {
			t.Errorf("the query with %q does not use %s:\n%s", c[0], c[1], plan)
		}
	}
}
