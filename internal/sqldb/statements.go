package sqldb

import (
	"context"
	"database/sql"
	"time"
)

// querier is a connection to a database, or a pool of them.
type querier interface {
	// send is exec for a statement whose count is of no use. Its error may come from a later call.
	send(ctx context.Context, query string, args []any) error
	// flush returns the first error of what was sent.
	flush(ctx context.Context) error
	exec(ctx context.Context, query string, args []any) (int64, error)
	query(ctx context.Context, query string, args []any, read func(rows) error) error
}

type rows interface {
	Next() bool
	Scan(dest ...any) error
}

// direct is a querier that runs each statement at once, on a pool, a connection or a transaction.
type direct struct {
	db interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (d direct) send(ctx context.Context, query string, args []any) error {
	_, err := d.db.ExecContext(ctx, query, args...)
	return err
}

func (direct) flush(context.Context) error { return nil }

func (d direct) exec(ctx context.Context, query string, args []any) (int64, error) {
	result, err := d.db.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (d direct) query(ctx context.Context, query string, args []any, read func(rows) error) error {
	rows, err := d.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

// statements runs SQL on a querier. It cleans the arguments, and puts errors into words for users.
type statements struct {
	db      querier
	dialect Dialect
	explain func(error) error
	// timeout, if set, bounds each statement. Only a server needs one.
	timeout time.Duration
}

func (s *statements) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, s.timeout)
}

// exec returns the number of rows that the statement changed.
func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	n, err := s.db.exec(ctx, query, cleanArgs(args))
	return n, s.explain(err)
}

// send runs a statement whose count is of no use. In a transaction, its error may come from a
// later statement of the same change.
func (s *statements) send(ctx context.Context, query string, args ...any) error {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	return s.explain(s.db.send(ctx, query, cleanArgs(args)))
}

// flush returns any error that send has held back.
func (s *statements) flush(ctx context.Context) error {
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	return s.explain(s.db.flush(ctx))
}
