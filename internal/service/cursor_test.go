package service

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
)

// A cursor is refused as invalid, or else names a place: its page has only tasks from before that.
func FuzzCursor(f *testing.F) {
	w := ledgertest.NewWorld(f, ledgertest.SQLite(f))
	created := w.MustAdmit("only").CreatedAt
	for _, c := range []ledger.Cursor{{}, {CreatedAt: created + 1}, {CreatedAt: -1, Order: 1 << 62, ID: "'\x00"}} {
		f.Add(formatCursor(c))
	}
	f.Add("bnVsbA")
	f.Add("e30=")
	f.Fuzz(func(t *testing.T, cursor string) {
		after, limit, err := parsePage(cursor, 0)
		if err != nil {
			ledgertest.Same(t, "it is refused as invalid", api.HasCode(err, api.CodeInvalid), true)
			return
		}
		if again, _, err := parsePage(formatCursor(after), 0); again != after || err != nil {
			t.Errorf("%+v reads back as %+v, %v", after, again, err)
		}
		page, _, err := w.Page(t.Context(), ledger.Filter{}, after, limit)
		if err != nil {
			t.Fatal(err)
		}
		if after.CreatedAt != created {
			isOnPage := after == ledger.Cursor{} || after.CreatedAt > created
			ledgertest.Same(t, "the task is on the page", len(page) == 1, isOnPage)
		}
	})
}
