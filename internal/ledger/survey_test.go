package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestASurveyCountsAllAndReadsOnlyWhatCouldBeWrong(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.owe("undelivered")
		w.attempt(ledger.Attempt{Error: "410 Gone"})
		for id, status := range map[task.ID]task.Status{
			"fine":       task.Succeeded,
			"failed":     task.Failed,
			"lost":       task.Lost,
			"disordered": task.Failed,
		} {
			w.run(id, agent)
			w.end(id, status)
		}
		w.sql(`UPDATE task_runs SET ended_at = started_at - 1 WHERE task_id = 'disordered'`)
		flow := w.admit("queued", agent).ParentFlowID
		w.importTasks(imported("unstamped", task.Succeeded))

		s := got(w.Survey(w.ctx)).must(t)
		same(t, "counts", []int{s.Counts.Total, s.Counts.Active, s.Counts.Failures}, []int{7, 1, 3})
		same(t, "tasks", sorted(ids(s.Tasks)), []task.ID{"disordered", "lost", "queued", "undelivered", "unstamped"})
		same(t, "flows", s.Flows, []ledger.FlowWithTasks{{Flow: w.flow(flow), Tasks: []task.Task{w.task("queued")}}})
	})
}

func TestADamagedRowHidesNoOtherAndStaysAsItIs(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.admit("unknown")
		w.admit("broken", agent, notify(task.DoneOnly))
		w.admit("fine", notify(task.DoneOnly))
		w.sql(`UPDATE task_runs SET status = 'paused', cleanup_after = 1 WHERE task_id = 'unknown'`)
		w.sql(`UPDATE task_runs SET detail_json = '{', request_json = '[' WHERE task_id = 'broken'`)
		w.sql(`UPDATE task_delivery_state SET requester_origin_json = '{' WHERE task_id = 'broken'`)
		w.sql(`UPDATE flow_runs SET state_json = '{', wait_json = '['`)

		same(t, "the list", w.list(ledger.Filter{}), []task.ID{"fine", "broken", "unknown"})
		same(t, "claimed", w.claim(3), []task.ID{"broken", "fine"})
		got(w.Request(w.ctx, "broken")).is(t, ledger.ErrDamaged)
		got(w.Cancel(w.ctx, "unknown", "")).is(t, ledger.ErrConflict)
		w.end("broken", task.Failed)
		w.end("fine", task.Succeeded)
		w.sql(`UPDATE task_outbox SET task_json = '{' WHERE task_id = 'broken'`)
		same(t, "the damaged copy", w.attempt(ledger.Attempt{}).Task, nil)
		same(t, "notices", w.deliverAll(), []string{"fine task.succeeded"})
		same(t, "what is stored",
			w.column(`SELECT detail_json || request_json || d.requester_origin_json || state_json || wait_json
			FROM task_runs JOIN task_delivery_state d USING (task_id) JOIN flow_runs ON flow_id = parent_flow_id`),
			[]string{"{[{{["})

		w.Clock.Advance(ledgertest.KeepEnded)
		w.sweep()
		same(t, "surveyed", ids(got(w.Survey(w.ctx)).must(t).Tasks), []task.ID{"unknown"})
	})
}

func TestASurveyNamesRowsWithBrokenJSON(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	for _, id := range []task.ID{"detail", "origin", "fine"} {
		w.owe(id)
	}
	w.sql(`UPDATE task_runs SET detail_json = '{' WHERE task_id = 'detail'`)
	w.sql(`UPDATE task_delivery_state SET requester_origin_json = 'x' WHERE task_id = 'origin'`)
	s := got(w.Survey(w.ctx)).must(t)
	same(t, "broken", s.BrokenJSON, map[task.ID]bool{"detail": true, "origin": true})
	same(t, "tasks", sorted(ids(s.Tasks)), []task.ID{"detail", "origin"})
}

func TestValuesOfTheWrongTypeStopNothingAndAreNotErased(t *testing.T) {
	t.Parallel()
	w := onSQLite(t)
	w.admit("t", agent, retries(1))
	w.sql(`UPDATE task_runs SET dismissed_at = 'soon', tool_use_count = 'many', attempt = 'first'`)
	w.sql(`UPDATE flow_runs SET revision = 'new'`)
	same(t, "claimed", w.claim(1), []task.ID{"t"})
	same(t, "status", w.end("t", task.Failed).Status, task.Running)
	same(t, "what is stored", w.column(`SELECT dismissed_at || ' ' || tool_use_count FROM task_runs`),
		[]string{"soon many"})
}
