package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// TableCount is how many rows a table has.
type TableCount struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
}

// Copy is what the caller of CopyTo adds to it.
type Copy struct {
	// Check runs first, with the target's write lock held. An ErrConflict from it is returned as it is.
	Check func(context.Context) error
	// Last is a statement that runs on the target before the commit, with LastArgs.
	Last     string
	LastArgs []any
}

// CopyTo copies a SQLite database into an empty one on PostgreSQL, all of it or nothing, and
// checks each table's count. The tables of a fleet's nodes are left out. The source is only read.
func (db *DB) CopyTo(ctx context.Context, target *DB, c Copy) (counts []TableCount, err error) {
	source := connectSQLite(db.name, readParams)
	defer source.Close()
	snapshot, err := source.BeginTx(ctx, nil)
	if err != nil {
		return nil, explain(db.name, err)
	}
	defer func() { _ = snapshot.Rollback() }() // It has only read.
	tables, err := All(ctx, Reader{&statements{db: direct{snapshot}, explain: db.pool.explain}}, OneText[string],
		`SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%' AND name NOT LIKE 'node%'
			AND name <> $1 ORDER BY name`, versionTable)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, target.server.Config)
	if err != nil {
		return nil, target.pool.explain(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	err = pgx.BeginFunc(ctx, conn, func(to pgx.Tx) error {
		if _, err := to.Exec(ctx, takeWriteLock); err != nil {
			return err
		}
		if err := c.Check(ctx); err != nil {
			return err
		}
		if _, err := to.Exec(ctx,
			`DELETE FROM event_counter; DELETE FROM queue_round; DELETE FROM queues`); err != nil {
			return err
		}
		for _, table := range tables {
			n, err := copyTable(ctx, snapshot, to, table)
			if err != nil {
				return fmt.Errorf("copy the table %s: %w", table, err)
			}
			counts = append(counts, TableCount{table, n})
		}
		_, err = to.Exec(ctx, c.Last, c.LastArgs...)
		return err
	})
	if errors.Is(err, ErrConflict) {
		return nil, err
	}
	return counts, target.pool.explain(err)
}

func copyTable(ctx context.Context, from *sql.Tx, to pgx.Tx, table string) (int64, error) {
	name := pgx.Identifier{table}
	described, _ := to.Query(ctx, `SELECT attname, atttypid::regtype::text, attnotnull FROM pg_attribute
		WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, name.Sanitize())
	columns, err := pgx.CollectRows(described, pgx.RowToStructByPos[targetColumn])
	if err != nil {
		return 0, err
	}
	names, values, dest := make([]string, len(columns)), make([]any, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		names[i], dest[i] = c.Name, &values[i]
	}
	rows, err := from.QueryContext(ctx, `SELECT "`+strings.Join(names, `", "`)+`" FROM `+name.Sanitize())
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	var before, after int64
	if err := to.QueryRow(ctx, `SELECT COUNT(*) FROM `+name.Sanitize()).Scan(&before); err != nil {
		return 0, err
	}
	_, err = to.CopyFrom(ctx, name, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(dest...)
		for i, c := range columns {
			values[i] = c.convert(values[i])
		}
		return values, err
	}))
	if err != nil {
		return 0, err
	}
	var want int64
	err = errors.Join(from.QueryRowContext(ctx, `SELECT COUNT(*) FROM `+name.Sanitize()).Scan(&want),
		to.QueryRow(ctx, `SELECT COUNT(*) FROM `+name.Sanitize()).Scan(&after))
	if err == nil && after-before != want {
		err = fmt.Errorf("it has %d rows, and %d arrived", want, after-before)
	}
	return want, err
}

type targetColumn struct {
	Name, Type string
	NotNull    bool
}

// convert returns a value from SQLite as a Field would read it. SQLite stores any type in any
// column, and a value of the wrong type counts as absent.
func (c targetColumn) convert(value any) any {
	var s string
	var n int64
	switch {
	case c.Type == "bytea", value == nil:
		return value
	case c.Type == "text":
		_ = Text(&s).Scan(value) // A field's Scan never fails.
		return Clean(s)
	}
	_ = Number(&n).Scan(value)
	if n != value && !c.NotNull {
		return nil
	}
	return n
}
