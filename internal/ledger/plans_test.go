package ledger_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// The ledger never runs ANALYZE, so a plan does not depend on how many rows
// there are.
func TestNoQueryReadsOrSortsTheWholeHistory(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	useEveryQuery(w, flow.Flows{Ledger: w.Ledger, Admission: w.Admitter(t, "")})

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
	for _, query := range w.Prepared() {
		plan := w.Plan(query)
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

func useEveryQuery(w world, flows flow.Flows) {
	useJobQueries(w)
	file := `step = [{id = "a", run = "true"}, {id = "b", run = "true", needs = ["a"]}]`
	Got(flows.Run(w.Ctx, "", api.RunFlow{Source: file})).Must(w.T)
	w.MustEnd(w.MustClaim(1)[0], task.Failed)
	w.MustCreateFlow("f")
	w.endWithNotice("ended", Agent)
	w.MustRun("running", InFlow("f"), Retries(1))
	w.MustProgress("running", asking("1"))
	w.importTasks(imported("unstamped", task.Lost))
	Got(w.Lookup(w.Ctx, "missing")).Is(w.T, ledger.ErrNotFound)
	_, err := flows.Find(w.Ctx, "missing")
	Same(w.T, "no such flow", api.HasCode(err, api.CodeNotFound), true)
	for _, cursor := range []ledger.Cursor{{}, {CreatedAt: 1, ID: "x"}} {
		for _, filter := range []ledger.Filter{
			{}, {Status: task.Failed}, {Runtime: task.CLI}, {Status: task.Failed, Runtime: task.CLI},
			{Blocked: true}, {Blocked: true, Runtime: task.CLI},
		} {
			_, _, err := w.Page(w.Ctx, filter, cursor, 50)
			w.OK(err)
		}
		for _, status := range []task.FlowStatus{"", task.FlowFailed} {
			_, _, err := flows.List(w.Ctx, status, cursor, 50)
			w.OK(err)
		}
	}
	Got(w.Underway(w.Ctx)).Must(w.T)
	Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(w.T)
	Got(w.Destinations(w.Ctx)).Must(w.T)
	Got(w.Survey(w.Ctx)).Must(w.T)
	Got(flow.ForAudit(w.Ctx, w.Reader)).Must(w.T)
	w.MustEvents("running")
	w.MustEvents("")
	w.attempt(ledger.Attempt{Error: "503", RetryAt: w.Now() + 1})
	w.deliverAll()
	Got(flows.Cancel(w.Ctx, "f")).Must(w.T)
	w.MustEnd("running", task.Failed)
	w.Sweep()
	w.Clock.Set(2 * w.Now())
	w.Sweep()
}
