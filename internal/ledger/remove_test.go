package ledger_test

import (
	"context"
	"errors"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// remove makes tasks due for pruning, and returns those that were refused.
func (w world) remove(caller task.ID, ids ...task.ID) (refused []task.ID) {
	w.T.Helper()
	w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
		removals, err := tx.Remove(ctx, ids, ledger.RemoveOptions{Caller: caller})
		for i, removal := range removals {
			if errors.Is(removal.Refusal, ledger.ErrConflict) {
				refused = append(refused, ids[i])
			}
		}
		return err
	}))
	return refused
}

func (w world) runToEnd(id task.ID, status task.Status, options ...Option) {
	w.T.Helper()
	w.MustRun(id, options...)
	w.MustEnd(id, status)
}

func follows(id task.ID) Option {
	return func(a *ledger.Admission) { a.Needs = append(a.Needs, ledger.Need{Name: string(id), ID: id}) }
}

func TestATaskThatIsActiveOrNeededIsNotRemoved(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("running")
		w.runToEnd("child", task.Succeeded, Parent("running"))
		w.runToEnd("parent", task.Failed)
		w.MustRun("orphan", Parent("parent"))
		w.MustCreateFlow("f")
		w.runToEnd("in a flow", task.Succeeded, InFlow("f"))
		w.endWithNotice("unsent")
		w.runToEnd("needed", task.Succeeded)
		w.runToEnd("free", task.Failed)
		w.MustAdmit("follower", follows("needed"), follows("running"))

		kept := []task.ID{"running", "child", "parent", "in a flow", "unsent", "needed", "follower"}
		Same(t, "refused", w.remove("", append(kept, "free")...), kept)
		Same(t, "what a sweep prunes, as after a crash", w.Sweep().Prune, []task.ID{"free"})
		Same(t, "refused to the task that started it", w.remove("running", "child"), nil)
	})
}

func TestRemovingLeavesNoRowInAnyTable(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		empty := w.rowCounts()
		w.endWithNotice("t", Agent, Key("k"))
		w.attempt(ledger.Attempt{Error: "410 Gone"})
		w.OK(w.Write(w.Ctx, func(ctx context.Context, tx *ledger.Tx) error {
			removals, err := tx.Remove(ctx, []task.ID{"t"}, ledger.RemoveOptions{KeepUndelivered: true})
			Same(t, "a filter leaves it", err == nil && errors.Is(removals[0].Refusal, ledger.ErrConflict), true)
			return err
		}))
		Same(t, "refused", w.remove("", "t"), nil)
		Got(w.Redeliver(w.Ctx, "t")).Is(t, ledger.ErrConflict)
		Got(w.Admit(w.Ctx, Admission("too late", follows("t")))).Is(t, ledger.ErrNotFound)
		w.OK(w.PruneRemoved(w.Ctx, []task.ID{"t"}, func(task.ID) error { return nil }))
		Same(t, "rows", w.rowCounts(), empty)
	})
}
