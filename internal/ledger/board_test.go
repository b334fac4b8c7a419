package ledger_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// pages joins all the pages of a list, which it reads two tasks at a time.
func (w world) pages(list func(ledger.Cursor, int) (ledger.Listing, error)) []task.ID {
	all := []task.ID{}
	for page, first := (ledger.Listing{}), true; first || page.Next != (ledger.Cursor{}); first = false {
		page = got(list(page.Next, 2)).must(w.t)
		all = append(all, ids(page.Tasks)...)
	}
	return all
}

func (w world) finished(s ledger.Selection, status task.Status) []task.ID {
	return w.pages(func(after ledger.Cursor, n int) (ledger.Listing, error) {
		return w.Finished(w.ctx, s, status, after, n)
	})
}

func TestFinishedTasksComeByTheirEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		by := func(agentID, asker, label string) option {
			return func(a *ledger.Admission) {
				a.Task.AgentID, a.Task.RequesterAgentID, a.Task.Label = agentID, asker, label
			}
		}
		w.run("long", by("main", "main", "Nightly BUILD"))
		w.run("a", agent, by("codex", "main", "100% of the build"))
		w.run("b", by("", "", "1000 tests of Élan[^2]*"))
		w.run("c", by("main", "", "snake_case"))
		w.run("going", by("main", "", "build"))
		w.end("a", task.Failed)
		w.end("b", task.Succeeded)
		w.end("c", task.Succeeded)
		later := w.Now() + 1000
		w.Clock.Set(later)
		w.end("long", task.Succeeded)

		same(t, "all", w.finished(ledger.Selection{}, ""), []task.ID{"long", "c", "b", "a"})
		same(t, "the failed", w.finished(ledger.Selection{}, task.Failed), []task.ID{"a"})
		same(t, "a runtime's", w.finished(ledger.Selection{Runtime: task.ACP}, ""), []task.ID{"a"})
		same(t, "an agent's", w.finished(ledger.Selection{Agent: "main"}, ""), []task.ID{"long", "c", "a"})
		same(t, "an agent's successes", w.finished(ledger.Selection{Agent: "main"}, task.Succeeded),
			[]task.ID{"long", "c"})
		for search, want := range map[string][]task.ID{
			"build": {"long", "a"}, "build night": {"long"}, "100%": {"a"}, "_": {"c"}, `\`: {}, "lon": {"long"},
			"ÉLAN[^2]*": {"b"}, "élan": {"b"}, "é*n": {},
		} {
			same(t, "a search for "+search, w.finished(ledger.Selection{Words: strings.Fields(search)}, ""), want)
		}
		same(t, "the agents", got(w.AgentIDs(w.ctx, 10)).must(t), []string{"codex", "main"})
		counts := got(w.Outcomes(w.ctx, 0, later)).must(t)
		same(t, "the outcomes before the last", [2]int{counts[task.Succeeded], counts[task.Failed]}, [2]int{2, 1})

		w.sql(`UPDATE task_runs SET status = 'odd', ended_at = NULL WHERE task_id = 'long'`)
		same(t, "with a damaged row", len(w.finished(ledger.Selection{}, "")), 4)
	})
}

func TestWhatIsActiveOrNeedsAPersonPages(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"z", "y", "x", "failed", "orphan"} {
			w.run(id)
		}
		w.admit("queued")
		w.progress("y", asking("1"))
		w.end("failed", task.Succeeded)
		w.end("orphan", task.Succeeded)
		w.sql(`UPDATE task_runs SET delivery_status = 'failed' WHERE task_id = 'failed'`)
		w.sql(`UPDATE task_runs SET delivery_status = 'parent_missing' WHERE task_id = 'orphan'`)

		var all ledger.Selection
		same(t, "running",
			w.pages(func(c ledger.Cursor, n int) (ledger.Listing, error) {
				return w.Active(w.ctx, all, task.Running, c,
					n)
			}), []task.ID{"z", "y", "x"})
		same(t, "asking",
			w.pages(func(c ledger.Cursor, n int) (ledger.Listing, error) { return w.Asking(w.ctx, all, c, n) }),
			[]task.ID{"y"})
		same(t, "undelivered",
			w.pages(func(c ledger.Cursor, n int) (ledger.Listing, error) { return w.Undelivered(w.ctx, all, c, n) }),
			[]task.ID{"orphan", "failed"})
		same(t, "the total", got(w.Active(w.ctx, all, task.Running, ledger.Cursor{}, 1)).must(t).Total, 3)
	})
}

func TestFinishedTasksAreReadInTheOrderOfAnIndex(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.run("a")
	for _, s := range []ledger.Selection{
		{}, {Runtime: task.CLI}, {Agent: "main"}, {Agent: "main", Runtime: task.CLI, Words: []string{"x"}},
	} {
		for _, status := range []task.Status{"", task.Failed} {
			for _, after := range []ledger.Cursor{{}, {CreatedAt: 1, ID: "x"}} {
				got(w.Finished(w.ctx, s, status, after, 50)).must(t)
			}
		}
	}
	got(w.Outcomes(w.ctx, 0, 1)).must(t)
	checked := 0
	for _, query := range w.PreparedSQL() {
		plan := strings.Join(w.plan(query), "\n")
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
