package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func after(ids ...task.ID) Option {
	return func(a *ledger.Admission) {
		for i, id := range ids {
			a.Needs = append(a.Needs, ledger.Need{Name: fmt.Sprint(i + 1), ID: id})
		}
	}
}

func TestATaskFollowsOthersOrIsCancelledWithTheFirstFailure(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("a")
		w.MustRun("b")
		w.MustRun("c")
		w.MustAdmit("good", after("a", "b"))
		w.MustAdmit("bad", after("b", "c"))
		w.MustAdmit("worse", after("bad"))
		w.MustEnd("a", task.Succeeded)
		w.MustEnd("c", task.TimedOut)
		Same(t, "waiting", w.MustTask("good").WaitingFor, "task b (true)")
		Same(t, "reasons", []string{w.MustTask("bad").Error, w.MustTask("worse").Error}, []string{
			"skipped: task c (true) timed out", "skipped: task bad (true) was skipped",
		})
		w.Clock.Advance(8 * 24 * time.Hour)
		w.Sweep()
		Same(t, "kept", sorted(w.List(ledger.Filter{})), []task.ID{"a", "b", "good"})
		w.MustEnd("b", task.Succeeded)
		Same(t, "started", w.MustClaim(5), []task.ID{"good"})
	})
}
