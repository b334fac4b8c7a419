package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestASurveyCountsAllAndReadsOnlyWhatCouldBeWrong(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.endWithNotice("undelivered")
		w.attempt(ledger.Attempt{Error: "410 Gone"})
		for id, status := range map[task.ID]task.Status{
			"fine":       task.Succeeded,
			"failed":     task.Failed,
			"lost":       task.Lost,
			"disordered": task.Failed,
		} {
			w.MustRun(id, Agent)
			w.MustEnd(id, status)
		}
		w.SQL(`UPDATE task_runs SET ended_at = started_at - 1 WHERE task_id = 'disordered'`)
		w.MustAdmit("queued", Agent)
		w.Clock.Advance(audit.StaleQueuedAfter)
		w.importTasks(imported("unstamped", task.Succeeded))

		s := Got(w.Survey(w.Ctx)).Must(t)
		Same(t, "counts", []int{s.Counts.Total, s.Counts.Active, s.Counts.Failures}, []int{7, 1, 3})
		Same(t, "tasks", sorted(IDs(s.Tasks)), []task.ID{"disordered", "lost", "queued", "undelivered", "unstamped"})
	})
}

func TestADamagedRowHidesNoOtherAndStaysAsItIs(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("unknown")
		w.MustAdmit("broken", Agent, Notify(task.DoneOnly))
		w.MustAdmit("fine", Notify(task.DoneOnly))
		w.SQL(`UPDATE task_runs SET status = 'paused', cleanup_after = 1 WHERE task_id = 'unknown'`)
		w.SQL(`UPDATE task_runs SET detail_json = '{', request_json = '[' WHERE task_id = 'broken'`)
		w.SQL(`UPDATE task_delivery_state SET requester_origin_json = '{' WHERE task_id = 'broken'`)
		w.SQL(`UPDATE flow_runs SET state_json = '{', wait_json = '['`)

		Same(t, "the list", w.List(ledger.Filter{}), []task.ID{"fine", "broken", "unknown"})
		Same(t, "claimed", w.MustClaim(3), []task.ID{"broken", "fine"})
		Got(w.Request(w.Ctx, "broken")).Is(t, ledger.ErrDamaged)
		Got(w.Cancel(w.Ctx, "unknown", "")).Is(t, ledger.ErrConflict)
		w.MustEnd("broken", task.Failed)
		w.MustEnd("fine", task.Succeeded)
		w.SQL(`UPDATE task_outbox SET task_json = '{' WHERE task_id = 'broken'`)
		Same(t, "the damaged copy", w.attempt(ledger.Attempt{}).Task, nil)
		Same(t, "notices", w.deliverAll(), []string{"fine task.succeeded"})
		Same(t, "what is stored",
			w.Column(`SELECT detail_json || request_json || d.requester_origin_json || state_json || wait_json
			FROM task_runs JOIN task_delivery_state d USING (task_id) JOIN flow_runs ON flow_id = parent_flow_id`),
			[]string{"{[{{["})

		w.Clock.Advance(KeepEnded)
		w.Sweep()
		Same(t, "surveyed", IDs(Got(w.Survey(w.Ctx)).Must(t).Tasks), []task.ID{"unknown"})
	})
}

func TestASurveyNamesRowsWithBrokenJSON(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	for _, id := range []task.ID{"detail", "origin", "fine"} {
		w.endWithNotice(id)
	}
	w.SQL(`UPDATE task_runs SET detail_json = '{' WHERE task_id = 'detail'`)
	w.SQL(`UPDATE task_delivery_state SET requester_origin_json = 'x' WHERE task_id = 'origin'`)
	s := Got(w.Survey(w.Ctx)).Must(t)
	Same(t, "broken", s.BrokenJSON, map[task.ID]bool{"detail": true, "origin": true})
	Same(t, "tasks", sorted(IDs(s.Tasks)), []task.ID{"detail", "origin"})
}

func TestValuesOfTheWrongTypeStopNothingAndAreNotErased(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.MustAdmit("t", Agent, Retries(1))
	w.SQL(`UPDATE task_runs SET dismissed_at = 'soon', tool_use_count = 'many', attempt = 'first'`)
	w.SQL(`UPDATE flow_runs SET revision = 'new'`)
	Same(t, "claimed", w.MustClaim(1), []task.ID{"t"})
	Same(t, "status", w.MustEnd("t", task.Failed).Status, task.Running)
	Same(t, "what is stored", w.Column(`SELECT dismissed_at || ' ' || tool_use_count FROM task_runs`),
		[]string{"soon many"})
}
