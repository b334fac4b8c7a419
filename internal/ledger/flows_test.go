package ledger_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func (w world) createFlow(id task.FlowID) task.Flow {
	w.T.Helper()
	return Got(w.CreateFlow(w.Ctx, task.Flow{ID: id, OwnerKey: "owner", Goal: "ship", Notify: task.Silent})).Must(w.T)
}

func (w world) step(id task.FlowID) ledger.Step {
	w.T.Helper()
	return ledger.Step{Flow: id, Revision: w.MustFlow(id).Revision}
}

func TestAManagedFlowMovesOneRevisionAtATime(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.MustAdmit("t")
		state, signal := json.RawMessage(`{"n":1}`), json.RawMessage(`"review"`)
		stale := ledger.Step{Flow: "f", CurrentStep: "build", State: state}
		Got(w.WaitFlow(w.Ctx, stale, ledger.Wait{BlockedTaskID: "t"})).Is(t, ledger.ErrConflict)
		Got(w.LinkTask(w.Ctx, stale, "t")).Must(t)
		Got(w.ResumeFlow(w.Ctx, stale)).Is(t, ledger.ErrConflict)

		Same(t, "status", Got(w.WaitFlow(w.Ctx, w.step("f"), ledger.Wait{For: signal})).Must(t).Status,
			task.FlowWaiting)
		Same(t, "the stored wait", w.MustFlow("f").Wait, signal)
		Same(t, "status", Got(w.WaitFlow(w.Ctx, w.step("f"), ledger.Wait{BlockedTaskID: "t"})).Must(t).Status,
			task.FlowBlocked)
		Same(t, "blocked on", Got(w.ResumeFlow(w.Ctx, w.step("f"))).Must(t).BlockedTaskID, "")
		Got(w.FinishFlow(w.Ctx, w.step("f"), task.FlowWaiting)).Is(t, ledger.ErrConflict)
		Got(w.FinishFlow(w.Ctx, w.step("f"), task.FlowSucceeded)).Must(t)

		Same(t, "the flow, when created again", w.createFlow("f"), task.Flow{
			ID: "f", Mode: task.Managed, OwnerKey: "owner", Goal: "ship", Notify: task.Silent, Revision: 5,
			Status:      task.FlowSucceeded,
			CurrentStep: "build", State: state, CreatedAt: w.Now(), UpdatedAt: w.Now(), EndedAt: w.Now(),
		})
		Got(w.ResumeFlow(w.Ctx, w.step("f"))).Is(t, ledger.ErrConflict)
		w.MustCancel("t")
		Got(w.CancelFlow(w.Ctx, "f")).Is(t, ledger.ErrConflict)
	})
}

func TestATaskJoinsOneFlowOfItsOwner(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.createFlow("g")
		mirror := w.MustAdmit("t", Agent).ParentFlowID
		Got(w.ResumeFlow(w.Ctx, w.step(mirror))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("u", InFlow(mirror)))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("u", InFlow("f"), Owner("stranger")))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("u", InFlow("missing")))).Is(t, ledger.ErrNotFound)

		Got(w.LinkTask(w.Ctx, w.step("f"), "t")).Must(t)
		Got(w.Flow(w.Ctx, mirror)).Is(t, ledger.ErrNotFound)
		Got(w.LinkTask(w.Ctx, w.step("g"), "t")).Is(t, ledger.ErrConflict)
		Same(t, "the flow's tasks", IDs(Got(w.FlowTasks(w.Ctx, "f")).Must(t)), []task.ID{"t"})
	})
}

func TestAFlowsCancelSticksUntilItsLastTaskHasStopped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.MustRun("running", InFlow("f"))
		w.MustRun("ended", InFlow("f"))
		w.MustAdmit("grandchild", Parent("ended"))
		w.MustAdmit("queued", InFlow("f"))
		w.MustEnd("ended", task.Succeeded)
		asked := Got(w.CancelFlow(w.Ctx, "f")).Must(t)
		Same(t, "status", asked.Status, task.FlowRunning)
		Same(t, "cancelled", sorted(w.List(ledger.Filter{Status: task.Cancelled})), []task.ID{"grandchild", "queued"})

		w.OK(w.Close())
		w.Ledger = w.OpenAgain(t)
		w.Clock.Advance(time.Second)
		Same(t, "the flow after a second cancel", Got(w.CancelFlow(w.Ctx, "f")).Must(t), asked)
		Got(w.Admit(w.Ctx, Admission("new", InFlow("f")))).Is(t, ledger.ErrConflict)
		Got(w.FinishFlow(w.Ctx, w.step("f"), task.FlowSucceeded)).Is(t, ledger.ErrConflict)
		w.MustEnd("running", task.Cancelled)
		Same(t, "status and end", []any{w.MustFlow("f").Status, w.MustFlow("f").EndedAt},
			[]any{task.FlowCancelled, w.Now()})
	})
}

func TestAFlowWithNothingRunningIsCancelledAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.FlowID{w.createFlow("empty").ID, w.MustAdmit("t", Agent).ParentFlowID} {
			Same(t, "status", Got(w.CancelFlow(w.Ctx, id)).Must(t).Status, task.FlowCancelled)
		}
		Same(t, "the task's status", w.MustTask("t").Status, task.Cancelled)
	})
}

func TestLookupFlowPrefersAnOwnersUnfinishedFlow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f-old")
		w.Clock.Advance(time.Second)
		w.createFlow("f-new")
		Got(w.CancelFlow(w.Ctx, "f-new")).Must(t)
		for token, want := range map[string]task.FlowID{"owner": "f-old", "f-new": "f-new", "f-n": "f-new"} {
			Same(t, token, Got(w.LookupFlow(w.Ctx, token)).Must(t).ID, want)
		}
		Got(w.CancelFlow(w.Ctx, "f-old")).Must(t)
		Same(t, "with none unfinished", Got(w.LookupFlow(w.Ctx, "owner")).Must(t).ID, "f-new")
		Got(w.LookupFlow(w.Ctx, "")).Is(t, ledger.ErrNotFound)
		_, err := w.LookupFlow(w.Ctx, "f-")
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
		Got(w.CancelFlow(w.Ctx, "c")).Must(t)
		for status, want := range map[task.FlowStatus]string{"": "zabcd", task.FlowRunning: "zabd"} {
			all := ""
			for cursor := (ledger.Cursor{}); all == "" || cursor != (ledger.Cursor{}); {
				page, next, err := w.FlowPage(w.Ctx, status, cursor, 2)
				w.OK(err)
				for _, f := range page {
					all += string(f.ID)
				}
				cursor = next
			}
			Same(t, "flows", all, want)
		}
	})
}

func TestACancelReachesTheTasksOfAFinishedFlow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.createFlow("f")
		w.MustAdmit("t", InFlow("f"))
		finished := Got(w.FinishFlow(w.Ctx, w.step("f"), task.FlowFailed)).Must(t)
		Same(t, "the flow", Got(w.CancelFlow(w.Ctx, "f")).Must(t), finished)
		Same(t, "its task", w.MustTask("t").Status, task.Cancelled)
		Got(w.CancelFlow(w.Ctx, "f")).Is(t, ledger.ErrConflict)
	})
}
