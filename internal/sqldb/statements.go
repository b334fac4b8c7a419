package sqldb

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

// Reader runs queries, inside a transaction or outside.
type Reader struct{ stmts *statements }

// Source is a Reader, or any type that embeds one.
type Source interface{ source() *statements }

func (r Reader) source() *statements { return r.stmts }

// Dialect returns the engine that the reader's database runs on.
func (r Reader) Dialect() Dialect { return r.stmts.dialect }

// querier is the way to a database.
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

// statements runs SQL, and explains its errors.
type statements struct {
	db      querier
	dialect Dialect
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
	n, err := s.db.exec(ctx, query, cleanArgs(args))
	return n, s.explain(err)
}

// send runs a statement whose count is of no use. In a transaction, its error may come from a
// later statement of the same change.
func (s *statements) send(ctx context.Context, query string, args ...any) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	return s.explain(s.db.send(ctx, query, cleanArgs(args)))
}

// flush returns any error that send has held back.
func (s *statements) flush(ctx context.Context) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	return s.explain(s.db.flush(ctx))
}

// All returns every row of a query. fields says where a row's columns go.
func All[T any](ctx context.Context, from Source, fields func(*T) []any, query string, args ...any) ([]T, error) {
	return NewScanner(fields).All(ctx, from, query, args...)
}

// First returns the first row of a query, and whether there is one.
func First[T any](
	ctx context.Context, from Source, fields func(*T) []any, query string, args ...any,
) (T, bool, error) {
	return NewScanner(fields).First(ctx, from, query, args...)
}

// Scanner is a row, and where in it a query's columns go.
type Scanner[T any] struct {
	row  T
	dest []any
	// Expected is how many rows to make room for at once.
	Expected int
}

// NewScanner returns a scanner that can be used for one query after another.
func NewScanner[T any](fields func(*T) []any) *Scanner[T] {
	scan := &Scanner[T]{}
	scan.dest = fields(&scan.row)
	return scan
}

// All returns every row of a query.
func (scan *Scanner[T]) All(ctx context.Context, from Source, query string, args ...any) ([]T, error) {
	s := from.source()
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	var zero T
	all := make([]T, 0, scan.Expected)
	err := s.db.query(ctx, query, cleanArgs(args), func(rows rows) error {
		for rows.Next() {
			scan.row = zero
			if err := rows.Scan(scan.dest...); err != nil {
				return err
			}
			all = append(all, scan.row)
		}
		return nil
	})
	if err != nil {
		return nil, s.explain(err)
	}
	return all, nil
}

// First returns the first row of a query, and whether there is one.
func (scan *Scanner[T]) First(
	ctx context.Context, from Source, query string, args ...any,
) (row T, found bool, err error) {
	if err := ctx.Err(); err != nil {
		return row, false, err
	}
	// To watch the context would cost two goroutines, which is more than the query does.
	rows, err := scan.All(context.WithoutCancel(ctx), from, query, args...)
	if len(rows) == 0 {
		return row, false, err
	}
	return rows[0], true, nil
}

// Number returns the one integer that a query gives, or 0 for NULL or no row.
func (r Reader) Number(ctx context.Context, query string, args ...any) (int64, error) {
	n, _, err := First(ctx, r, func(n *int64) []any { return []any{OptNumber(n)} }, query, args...)
	return n, err
}

// OneText is the fields function of a query that has one column of text.
func OneText[T ~string](v *T) []any { return []any{OptText(v)} }

// prepared prepares each text once, which SQLite's driver leaves to us.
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
	earlier, raced := p.cache.LoadOrStore(query, stmt)
	if raced {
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
