package flow_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// latest returns a change that names a flow's latest revision.
func (w world) latest(id task.FlowID) api.FlowStep {
	w.T.Helper()
	return api.FlowStep{Revision: w.MustFlow(id).Revision}
}

func TestAManagedFlowMovesOneRevisionAtATime(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		const id = "5f0c1a52-6d1e-4b7a-9c3d-2e8f4a6b7c90"
		create := api.CreateFlow{FlowID: id, Goal: "ship", ControllerID: "test", Requester: "owner"}
		Got(w.flows.Create(w.Ctx, create)).Must(t)
		w.MustAdmit("t")
		state, signal := json.RawMessage(`{"n":1}`), json.RawMessage(`"review"`)
		first := api.FlowStep{CurrentStep: "build", State: state}
		Got(w.flows.Wait(w.Ctx, id, api.WaitFlow{FlowStep: first, BlockedTaskID: "t"})).Is(t, ledger.ErrConflict)
		Got(w.flows.Link(w.Ctx, id, api.LinkTask{FlowStep: first, TaskID: "t"})).Must(t)
		Got(w.flows.Resume(w.Ctx, id, first)).Is(t, ledger.ErrConflict)

		waiting := Got(w.flows.Wait(w.Ctx, id, api.WaitFlow{FlowStep: w.latest(id), Wait: signal})).Must(t)
		Same(t, "status", waiting.Status, task.FlowWaiting)
		Same(t, "the stored wait", w.MustFlow(id).Wait, signal)
		blocked := Got(w.flows.Wait(w.Ctx, id, api.WaitFlow{FlowStep: w.latest(id), BlockedTaskID: "t"})).Must(t)
		Same(t, "status", blocked.Status, task.FlowBlocked)
		Same(t, "blocked on", Got(w.flows.Resume(w.Ctx, id, w.latest(id))).Must(t).BlockedTaskID, "")
		refused(t, Got(w.flows.Finish(w.Ctx, id, api.FinishFlow{FlowStep: w.latest(id), Status: task.FlowWaiting})),
			api.CodeInvalid)
		Got(w.flows.Finish(w.Ctx, id, api.FinishFlow{FlowStep: w.latest(id)})).Must(t)

		Same(t, "the flow, when created again", Got(w.flows.Create(w.Ctx, create)).Must(t).Flow, task.Flow{
			ID: id, Mode: task.Managed, OwnerKey: "owner", Goal: "ship", ControllerID: "test", Notify: task.Silent,
			Revision: 5, Status: task.FlowSucceeded, CurrentStep: "build", State: state,
			CreatedAt: w.Now(), UpdatedAt: w.Now(), EndedAt: w.Now(),
		})
		Got(w.flows.Resume(w.Ctx, id, w.latest(id))).Is(t, ledger.ErrConflict)
		w.MustCancel("t")
		Got(w.flows.Cancel(w.Ctx, id)).Is(t, ledger.ErrConflict)
	})
}

func TestATaskJoinsOneFlowOfItsOwner(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustCreateFlow("f")
		w.MustCreateFlow("g")
		mirror := w.MustAdmit("t", Agent).ParentFlowID
		Got(w.flows.Resume(w.Ctx, string(mirror), w.latest(mirror))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("u", InFlow(mirror)))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("u", InFlow("f"), Owner("stranger")))).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("u", InFlow("missing")))).Is(t, ledger.ErrNotFound)

		Got(w.flows.Link(w.Ctx, "f", api.LinkTask{FlowStep: w.latest("f"), TaskID: "t"})).Must(t)
		Got(flow.Get(w.Ctx, w.Reader, mirror)).Is(t, ledger.ErrNotFound)
		Got(w.flows.Link(w.Ctx, "g", api.LinkTask{FlowStep: w.latest("g"), TaskID: "t"})).Is(t, ledger.ErrConflict)
		Same(t, "the flow's tasks", IDs(w.show("f").Tasks), []task.ID{"t"})
	})
}

func TestAFlowsCancelSticksUntilItsLastTaskHasStopped(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustCreateFlow("f")
		w.MustRun("running", InFlow("f"))
		w.MustRun("ended", InFlow("f"))
		w.MustAdmit("grandchild", Parent("ended"))
		w.MustAdmit("queued", InFlow("f"))
		w.MustEnd("ended", task.Succeeded)
		asked := Got(w.flows.Cancel(w.Ctx, "f")).Must(t)
		Same(t, "status", asked.Status, task.FlowRunning)
		Same(t, "cancelled", w.List(ledger.Filter{Status: task.Cancelled}), []task.ID{"queued", "grandchild"})

		w.OK(w.Close())
		w.Ledger = w.OpenAgain(t)
		w.flows.Ledger = w.Ledger
		w.Clock.Advance(time.Second)
		Same(t, "the flow after a second cancel", Got(w.flows.Cancel(w.Ctx, "f")).Must(t), asked)
		Got(w.Admit(w.Ctx, Admission("new", InFlow("f")))).Is(t, ledger.ErrConflict)
		Got(w.flows.Finish(w.Ctx, "f", api.FinishFlow{FlowStep: w.latest("f")})).Is(t, ledger.ErrConflict)
		w.MustEnd("running", task.Cancelled)
		Same(t, "status and end", []any{w.MustFlow("f").Status, w.MustFlow("f").EndedAt},
			[]any{task.FlowCancelled, w.Now()})
	})
}

func TestAFlowWithNothingRunningIsCancelledAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustCreateFlow("empty")
		for _, id := range []task.FlowID{"empty", w.MustAdmit("t", Agent).ParentFlowID} {
			Same(t, "status", Got(w.flows.Cancel(w.Ctx, string(id))).Must(t).Status, task.FlowCancelled)
		}
		Same(t, "the task's status", w.MustTask("t").Status, task.Cancelled)
	})
}

func TestFindPrefersAnOwnersUnfinishedFlow(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustCreateFlow("f-old")
		w.Clock.Advance(time.Second)
		w.MustCreateFlow("f-new")
		Got(w.flows.Cancel(w.Ctx, "f-new")).Must(t)
		for token, want := range map[string]task.FlowID{"owner": "f-old", "f-new": "f-new", "f-n": "f-new"} {
			Same(t, token, Got(w.flows.Find(w.Ctx, token)).Must(t).ID, want)
		}
		Got(w.flows.Cancel(w.Ctx, "f-old")).Must(t)
		Same(t, "with none unfinished", Got(w.flows.Find(w.Ctx, "owner")).Must(t).ID, "f-new")
		for _, unknown := range []string{"", "bad\xff\x00?"} {
			refused(t, Got(w.flows.Find(w.Ctx, unknown)), api.CodeNotFound)
		}
		ambiguous := Got(w.flows.Find(w.Ctx, "f-"))
		refused(t, ambiguous, api.CodeAmbiguous)
		Same(t, "the message", ambiguous.Err.Error(), `"f-" matches more than one id; give more of one of these:
  f-new  cancelled  ship
  f-old  cancelled  ship`)
	})
}

func TestFlowPagesAreNewestFirstAndThenByID(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.FlowID{"b", "c", "a", "d"} {
			w.MustCreateFlow(id)
		}
		w.Clock.Advance(time.Second)
		w.MustCreateFlow("z")
		Got(w.flows.Cancel(w.Ctx, "c")).Must(t)
		for status, want := range map[task.FlowStatus]string{"": "zabcd", task.FlowRunning: "zabd"} {
			all := ""
			for cursor := (ledger.Cursor{}); all == "" || cursor != (ledger.Cursor{}); {
				page, next, err := w.flows.List(w.Ctx, flow.Filter{Status: status}, cursor, 2)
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
		w.MustCreateFlow("f")
		w.MustAdmit("t", InFlow("f"))
		finished := Got(w.flows.Finish(w.Ctx, "f", api.FinishFlow{FlowStep: w.latest("f")})).Must(t)
		Same(t, "the flow", Got(w.flows.Cancel(w.Ctx, "f")).Must(t).Flow, finished.Flow)
		Same(t, "its task", w.MustTask("t").Status, task.Cancelled)
		Got(w.flows.Cancel(w.Ctx, "f")).Is(t, ledger.ErrConflict)
	})
}
