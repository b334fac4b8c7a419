// Package ledger is errand's queue and its only record. It holds all of the SQL,
// which runs unchanged on SQLite and PostgreSQL.
//
// A task changes only through tx.record, which checks the state machine and
// commits the change together with its event, its notices and its effect on a
// flow. A commit wakes those who Watch.
package ledger

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/errand-run/errand/task"
)

// Options are what a ledger needs from its surroundings.
type Options struct {
	// Retention gives the periods to stamp on a task when it ends.
	Retention func() task.Retention
	// Now is the clock. The default is time.Now.
	Now func() time.Time
	// Ended, if set, is called for each task that ends, once that is committed.
	Ended func(task.Task)
	// MaxWakes is how many wakes in a row an agent may cause itself. The default is
	// no limit.
	MaxWakes func(agentID string) int
	// Log hears of migrations. The default discards.
	Log *slog.Logger
}

// Ledger is an open database. It is safe for concurrent use.
type Ledger struct {
	reader
	opts    Options
	dialect dialect
	name    string // for errors
	process string // tells the turns that this process began from those of an earlier one
	writer  *writer
	bells   bells
	close   func() error // runs once
}

type dialect string

const (
	sqlite   dialect = "sqlite"
	postgres dialect = "postgres"
)

func (o Options) withDefaults() Options {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.MaxWakes == nil {
		o.MaxWakes = func(string) int { return math.MaxInt }
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return o
}

func newLedger(d dialect, name string, readers, writers *sql.DB, opts Options, release func() error) *Ledger {
	l := &Ledger{opts: opts, dialect: d, name: name, process: rand.Text()}
	l.reader = reader{&statements{prepare: readers.PrepareContext, explain: l.explain}}
	l.writer = startWriter(l, writers)
	l.close = sync.OnceValue(func() error {
		l.writer.stop()
		l.closeAll()
		return release()
	})
	return l
}

// OnPostgres migrates a PostgreSQL database and returns it as a ledger. The
// caller closes db after the ledger.
func OnPostgres(ctx context.Context, db *sql.DB, opts Options) (*Ledger, error) {
	opts = opts.withDefaults()
	if err := migratePostgres(ctx, db); err != nil {
		return nil, fmt.Errorf("open the ledger: %w", err)
	}
	return newLedger(postgres, "on PostgreSQL", db, db, opts, func() error { return nil }), nil
}

// Close finishes the writes in progress and releases the database. It may be
// called more than once.
func (l *Ledger) Close() error { return l.close() }

// Now reads the ledger's clock.
func (l *Ledger) Now() task.Time { return task.TimeOf(l.opts.Now()) }

// reader has the queries that work both inside and outside a transaction.
type reader struct{ *statements }

// statements runs SQL, preparing each text once.
type statements struct {
	prepare func(context.Context, string) (*sql.Stmt, error)
	explain func(error) error
	cache   sync.Map // SQL text to *sql.Stmt
}

func (s *statements) stmt(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := s.cache.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return nil, s.explain(err)
	}
	if earlier, raced := s.cache.LoadOrStore(query, stmt); raced {
		return earlier.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (s *statements) closeAll() {
	for query, stmt := range s.cache.Range {
		_ = stmt.(*sql.Stmt).Close()
		s.cache.Delete(query)
	}
}

// exec returns the number of rows that the statement changed.
func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	stmt, err := s.stmt(ctx, query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.ExecContext(ctx, cleanArgs(args)...)
	if err != nil {
		return 0, s.explain(err)
	}
	return result.RowsAffected()
}

// collect returns every row of a query. fields says where a row's columns go.
func collect[T any](ctx context.Context, s *statements, fields func(*T) []any, query string, args ...any) ([]T, error) {
	stmt, err := s.stmt(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(ctx, cleanArgs(args)...)
	if err != nil {
		return nil, s.explain(err)
	}
	defer rows.Close()
	var row, zero T
	dest := fields(&row)
	all := []T{}
	for rows.Next() {
		row = zero
		if err := rows.Scan(dest...); err != nil {
			return nil, s.explain(err)
		}
		all = append(all, row)
	}
	return all, s.explain(rows.Err())
}

// first returns the first row of a query, and whether there is one.
func first[T any](ctx context.Context, s *statements, fields func(*T) []any, query string, args ...any) (row T, found bool, err error) {
	if err := ctx.Err(); err != nil {
		return row, false, err
	}
	// To watch the context would cost two goroutines, which is more than the query does.
	rows, err := collect(context.WithoutCancel(ctx), s, fields, query, args...)
	if len(rows) == 0 {
		return row, false, err
	}
	return rows[0], true, nil
}

// number returns the one integer that a query gives, or 0 for NULL or no row.
func (s *statements) number(ctx context.Context, query string, args ...any) (int64, error) {
	n, _, err := first(ctx, s, func(n *int64) []any { return []any{optNumber(n)} }, query, args...)
	return n, err
}

func oneText[T ~string](v *T) []any { return []any{optText(v)} }
