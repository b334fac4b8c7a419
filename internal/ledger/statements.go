package ledger

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

// reader has the queries that work both inside and outside a transaction.
type reader struct {
	*statements
	// node is this process's name in a fleet, and otherwise empty.
	node string
}

// querier is a pool, a connection or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// statements runs SQL, and explains its errors.
type statements struct {
	db      querier
	explain func(error) error
	// patience, if set, bounds each statement. A server can fall silent, as a file cannot.
	patience time.Duration
}

func (s *statements) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.patience == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, s.patience)
}

// exec returns the number of rows that the statement changed.
func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	result, err := s.db.ExecContext(ctx, query, cleanArgs(args)...)
	if err != nil {
		return 0, s.explain(err)
	}
	return result.RowsAffected()
}

// collect returns every row of a query. fields says where a row's columns go.
func collect[T any](ctx context.Context, s *statements, fields func(*T) []any, query string, args ...any) ([]T, error) {
	return newScanner(fields).collect(ctx, s, query, args...)
}

// first returns the first row of a query, and whether there is one.
func first[T any](ctx context.Context, s *statements, fields func(*T) []any, query string, args ...any) (T, bool, error) {
	return newScanner(fields).first(ctx, s, query, args...)
}

// scanner is a row, and where in it a query's columns go.
type scanner[T any] struct {
	row  T
	dest []any
	// expected is how many rows to make room for at once.
	expected int
}

func newScanner[T any](fields func(*T) []any) *scanner[T] {
	scan := &scanner[T]{}
	scan.dest = fields(&scan.row)
	return scan
}

func (scan *scanner[T]) collect(ctx context.Context, s *statements, query string, args ...any) ([]T, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	rows, err := s.db.QueryContext(ctx, query, cleanArgs(args)...)
	if err != nil {
		return nil, s.explain(err)
	}
	defer rows.Close()
	var zero T
	all := make([]T, 0, scan.expected)
	for rows.Next() {
		scan.row = zero
		if err := rows.Scan(scan.dest...); err != nil {
			return nil, s.explain(err)
		}
		all = append(all, scan.row)
	}
	return all, s.explain(rows.Err())
}

func (scan *scanner[T]) first(ctx context.Context, s *statements, query string, args ...any) (row T, found bool, err error) {
	if err := ctx.Err(); err != nil {
		return row, false, err
	}
	// To watch the context would cost two goroutines, which is more than the query does.
	rows, err := scan.collect(context.WithoutCancel(ctx), s, query, args...)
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

// prepared is a querier that prepares each text once, which SQLite's driver leaves to us.
type prepared struct {
	prepare func(context.Context, string) (*sql.Stmt, error)
	cache   sync.Map // SQL text to *sql.Stmt
}

func (p *prepared) stmt(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := p.cache.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := p.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	if earlier, raced := p.cache.LoadOrStore(query, stmt); raced {
		return earlier.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := p.stmt(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args...)
}

func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := p.stmt(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(ctx, args...)
}

func (p *prepared) close() {
	for query, stmt := range p.cache.Range {
		_ = stmt.(*sql.Stmt).Close()
		p.cache.Delete(query)
	}
}
