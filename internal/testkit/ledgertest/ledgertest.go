// Package ledgertest opens throwaway ledgers, on either engine, with a clock
// that the test sets.
package ledgertest

import (
	"database/sql"
	"net/url"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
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
	// Path is the SQLite file, or else URL is the PostgreSQL database.
	Path, URL string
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

// EachInFakeTime runs test on both engines, each in a bubble of fake time. open returns the
// test's ledger.
func EachInFakeTime(t *testing.T, test func(t *testing.T, open func(ledger.Options) *ledger.Ledger)) {
	t.Helper()
	for name, engine := range map[string]func(testing.TB) *Fixture{"sqlite": SQLite, "postgres": Postgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				test(t, func(opts ledger.Options) *ledger.Ledger { return engine(t).OpenWith(t, opts) })
			})
		})
	}
}

// SQLite returns a ledger in a temporary directory.
func SQLite(t testing.TB) *Fixture {
	t.Helper()
	f := &Fixture{Clock: &Clock{}, Path: filepath.Join(t.TempDir(), "errand.sqlite")}
	db, err := sql.Open("sqlite",
		(&url.URL{Scheme: "file", Path: f.Path, RawQuery: "_pragma=busy_timeout(5000)"}).String())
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
	f := &Fixture{Clock: &Clock{}, URL: EmptyPostgres(t)}
	f.DB = Dial(t, f.URL).DB
	f.Ledger = f.OpenAgain(t)
	return f
}

// Options returns the options that the fixture's ledgers are opened with.
func (f *Fixture) Options() ledger.Options {
	return ledger.Options{
		Hooks:     hooks.All(hooks.Settings{}),
		Now:       f.Clock.Now,
		Retention: func() task.Retention { return task.Retention{Ended: KeepEnded, Lost: KeepLost} },
	}
}

// OpenAgain returns another ledger on the same database and clock, as a second
// process would have.
func (f *Fixture) OpenAgain(t testing.TB) *ledger.Ledger {
	t.Helper()
	return f.OpenWith(t, f.Options())
}

// OpenWith is OpenAgain with other options. The hooks are the usual ones, unless some are given.
func (f *Fixture) OpenWith(t testing.TB, opts ledger.Options) *ledger.Ledger {
	t.Helper()
	if reflect.ValueOf(opts.Hooks).IsZero() {
		opts.Hooks = hooks.All(hooks.Settings{})
	}
	var l *ledger.Ledger
	var err error
	if f.Path != "" {
		l, err = ledger.Open(t.Context(), f.Path, opts)
	} else {
		l, err = ledger.OnPostgres(t.Context(), Dial(t, f.URL), opts)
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
