package ledger_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func (w world) createFlow(id task.FlowID) task.Flow {
	w.t.Helper()
	return got(w.CreateFlow(w.ctx, task.Flow{ID: id, OwnerKey: "owner", Goal: "ship", Notify: task.Silent})).must(w.t)
}

func (w world) step(id task.FlowID) ledger.Step {
	w.t.Helper()
	return ledger.Step{Flow: id, Revision: w.flow(id).Revision}
}

func TestAManagedFlowMovesOneRevisionAtATime(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.admit("t")
		state, signal := json.RawMessage(`{"n":1}`), json.RawMessage(`"review"`)
		stale := ledger.Step{Flow: "f", CurrentStep: "build", State: state}
		got(w.WaitFlow(w.ctx, stale, ledger.Wait{BlockedTaskID: "t"})).is(t, ledger.ErrConflict)
		got(w.LinkTask(w.ctx, stale, "t")).must(t)
		got(w.ResumeFlow(w.ctx, stale)).is(t, ledger.ErrConflict)

		same(t, "status", got(w.WaitFlow(w.ctx, w.step("f"), ledger.Wait{For: signal})).must(t).Status,
			task.FlowWaiting)
		same(t, "the stored wait", w.flow("f").Wait, signal)
		same(t, "status", got(w.WaitFlow(w.ctx, w.step("f"), ledger.Wait{BlockedTaskID: "t"})).must(t).Status,
			task.FlowBlocked)
		same(t, "blocked on", got(w.ResumeFlow(w.ctx, w.step("f"))).must(t).BlockedTaskID, "")
		got(w.FinishFlow(w.ctx, w.step("f"), task.FlowWaiting)).is(t, ledger.ErrConflict)
		got(w.FinishFlow(w.ctx, w.step("f"), task.FlowSucceeded)).must(t)

		same(t, "the flow, when created again", w.createFlow("f"), task.Flow{
			ID: "f", Mode: task.Managed, OwnerKey: "owner", Goal: "ship", Notify: task.Silent, Revision: 5,
			Status:      task.FlowSucceeded,
			CurrentStep: "build", State: state, CreatedAt: w.Now(), UpdatedAt: w.Now(), EndedAt: w.Now(),
		})
		got(w.ResumeFlow(w.ctx, w.step("f"))).is(t, ledger.ErrConflict)
		w.cancel("t")
		got(w.CancelFlow(w.ctx, "f")).is(t, ledger.ErrConflict)
	})
}

func TestATaskJoinsOneFlowOfItsOwner(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.createFlow("g")
		mirror := w.admit("t", agent).ParentFlowID
		got(w.ResumeFlow(w.ctx, w.step(mirror))).is(t, ledger.ErrConflict)
		got(w.Admit(w.ctx, admission("u", inFlow(mirror)))).is(t, ledger.ErrConflict)
		got(w.Admit(w.ctx, admission("u", inFlow("f"), owner("stranger")))).is(t, ledger.ErrConflict)
		got(w.Admit(w.ctx, admission("u", inFlow("missing")))).is(t, ledger.ErrNotFound)

		got(w.LinkTask(w.ctx, w.step("f"), "t")).must(t)
		got(w.Flow(w.ctx, mirror)).is(t, ledger.ErrNotFound)
		got(w.LinkTask(w.ctx, w.step("g"), "t")).is(t, ledger.ErrConflict)
		same(t, "the flow's tasks", ids(got(w.FlowTasks(w.ctx, "f")).must(t)), []task.ID{"t"})
	})
}

func TestAFlowsCancelSticksUntilItsLastTaskHasStopped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.run("running", inFlow("f"))
		w.run("ended", inFlow("f"))
		w.admit("grandchild", parent("ended"))
		w.admit("queued", inFlow("f"))
		w.end("ended", task.Succeeded)
		asked := got(w.CancelFlow(w.ctx, "f")).must(t)
		same(t, "status", asked.Status, task.FlowRunning)
		same(t, "cancelled", sorted(w.list(ledger.Filter{Status: task.Cancelled})), []task.ID{"grandchild", "queued"})

		w.ok(w.Close())
		w.Ledger = w.OpenAgain(t)
		w.Clock.Advance(time.Second)
		same(t, "the flow after a second cancel", got(w.CancelFlow(w.ctx, "f")).must(t), asked)
		got(w.Admit(w.ctx, admission("new", inFlow("f")))).is(t, ledger.ErrConflict)
		got(w.FinishFlow(w.ctx, w.step("f"), task.FlowSucceeded)).is(t, ledger.ErrConflict)
		w.end("running", task.Cancelled)
		same(t, "status and end", []any{w.flow("f").Status, w.flow("f").EndedAt}, []any{task.FlowCancelled, w.Now()})
	})
}

func TestAFlowWithNothingRunningIsCancelledAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.FlowID{w.createFlow("empty").ID, w.admit("t", agent).ParentFlowID} {
			same(t, "status", got(w.CancelFlow(w.ctx, id)).must(t).Status, task.FlowCancelled)
		}
		same(t, "the task's status", w.task("t").Status, task.Cancelled)
	})
}

func TestLookupFlowPrefersAnOwnersUnfinishedFlow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f-old")
		w.Clock.Advance(time.Second)
		w.createFlow("f-new")
		got(w.CancelFlow(w.ctx, "f-new")).must(t)
		for token, want := range map[string]task.FlowID{"owner": "f-old", "f-new": "f-new", "f-n": "f-new"} {
			same(t, token, got(w.LookupFlow(w.ctx, token)).must(t).ID, want)
		}
		got(w.CancelFlow(w.ctx, "f-old")).must(t)
		same(t, "with none unfinished", got(w.LookupFlow(w.ctx, "owner")).must(t).ID, "f-new")
		got(w.LookupFlow(w.ctx, "")).is(t, ledger.ErrNotFound)
		_, err := w.LookupFlow(w.ctx, "f-")
		if ambiguous, ok := errors.AsType[*ledger.AmbiguousError](err); !ok || len(ambiguous.Flows) != 2 {
			t.Errorf("an ambiguous prefix gave %v", err)
		}
	})
}

func TestFlowPagesAreNewestFirstAndThenByID(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.FlowID{"b", "c", "a", "d"} {
			w.createFlow(id)
		}
		w.Clock.Advance(time.Second)
		w.createFlow("z")
		got(w.CancelFlow(w.ctx, "c")).must(t)
		for status, want := range map[task.FlowStatus]string{"": "zabcd", task.FlowRunning: "zabd"} {
			all := ""
			for cursor := (ledger.Cursor{}); all == "" || cursor != (ledger.Cursor{}); {
				page, next, err := w.FlowPage(w.ctx, status, cursor, 2)
				w.ok(err)
				for _, f := range page {
					all += string(f.ID)
				}
				cursor = next
			}
			same(t, "flows", all, want)
		}
	})
}

func TestACancelReachesTheTasksOfAFinishedFlow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.admit("t", inFlow("f"))
		finished := got(w.FinishFlow(w.ctx, w.step("f"), task.FlowFailed)).must(t)
		same(t, "the flow", got(w.CancelFlow(w.ctx, "f")).must(t), finished)
		same(t, "its task", w.task("t").Status, task.Cancelled)
		got(w.CancelFlow(w.ctx, "f")).is(t, ledger.ErrConflict)
	})
}
