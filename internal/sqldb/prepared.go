package sqldb

import (
	"context"
	"database/sql"
	"sync"
)

// prepared is a cache of prepared statements, which SQLite's driver lacks.
type prepared struct {
	prepare func(context.Context, string) (*sql.Stmt, error)
	cache   sync.Map // SQL text to *sql.Stmt
}

func (p *prepared) stmt(ctx context.Context, query string) (*sql.Stmt, error) {
	cached, ok := p.cache.Load(query)
	if ok {
		return cached.(*sql.Stmt), nil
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

// Prepared returns each statement that has been run on a SQLite database, for tests of their query
// plans. No write may be in progress.
func (db *DB) Prepared() (queries []string) {
	for _, p := range []*prepared{db.pool.db.(direct).db.(*prepared), db.writer.txs.(*sqliteTransactions).cache} {
		for query := range p.cache.Range {
			queries = append(queries, query.(string))
		}
	}
	return queries
}
