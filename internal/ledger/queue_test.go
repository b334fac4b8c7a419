package ledger_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestTheQueueKeepsEachOwnersOrderAndTakesTurns(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"a3", "a2", "a1", "b9", "b8", "c1"} {
			w.admit(id, owner(string(id[:1])))
		}
		same(t, "order", w.claim(10), []task.ID{"a3", "b9", "c1", "a2", "b8", "a1"})
	})
}

func TestANewcomerDoesNotWaitForABacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for i := range 20 {
			w.admit(task.ID(fmt.Sprint("a", i)), owner("a"))
		}
		w.claim(5)
		w.admit("b0", owner("b"))
		w.admit("b1", owner("b"))
		same(t, "order", w.claim(5), []task.ID{"a5", "b0", "a6", "b1", "a7"})
	})
}

func TestOwnersWhoKeepComingBackDoNotStarveABacklog(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"a0", "a1", "a2", "b", "c"} {
			w.admit(id, owner(string(id[:1])))
		}
		var order []task.ID
		for range 9 {
			id := w.claim(1)[0]
			order = append(order, id)
			if id[0] != 'a' {
				w.admit(id+"+", owner(string(id[:1])))
			}
		}
		same(t, "order", order, []task.ID{"a0", "b", "c", "a1", "b+", "c+", "a2", "b++", "c++"})
	})
}

func TestClaimingWithNoFreeSlotTakesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.admit("t")
		same(t, "claimed with no slot", w.claim(0), nil)
		same(t, "claimed over the limit", w.claim(-1), nil)
		same(t, "backlog", got(w.Backlog(w.ctx)).must(t), ledger.Backlog{Tasks: 1})
		same(t, "underway", got(w.Underway(w.ctx)).must(t), nil)
	})
}

func TestTwoLedgersNeverClaimTheSameTask(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		var want []task.ID
		for i := range 16 {
			want = append(want, w.admit(task.ID(fmt.Sprint("t", i))).ID)
		}
		ledgers := []*ledger.Ledger{w.Ledger, w.OpenAgain(t)}
		claims := make([]result[[]task.Task], 8)
		var wg sync.WaitGroup
		for i := range claims {
			wg.Go(func() { claims[i] = got(ledgers[i%2].Claim(w.ctx, task.LanePool, 3)) })
		}
		wg.Wait()
		var all []task.ID
		for _, claim := range claims {
			all = slices.Concat(all, ids(claim.must(t)))
		}
		same(t, "claimed", sorted(all), sorted(want))
	})
}

func TestATaskHoldsASlotOnlyWhileItWorks(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for _, id := range []task.ID{"works", "asks", "gone", "retries"} {
			w.run(id, retries(1))
		}
		w.admit("queued")
		w.progress("asks", asking("1"))
		got(w.RecordGone(w.ctx, w.task("gone"), "killed")).must(t)
		w.end("retries", task.Failed)
		same(t, "working", got(w.Working(w.ctx, task.LanePool)).must(t), []task.ID{"works"})
		same(t, "underway", sorted(ids(got(w.Underway(w.ctx)).must(t))), []task.ID{"asks", "gone", "works"})
	})
}
