package ledger_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestTheQueueKeepsEachOwnersOrderAndTakesTurns(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"a3", "a2", "a1", "b9", "b8", "c1"} {
			w.MustAdmit(id, Owner(string(id[:1])))
		}
		Same(t, "order", w.MustClaim(10), []task.ID{"a3", "b9", "c1", "a2", "b8", "a1"})
	})
}

func TestANewcomerDoesNotWaitForABacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for i := range 20 {
			w.MustAdmit(task.ID(fmt.Sprint("a", i)), Owner("a"))
		}
		w.MustClaim(5)
		w.MustAdmit("b0", Owner("b"))
		w.MustAdmit("b1", Owner("b"))
		Same(t, "order", w.MustClaim(5), []task.ID{"a5", "b0", "a6", "b1", "a7"})
	})
}

func TestOwnersWhoKeepComingBackDoNotStarveABacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"a0", "a1", "a2", "b", "c"} {
			w.MustAdmit(id, Owner(string(id[:1])))
		}
		var order []task.ID
		for range 9 {
			id := w.MustClaim(1)[0]
			order = append(order, id)
			if id[0] != 'a' {
				w.MustAdmit(id+"+", Owner(string(id[:1])))
			}
		}
		Same(t, "order", order, []task.ID{"a0", "b", "c", "a1", "b+", "c+", "a2", "b++", "c++"})
	})
}

func TestClaimingWithNoFreeSlotTakesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("t")
		Same(t, "claimed with no slot", w.MustClaim(0), nil)
		Same(t, "claimed over the limit", w.MustClaim(-1), nil)
		Same(t, "backlog", Got(w.Backlog(w.Ctx)).Must(t), ledger.Backlog{Tasks: 1})
		Same(t, "underway", Got(w.Underway(w.Ctx)).Must(t), nil)
	})
}

func TestTwoLedgersNeverClaimTheSameTask(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		var want []task.ID
		for i := range 16 {
			want = append(want, w.MustAdmit(task.ID(fmt.Sprint("t", i))).ID)
		}
		ledgers := []*ledger.Ledger{w.Ledger, w.OpenAgain(t)}
		claims := make([]Result[[]task.Task], 8)
		var wg sync.WaitGroup
		for i := range claims {
			wg.Go(func() { claims[i] = Got(ledgers[i%2].Claim(w.Ctx, task.LanePool, 3)) })
		}
		wg.Wait()
		var all []task.ID
		for _, claim := range claims {
			all = slices.Concat(all, IDs(claim.Must(t)))
		}
		Same(t, "claimed", sorted(all), sorted(want))
	})
}

func TestATaskHoldsASlotOnlyWhileItWorks(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"works", "asks", "gone", "retries"} {
			w.MustRun(id, Retries(1))
		}
		w.MustAdmit("queued")
		w.MustProgress("asks", asking("1"))
		Got(w.RecordGone(w.Ctx, w.MustTask("gone"), "killed")).Must(t)
		w.MustEnd("retries", task.Failed)
		Same(t, "working",
			Got(w.Working(w.Ctx, task.LanePool, []task.Runner{task.RunnerProcess, task.RunnerAgent})).Must(t),
			[]task.ID{"works"})
		Same(t, "underway", sorted(IDs(Got(w.Underway(w.Ctx)).Must(t))), []task.ID{"asks", "gone", "works"})
	})
}
