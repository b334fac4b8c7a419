package sqldb_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/sqldb"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
)

func TestAChangeThatFailsDoesNotSpoilItsGroup(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		w.SQL(`CREATE TABLE notes (id BIGINT NOT NULL, name TEXT)`)
		refusedWoke, stop := w.Watch("refused")
		defer stop()
		note := func(name, statement string, refusal error) func(context.Context, *sqldb.Tx) error {
			return func(ctx context.Context, tx *sqldb.Tx) error {
				tx.WakeOnCommit(sqldb.Topic(name))
				_, err := tx.Exec(ctx, `INSERT INTO notes VALUES ($1, $2)`, tx.NextID(), name)
				if err == nil && statement != "" {
					err = tx.Send(ctx, statement)
				}
				return errors.Join(err, refusal)
			}
		}
		var failed []bool
		for _, err := range sqldb.CommitAsGroup(t, w.Ledger.DB,
			note("first", "", nil),
			note("bad row", `INSERT INTO notes VALUES (NULL, NULL)`, nil),
			note("bad query", `SELECT nothing FROM nowhere`, nil),
			note("refused", "", errors.New("refused")),
			note("last", "", nil),
		) {
			failed = append(failed, err != nil)
		}
		Same(t, "failed", failed, []bool{false, true, true, true, false})
		Same(t, "kept", w.Column(`SELECT id || ' ' || name FROM notes ORDER BY id`), []string{"1 first", "2 last"})
		Same(t, "wakes for the refused change", len(refusedWoke), 0)
	})
}

func TestOnAFullDiskEachChangeOfAGroupLearnsWhetherItWasKept(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, SQLite(t))
	w.SQL(`CREATE TABLE notes (body TEXT)`)
	note := func(size int) func(context.Context, *sqldb.Tx) error {
		return func(ctx context.Context, tx *sqldb.Tx) error {
			return tx.Send(ctx, `INSERT INTO notes VALUES ($1)`, strings.Repeat("x", size))
		}
	}
	w.OK(w.Pragma(w.Ctx, `PRAGMA max_page_count = 1`)) // SQLite raises it to the present size.
	errs := sqldb.CommitAsGroup(t, w.Ledger.DB, note(1), note(1_000_000))
	Got(0, errs[1]).Is(t, sqldb.ErrDiskFull)
	Same(t, "the small note is stored if and only if it was accepted",
		len(w.Column(`SELECT body FROM notes`)) == 1, errs[0] == nil)
}

func TestAStatementThatCannotBePreparedNeverSilentlyUndoesTheChangeBefore(t *testing.T) {
	OnBoth(t, func(t *testing.T, w World) {
		w.SQL(`CREATE TABLE notes (body TEXT)`)
		send := func(statement string) func(context.Context, *sqldb.Tx) error {
			return func(ctx context.Context, tx *sqldb.Tx) error { return tx.Send(ctx, statement) }
		}
		errs := sqldb.CommitAsGroup(t, w.Ledger.DB, send(`INSERT INTO notes VALUES ('x')`), send(`DELETE FROM nowhere`))
		Same(t, "the note is stored if and only if it was accepted",
			len(w.Column(`SELECT body FROM notes`)) == 1, errs[0] == nil)
	})
}
