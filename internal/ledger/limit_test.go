package ledger_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func codingAgent(a *ledger.Admission) { a.Task.AgentID = "coder" }

// meetUsageLimit has a running coding agent wait for an hour.
func (w world) meetUsageLimit(id task.ID) {
	limit := &task.UsageLimit{ResetsAt: w.Now().Add(time.Hour), MaxWait: 24 * time.Hour}
	end := task.Ending{Status: task.Failed, UsageLimit: limit}
	Got(w.EndAttempt(w.Ctx, w.MustTask(id), end, ledger.Progress{})).Must(w.T)
}

func TestAQueueKeepsItsLimitWhenAUsageLimitEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustSetQueue("night", 2)
		w.MustRun("limited", codingAgent, InQueue("night"))
		w.meetUsageLimit("limited")
		for _, id := range []task.ID{"first", "second", "third"} {
			w.MustAdmit(id, codingAgent, InQueue("night"))
		}
		Same(t, "what starts during the limit", w.dispatch(), nil)

		w.Clock.Advance(2 * time.Hour)
		Same(t, "what starts after it", w.dispatch(), []task.ID{"limited", "first"})
		w.MustEnd("first", task.Succeeded)
		Same(t, "what starts in the free place", w.dispatch(), []task.ID{"second"})
	})
}

func TestAPauseStillHoldsWhenAUsageLimitEnds(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("retried", codingAgent, Retries(1))
		w.MustRun("limited", codingAgent)
		w.meetUsageLimit("limited")
		w.MustEnd("retried", task.Failed)
		w.MustAdmit("new", codingAgent)
		w.Clock.Advance(time.Minute)
		Same(t, "what starts during the limit", w.dispatch(), nil)

		w.MustSetPaused(ledger.AllWork, true)
		w.Clock.Advance(2 * time.Hour)
		Same(t, "what goes on during the pause", w.dispatch(), []task.ID{"limited"})
		w.MustSetPaused(ledger.AllWork, false)
		Same(t, "what starts after it", w.dispatch(), []task.ID{"retried", "new"})
	})
}
