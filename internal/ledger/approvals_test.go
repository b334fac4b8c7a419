package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func asking(ids ...string) (p ledger.Progress) {
	for _, id := range ids {
		p.Approvals = append(p.Approvals, task.Approval{ID: id, Title: "run\n" + id})
	}
	return p
}

func toPerson(a *ledger.Admission) { a.Task.Origin = &task.Origin{Channel: task.ChannelCommand} }

func (w world) decisions(id task.ID) (list []task.Decision) {
	w.T.Helper()
	for _, a := range Got(w.Approvals(w.Ctx, id)).Must(w.T) {
		list = append(list, a.Decision)
	}
	return list
}

func TestRequestsAreShownAndAnsweredOldestFirstAndOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		yes := task.Approval{Decision: task.Approved}
		Got(w.Answer(w.Ctx, "t", yes)).Is(t, ledger.ErrConflict)
		Same(t, "waiting for", w.MustProgress("t", asking("9", "10")).WaitingFor, "approval: run ↵ 9")

		Same(t, "answered", Got(w.Answer(w.Ctx, "t", yes)).Must(t).ID, "9")
		Same(t, "next, though the work has yet to hear", w.MustProgress("t", asking("9", "10")).ApprovalID, "10")
		Got(w.Answer(w.Ctx, "t", task.Approval{ID: "9", Decision: task.Denied})).Is(t, ledger.ErrConflict)
		Got(w.Answer(w.Ctx, "t", task.Approval{ID: "11", Decision: task.Denied})).Is(t, ledger.ErrNotFound)
		Got(w.Answer(w.Ctx, "t", task.Approval{ID: "10", Decision: task.Denied})).Must(t)
		Same(t, "decisions", w.decisions("t"), []task.Decision{task.Approved, task.Denied})
		Same(t, "waiting for", w.MustTask("t").WaitingFor, "")
	})
}

func TestWhatTheAgentWasToldOverridesALateAnswer(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t")
		report := asking("1")
		w.MustProgress("t", report)
		Got(w.Answer(w.Ctx, "t", task.Approval{Decision: task.Approved})).Must(t)
		report.Approvals[0].Decision, report.Approvals[0].Reason = task.Denied, "no answer in time"
		w.MustProgress("t", report)
		Same(t, "approvals", Got(w.Approvals(w.Ctx, "t")).Must(t), report.Approvals)
	})
}

func TestCancelWithdrawsOpenRequests(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Notify(task.DoneOnly), toPerson)
		w.MustProgress("t", asking("1", "2"))
		w.MustCancel("t")
		Got(w.Answer(w.Ctx, "t", task.Approval{Decision: task.Approved})).Is(t, ledger.ErrConflict)
		Same(t, "the open request", w.MustEnd("t", task.Cancelled).ApprovalID, "")
		Same(t, "decisions", w.decisions("t"), []task.Decision{task.Withdrawn, task.Withdrawn})
		Same(t, "notices", w.deliverAll(), []string{"t task.cancelled"})
	})
}

func TestAPersonIsToldOfEachRequestWhenItsTurnComes(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("t", Notify(task.DoneOnly), toPerson)
		w.MustProgress("t", asking("1", "2"))
		for _, id := range []string{"1", "2"} {
			Same(t, "the request in the notice", w.nextNotice().Task.ApprovalID, id)
			Same(t, "notices", w.deliverAll(), []string{"t task.approval_requested"})
			Got(w.Answer(w.Ctx, "t", task.Approval{Decision: task.Approved})).Must(t)
		}
		Same(t, "notices", w.deliverAll(), nil)
	})
}

func TestNobodyIsToldOfARequestThatTheyCannotAnswer(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("for a program", Notify(task.DoneOnly))
		w.MustRun("retried", Notify(task.DoneOnly), toPerson, Retries(1))
		w.MustProgress("for a program", asking("1"))
		w.MustProgress("retried", asking("1"))
		w.MustEnd("retried", task.Failed)
		Same(t, "notices", w.deliverAll(), nil)
	})
}
