package importer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
)

// table reads one of a source's tables, with whatever columns it has.
type table struct {
	tx       *sql.Tx
	name     string
	idColumn string
	columns  []string
	position map[string]int // of each of columns
	hasRowID bool
	// selectRows is the start of a query for whole rows.
	selectRows string
	statements map[string]*sql.Stmt
}

// findTable returns nil if there is no such table.
func findTable(ctx context.Context, tx *sql.Tx, name, idColumn string) (*table, error) {
	t := &table{tx: tx, name: name, idColumn: idColumn, position: map[string]int{}, statements: map[string]*sql.Stmt{}}
	rows, err := tx.QueryContext(ctx, `SELECT lower(c.name), NOT t.wr
		FROM pragma_table_list($1) t, pragma_table_info($1) c WHERE t.type = 'table' ORDER BY c.cid`, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var sizes, values []string
	for rows.Next() {
		var column string
		if err := rows.Scan(&column, &t.hasRowID); err != nil {
			return nil, err
		}
		t.position[column] = len(t.columns)
		t.columns = append(t.columns, column)
		// SQLite knows a value's length without loading the value.
		quoted := `"` + strings.ReplaceAll(column, `"`, `""`) + `"`
		sizes = append(sizes, `ifnull(octet_length(`+quoted+`), 0)`)
		values = append(values,
			fmt.Sprintf(`CASE WHEN octet_length(%[1]s) <= %[2]d THEN %[1]s END`, quoted, MaxRowBytes))
	}
	if err := rows.Err(); err != nil || len(t.columns) == 0 {
		return nil, err
	}
	rowID := "0"
	if t.hasRowID {
		rowID = "_rowid_"
	}
	t.selectRows = fmt.Sprintf(`SELECT %s, %s, %s FROM %s `, rowID, strings.Join(sizes, " + "),
		strings.Join(values, ", "), name)
	return t, nil
}

func (t *table) has(column string) bool {
	_, ok := t.position[column]
	return ok
}

// scan visits the rows that the rest of a query selects. It tells what went
// wrong with the file, which is damage, from the error that visit returned.
func (t *table) scan(ctx context.Context, visit func(*row) error, rest string, args ...any) (damage, err error) {
	stmt := t.statements[rest]
	if stmt == nil {
		stmt, damage = t.tx.PrepareContext(ctx, t.selectRows+rest)
		if damage != nil {
			return damage, ctx.Err()
		}
		t.statements[rest] = stmt // The transaction closes it.
	}
	rows, damage := stmt.QueryContext(ctx, args...)
	if damage != nil {
		return damage, ctx.Err()
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		r := &row{table: t, values: make([]any, len(t.columns)), used: make([]bool, len(t.columns))}
		fields := append(make([]any, 0, 2+len(r.values)), &r.number, &r.size)
		for i := range r.values {
			fields = append(fields, &r.values[i])
		}
		damage := rows.Scan(fields...)
		if damage != nil {
			return damage, ctx.Err()
		}
		r.identify()
		if err := visit(r); err != nil {
			return nil, err
		}
	}
	return rows.Err(), ctx.Err()
}

// one returns the row with a value in a column, or nil if there is none.
func (t *table) one(ctx context.Context, column string, value any) (found *row, err error) {
	damage, err := t.scan(ctx, func(r *row) error { found = r; return nil }, `WHERE `+column+` = $1 LIMIT 1`, value)
	return found, errors.Join(damage, err)
}

// each visits every row. One that is known of but cannot be read is visited too,
// as unusable.
func (t *table) each(ctx context.Context, visit func(*row) error) (damage, err error) {
	reached := int64(math.MinInt64) // A table is kept in the order of its row ids.
	damage, err = t.scan(ctx, func(r *row) error {
		reached = r.number
		return visit(r)
	}, `NOT INDEXED`)
	if damage == nil || err != nil {
		return nil, err
	}
	outcome := "some of its rows are missing and cannot be named"
	if t.hasRowID {
		allNamed, err := t.salvage(ctx, reached, visit)
		if err != nil {
			return nil, err
		}
		if allNamed {
			outcome = "the rows that cannot be read are listed as skipped"
		}
	}
	return fmt.Errorf("its table %s is damaged (%w), and %s; to try for them, %s", t.name, damage, outcome,
		recoverAdvice), nil
}

// salvage visits the rows that a scan did not reach, since a scan cannot pass a
// corrupt page. The index on the id lies on other pages and names every row, so
// each is fetched alone. If that is damaged too, the table is read from its end.
func (t *table) salvage(ctx context.Context, reached int64, visit func(*row) error) (allNamed bool, err error) {
	visited := map[int64]bool{}
	visitOnce := func(r *row) error {
		if r.number <= reached || visited[r.number] {
			return nil
		}
		visited[r.number] = true
		return visit(r)
	}

	names, indexDamage := t.names(ctx)
	for _, named := range names {
		if named.number <= reached {
			continue
		}
		r, err := t.one(ctx, "_rowid_", named.number)
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
		if err != nil || r == nil {
			r = &row{number: named.number, id: named.id.String, unusable: "it lies in a damaged part of the file"}
		}
		if err := visitOnce(r); err != nil {
			return false, err
		}
	}
	if indexDamage == nil {
		return true, nil
	}
	_, err = t.scan(ctx, visitOnce, `ORDER BY _rowid_ DESC`)
	return false, err
}

type rowName struct {
	number int64
	id     sql.NullString
}

// names reads as much of the index on the id as it can.
func (t *table) names(ctx context.Context) (names []rowName, err error) {
	rows, err := t.tx.QueryContext(ctx,
		fmt.Sprintf(`SELECT _rowid_, %[1]s FROM %[2]s ORDER BY %[1]s`, t.idColumn, t.name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var name rowName
		if err := rows.Scan(&name.number, &name.id); err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, rows.Err()
}
