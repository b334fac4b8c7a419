package ledger_test

import (
	"context"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestSavingATaskKeepsWhatANestedChangeDidToIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("first")
		w.MustAdmit("second", func(a *ledger.Admission) { a.Needs = []ledger.Need{{ID: "first"}} })
		Got(w.ChangeTask(w.Ctx, "second", func(ctx context.Context, tx *ledger.Tx, second *ledger.TxTask) error {
			if _, err := tx.CancelTree(ctx, "first", "not wanted"); err != nil { // That skips the second.
				return err
			}
			second.Note = "noted afterwards"
			return tx.Save(ctx, second)
		})).Must(t)
		second := w.MustTask("second")
		Same(t, "status", second.Status, task.Cancelled)
		Same(t, "note", second.Note, "noted afterwards")
	})
}

func TestACopyOfALoadedTaskCannotBeSaved(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustAdmit("t")
		_, err := w.ChangeTask(w.Ctx, "t", func(ctx context.Context, tx *ledger.Tx, loaded *ledger.TxTask) error {
			copied := *loaded
			copied.Note = "from a copy"
			return tx.Save(ctx, &copied)
		})
		Same(t, "refused", err != nil, true)
		Same(t, "note", w.MustTask("t").Note, "")
	})
}
