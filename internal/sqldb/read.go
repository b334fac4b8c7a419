package sqldb

import "context"

// Reader runs queries, inside a transaction or outside.
type Reader struct{ stmts *statements }

// Source is a Reader, or any type that embeds one.
type Source interface{ source() *statements }

func (r Reader) source() *statements { return r.stmts }

// Dialect returns the engine that the reader's database runs on.
func (r Reader) Dialect() Dialect { return r.stmts.dialect }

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

// Select is All for rows that Columns describe. rest is the query from its FROM on.
func Select[T any](ctx context.Context, from Source, columns func(*T) Columns, rest string, args ...any) ([]T, error) {
	fields := func(row *T) []any { return columns(row).Fields() }
	return All(ctx, from, fields, `SELECT `+columns(new(T)).Names("")+` `+rest, args...)
}

// Scanner reads rows into values of T. It is not safe for concurrent use.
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
	ctx, cancel := s.withTimeout(ctx)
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
	// database/sql starts two goroutines to watch a context, which costs more than a query for one row.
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
