package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestNoQueryReadsOrSortsTheWholeHistory(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	useEveryQuery(w, flow.Flows{Ledger: w.Ledger, Admission: w.Admitter(t, "")})
	w.CheckPlans()
}

func useEveryQuery(w world, flows flow.Flows) {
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
		for _, filter := range []flow.Filter{
			{}, {Status: task.FlowFailed}, {Mode: task.Managed}, {Status: task.FlowFailed, Mode: task.Managed},
		} {
			_, _, err := flows.List(w.Ctx, filter, cursor, 50)
			w.OK(err)
		}
	}
	Got(w.Underway(w.Ctx)).Must(w.T)
	Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(w.T)
	Got(w.Destinations(w.Ctx)).Must(w.T)
	Got(w.Survey(w.Ctx)).Must(w.T)
	Got(w.Totals(w.Ctx)).Must(w.T)
	Got(w.Backlog(w.Ctx)).Must(w.T)
	Got(flow.ForAudit(w.Ctx, w.Reader)).Must(w.T)
	w.MustEvents("running")
	w.MustEvents("")
	w.attempt(ledger.Attempt{Error: "503", RetryAt: w.Now() + 1})
	w.deliverAll()
	Got(flows.Cancel(w.Ctx, "f")).Must(w.T)
	w.MustEnd("running", task.Failed)
	w.remove("", "ended", "running")
	w.Sweep()
	w.Clock.Set(2 * w.Now())
	w.Sweep()
}
