package ledger_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// plan returns the steps in which SQLite would run a query.
func (w world) plan(query string) (steps []string) {
	args := make([]any, strings.Count(query, "$"))
	for i := range args {
		args[i] = "1"
	}
	rows := got(w.DB.QueryContext(w.ctx, `EXPLAIN QUERY PLAN `+query, args...)).must(w.t)
	defer rows.Close()
	for rows.Next() {
		var step string
		w.ok(rows.Scan(new(int), new(int), new(int), &step))
		steps = append(steps, step)
	}
	w.ok(rows.Err())
	return steps
}

// The ledger never runs ANALYZE, so a plan does not depend on how many rows
// there are.
func TestNoQueryReadsOrSortsTheWholeHistory(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	useEveryQuery(w)

	var (
		history = regexp.MustCompile(`^(SCAN|SEARCH) (t|c|d|task_runs|flow_runs|task_events|task_delivery_state)\b`)
		// These indexes hold only the rows that need attention.
		sparse = regexp.MustCompile(
			`INDEX \w+_(blocked|broken|disordered|lost|orphaned|undelivered|unfinished|unsettled)\b`)
		// Most of the history can share a status or a runtime.
		broad  = regexp.MustCompile(`^SCAN|INDEX \w+_(newest|status|runtime|status_runtime)\b`)
		active = regexp.MustCompile(
			`WHERE t.status (IN \('queued', 'running'\)|= 'running'|= \$1 AND t.runtime = \$2$)`)
		// A page stops early only if each row that it visits belongs in it.
		page = regexp.MustCompile(`(task_id DESC|flow_id) LIMIT \$\d$`)
	)
	for _, query := range w.PreparedSQL() {
		plan := w.plan(query)
		sorts := strings.Contains(strings.Join(plan, "\n"), "TEMP B-TREE")
		for _, step := range plan {
			switch {
			case !history.MatchString(step) || sparse.MatchString(step) || !broad.MatchString(step):
			case active.MatchString(query) && strings.Contains(step, "(status=?"):
			case strings.HasSuffix(query, "GROUP BY status, runtime") && strings.Contains(step, "COVERING INDEX") &&
				!sorts:
			case page.MatchString(query) && !sorts && strings.Contains(step, "INDEX") && serves(step, query):
			default:
				t.Errorf("%s\nin the plan of\n%s", step, query[max(0, len(query)-300):])
			}
		}
	}
}

// serves reports whether a step's index range covers each filter of a page.
func serves(step, query string) bool {
	_, where, _ := strings.Cut(query, "WHERE")
	for filter, bound := range map[string]string{
		"status =":  "status=?",
		"runtime =": "runtime=?",
		"<":         "<",
		"'blocked'": "_blocked",
	} {
		if strings.Contains(where, filter) && !strings.Contains(step, bound) {
			return false
		}
	}
	return true
}

func useEveryQuery(w world) {
	useJobQueries(w)
	w.createFlow("f")
	w.owe("ended", agent)
	w.run("running", inFlow("f"), retries(1))
	w.progress("running", asking("1"))
	w.importTasks(imported("unstamped", task.Lost))
	got(w.Lookup(w.ctx, "missing")).is(w.t, ledger.ErrNotFound)
	got(w.LookupFlow(w.ctx, "missing")).is(w.t, ledger.ErrNotFound)
	for _, cursor := range []ledger.Cursor{{}, {CreatedAt: 1, ID: "x"}} {
		for _, filter := range []ledger.Filter{
			{}, {Status: task.Failed}, {Runtime: task.CLI}, {Status: task.Failed, Runtime: task.CLI},
			{Blocked: true}, {Blocked: true, Runtime: task.CLI},
		} {
			_, _, err := w.Page(w.ctx, filter, cursor, 50)
			w.ok(err)
		}
		for _, status := range []task.FlowStatus{"", task.FlowFailed} {
			_, _, err := w.FlowPage(w.ctx, status, cursor, 50)
			w.ok(err)
		}
	}
	got(w.Underway(w.ctx)).must(w.t)
	got(w.Working(w.ctx, task.LanePool)).must(w.t)
	got(w.Destinations(w.ctx)).must(w.t)
	got(w.Survey(w.ctx)).must(w.t)
	w.events("running")
	w.events("")
	w.attempt(ledger.Attempt{Error: "503", RetryAt: w.Now() + 1})
	w.deliverAll()
	got(w.CancelFlow(w.ctx, "f")).must(w.t)
	w.end("running", task.Failed)
	w.sweep()
	w.Clock.Set(2 * w.Now())
	w.sweep()
}
