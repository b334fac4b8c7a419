// Package ledgertest opens throwaway ledgers, on either engine, with a clock
// that the test sets.
package ledgertest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/task"
)

// Start is where each Clock begins.
const Start task.Time = 1_800_000_000_000

// The retention periods of a Fixture.
const (
	KeepEnded = 7 * 24 * time.Hour
	KeepLost  = 24 * time.Hour
)

// Clock stands still until it is moved. It is safe for concurrent use.
type Clock struct{ sinceStart atomic.Int64 }

// Now reads the clock.
func (c *Clock) Now() time.Time { return (Start + task.Time(c.sinceStart.Load())).Time() }

// Set moves the clock to a time.
func (c *Clock) Set(t task.Time) { c.sinceStart.Store(int64(t - Start)) }

// Advance moves the clock on, or back if d is negative.
func (c *Clock) Advance(d time.Duration) { c.sinceStart.Add(d.Milliseconds()) }

// Fixture is an empty ledger that is closed and deleted when the test ends.
type Fixture struct {
	*ledger.Ledger
	Clock *Clock
	// DB reaches the same database behind the ledger's back.
	DB *sql.DB
	// Path is the SQLite file, or "" on PostgreSQL.
	Path string
}

// Each runs test on SQLite and on PostgreSQL, as parallel subtests.
func Each(t *testing.T, test func(*testing.T, *Fixture)) {
	t.Helper()
	for name, open := range map[string]func(testing.TB) *Fixture{"sqlite": SQLite, "postgres": Postgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// SQLite returns a ledger in a temporary directory.
func SQLite(t testing.TB) *Fixture {
	t.Helper()
	f := &Fixture{Clock: &Clock{}, Path: filepath.Join(t.TempDir(), "errand.sqlite")}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: f.Path, RawQuery: "_pragma=busy_timeout(5000)"}).String())
	if err != nil {
		t.Fatal(err)
	}
	f.DB = db
	closeLater(t, db.Close)
	f.Ledger = f.OpenAgain(t)
	return f
}

// Postgres returns a ledger in a schema of its own.
func Postgres(t testing.TB) *Fixture {
	t.Helper()
	f := &Fixture{Clock: &Clock{}, DB: EmptyPostgres(t)}
	f.Ledger = f.OpenAgain(t)
	return f
}

// EmptyPostgres returns connections to a new schema that has no tables.
func EmptyPostgres(t testing.TB) *sql.DB {
	t.Helper()
	config, err := pgx.ParseConfig(need.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	schema := "errand_test_" + strings.ToLower(rand.Text())
	config.RuntimeParams["search_path"] = schema
	config.RuntimeParams["synchronous_commit"] = "off" // No test crashes the server.
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	closeLater(t, db.Close)
	if _, err := db.ExecContext(t.Context(), `CREATE SCHEMA `+schema); err != nil {
		t.Fatal(err)
	}
	closeLater(t, func() error {
		_, err := db.ExecContext(context.Background(), `DROP SCHEMA `+schema+` CASCADE`)
		return err
	})
	return db
}

// Options returns the options that the fixture's ledgers are opened with.
func (f *Fixture) Options() ledger.Options {
	return ledger.Options{
		Now:       f.Clock.Now,
		Retention: func() task.Retention { return task.Retention{Ended: KeepEnded, Lost: KeepLost} },
	}
}

// OpenAgain returns another ledger on the same database and clock, as a second
// process would have.
func (f *Fixture) OpenAgain(t testing.TB) *ledger.Ledger {
	t.Helper()
	var l *ledger.Ledger
	var err error
	if f.Path != "" {
		l, err = ledger.Open(t.Context(), f.Path, f.Options())
	} else {
		l, err = ledger.OnPostgres(t.Context(), f.DB, f.Options())
	}
	if err != nil {
		t.Fatal(err)
	}
	closeLater(t, l.Close)
	return l
}

func closeLater(t testing.TB, release func() error) {
	t.Cleanup(func() {
		if err := release(); err != nil {
			t.Errorf("clean up the ledger: %v", err)
		}
	})
}
