package ledger_test

import (
	"testing"

	"github.com/errand-run/errand/internal/ledger"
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
	w.t.Helper()
	for _, a := range got(w.Approvals(w.ctx, id)).must(w.t) {
		list = append(list, a.Decision)
	}
	return list
}

func TestRequestsAreShownAndAnsweredOldestFirstAndOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		yes := task.Approval{Decision: task.Approved}
		got(w.Answer(w.ctx, "t", yes)).is(t, ledger.ErrConflict)
		same(t, "waiting for", w.progress("t", asking("9", "10")).WaitingFor, "approval: run ↵ 9")

		same(t, "answered", got(w.Answer(w.ctx, "t", yes)).must(t).ID, "9")
		same(t, "next, though the work has yet to hear", w.progress("t", asking("9", "10")).ApprovalID, "10")
		got(w.Answer(w.ctx, "t", task.Approval{ID: "9", Decision: task.Denied})).is(t, ledger.ErrConflict)
		got(w.Answer(w.ctx, "t", task.Approval{ID: "11", Decision: task.Denied})).is(t, ledger.ErrNotFound)
		got(w.Answer(w.ctx, "t", task.Approval{ID: "10", Decision: task.Denied})).must(t)
		same(t, "decisions", w.decisions("t"), []task.Decision{task.Approved, task.Denied})
		same(t, "waiting for", w.task("t").WaitingFor, "")
	})
}

func TestWhatTheAgentWasToldOverridesALateAnswer(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t")
		report := asking("1")
		w.progress("t", report)
		got(w.Answer(w.ctx, "t", task.Approval{Decision: task.Approved})).must(t)
		report.Approvals[0].Decision, report.Approvals[0].Reason = task.Denied, "no answer in time"
		w.progress("t", report)
		same(t, "approvals", got(w.Approvals(w.ctx, "t")).must(t), report.Approvals)
	})
}

func TestCancelWithdrawsOpenRequests(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", notify(task.DoneOnly), toPerson)
		w.progress("t", asking("1", "2"))
		w.cancel("t")
		got(w.Answer(w.ctx, "t", task.Approval{Decision: task.Approved})).is(t, ledger.ErrConflict)
		same(t, "the open request", w.end("t", task.Cancelled).ApprovalID, "")
		same(t, "decisions", w.decisions("t"), []task.Decision{task.Withdrawn, task.Withdrawn})
		same(t, "notices", w.deliverAll(), []string{"t task.cancelled"})
	})
}

func TestAPersonIsToldOfEachRequestWhenItsTurnComes(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("t", notify(task.DoneOnly), toPerson)
		w.progress("t", asking("1", "2"))
		for _, id := range []string{"1", "2"} {
			same(t, "the request in the notice", w.nextNotice().Task.ApprovalID, id)
			same(t, "notices", w.deliverAll(), []string{"t task.approval_requested"})
			got(w.Answer(w.ctx, "t", task.Approval{Decision: task.Approved})).must(t)
		}
		same(t, "notices", w.deliverAll(), nil)
	})
}

func TestNobodyIsToldOfARequestThatTheyCannotAnswer(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.run("for a program", notify(task.DoneOnly))
		w.run("retried", notify(task.DoneOnly), toPerson, retries(1))
		w.progress("for a program", asking("1"))
		w.progress("retried", asking("1"))
		w.end("retried", task.Failed)
		same(t, "notices", w.deliverAll(), nil)
	})
}
