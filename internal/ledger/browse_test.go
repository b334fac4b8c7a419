package ledger_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// pages joins all the pages of a list, which it reads two tasks at a time.
func (w world) pages(list func(ledger.Cursor, int) (ledger.Listing, error)) []task.ID {
	all := []task.ID{}
	for page, first := (ledger.Listing{}), true; first || page.Next != (ledger.Cursor{}); first = false {
		page = Got(list(page.Next, 2)).Must(w.T)
		all = append(all, IDs(page.Tasks)...)
	}
	return all
}

func (w world) finished(s ledger.Selection, status task.Status) []task.ID {
	return w.pages(func(after ledger.Cursor, n int) (ledger.Listing, error) {
		return w.Finished(w.Ctx, s, status, after, n)
	})
}

func TestFinishedTasksComeByTheirEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		by := func(agentID, asker, label string) Option {
			return func(a *ledger.Admission) {
				a.Task.AgentID, a.Task.RequesterAgentID, a.Task.Label = agentID, asker, label
			}
		}
		w.MustRun("long", by("main", "main", "Nightly BUILD"))
		w.MustRun("a", Agent, by("codex", "main", "100% of the build"))
		w.MustRun("b", by("", "", "1000 tests of Élan[^2]*"))
		w.MustRun("c", by("main", "", "snake_case"))
		w.MustRun("going", by("main", "", "build"))
		w.MustEnd("a", task.Failed)
		w.MustEnd("b", task.Succeeded)
		w.MustEnd("c", task.Succeeded)
		later := w.Now() + 1000
		w.Clock.Set(later)
		w.MustEnd("long", task.Succeeded)

		Same(t, "all", w.finished(ledger.Selection{}, ""), []task.ID{"long", "c", "b", "a"})
		Same(t, "the failed", w.finished(ledger.Selection{}, task.Failed), []task.ID{"a"})
		Same(t, "a runtime's", w.finished(ledger.Selection{Runtime: task.ACP}, ""), []task.ID{"a"})
		Same(t, "an agent's", w.finished(ledger.Selection{Agent: "main"}, ""), []task.ID{"long", "c", "a"})
		Same(t, "an agent's successes", w.finished(ledger.Selection{Agent: "main"}, task.Succeeded),
			[]task.ID{"long", "c"})
		for search, want := range map[string][]task.ID{
			"build": {"long", "a"}, "build night": {"long"}, "100%": {"a"}, "_": {"c"}, `\`: {}, "lon": {"long"},
			"ÉLAN[^2]*": {"b"}, "élan": {"b"}, "é*n": {},
		} {
			Same(t, "a search for "+search, w.finished(ledger.Selection{Search: search}, ""), want)
		}
		Same(t, "the agents", Got(w.AgentIDs(w.Ctx, 10)).Must(t), []string{"codex", "main"})
		counts := Got(w.Outcomes(w.Ctx, 0, later)).Must(t)
		Same(t, "the outcomes before the last", [2]int{counts[task.Succeeded], counts[task.Failed]}, [2]int{2, 1})

		w.SQL(`UPDATE task_runs SET status = 'odd', ended_at = NULL WHERE task_id = 'long'`)
		Same(t, "with a damaged row", len(w.finished(ledger.Selection{}, "")), 4)
	})
}

func TestWhatIsActiveOrNeedsAPersonPages(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"z", "y", "x", "failed", "orphan"} {
			w.MustRun(id)
		}
		w.MustAdmit("queued")
		w.MustProgress("y", asking("1"))
		w.MustEnd("failed", task.Succeeded)
		w.MustEnd("orphan", task.Succeeded)
		w.SQL(`UPDATE task_runs SET delivery_status = 'failed' WHERE task_id = 'failed'`)
		w.SQL(`UPDATE task_runs SET delivery_status = 'parent_missing' WHERE task_id = 'orphan'`)

		var all ledger.Selection
		Same(t, "running",
			w.pages(func(c ledger.Cursor, n int) (ledger.Listing, error) {
				return w.Active(w.Ctx, all, task.Running, c,
					n)
			}), []task.ID{"z", "y", "x"})
		Same(t, "asking",
			w.pages(func(c ledger.Cursor, n int) (ledger.Listing, error) { return w.Asking(w.Ctx, all, c, n) }),
			[]task.ID{"y"})
		Same(t, "undelivered",
			w.pages(func(c ledger.Cursor, n int) (ledger.Listing, error) { return w.Undelivered(w.Ctx, all, c, n) }),
			[]task.ID{"orphan", "failed"})
		Same(t, "the total", Got(w.Active(w.Ctx, all, task.Running, ledger.Cursor{}, 1)).Must(t).Total, 3)
	})
}

func TestFinishedTasksAreReadInTheOrderOfAnIndex(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustRun("a")
	for _, s := range []ledger.Selection{
		{}, {Runtime: task.CLI}, {Agent: "main"}, {Agent: "main", Runtime: task.CLI, Search: "x"},
		{Unbatched: true}, {Batch: "b"},
	} {
		for _, status := range []task.Status{"", task.Failed} {
			for _, after := range []ledger.Cursor{{}, {CreatedAt: 1, ID: "x"}} {
				Got(w.Finished(w.Ctx, s, status, after, 50)).Must(t)
			}
		}
	}
	Got(w.Outcomes(w.Ctx, 0, 1)).Must(t)
	checked := 0
	for _, query := range w.Prepared() {
		plan := strings.Join(w.Plan(query), "\n")
		if strings.Contains(query, "COALESCE(t.ended_at, t.created_at)") {
			ranged := !strings.Contains(query, "created_at) <") || strings.Contains(plan, "<expr><")
			checked++
			if strings.Contains(plan, "TEMP B-TREE") || !ranged {
				t.Errorf("%s\nis the plan of\n%s", plan, query[max(0, len(query)-400):])
			}
		}
	}
	if checked == 0 {
		t.Error("no query was checked")
	}
}
