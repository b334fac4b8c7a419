package sqldb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// Verify reads the whole SQLite file and reports any damage, such as missing
// pages that a WAL hides from Open. thorough also checks each index against its
// table, which takes several times as long.
func (db *DB) Verify(ctx context.Context, thorough bool) error {
	if db.server != nil {
		return nil
	}
	pragma := `PRAGMA quick_check(1)`
	if thorough {
		pragma = `PRAGMA integrity_check(1)`
	}
	verdict, _, err := First(ctx, db.Reads(), OneText[string], pragma)
	if err == nil && verdict != "ok" {
		return damaged(db.name, strings.Join(strings.Fields(verdict), " "))
	}
	return err
}

// Checkpoint moves the WAL into the database as far as readers allow, and waits
// for none of them.
func (db *DB) Checkpoint(ctx context.Context) error {
	return db.Pragma(ctx, `PRAGMA wal_checkpoint(PASSIVE)`)
}

// Shrink returns free pages to the file system, a few at a time so that other
// writes go on, and then empties the WAL.
func (db *DB) Shrink(ctx context.Context) error {
	if db.server != nil {
		return nil
	}
	const pagesPerStep = 1000
	free, err := db.Reads().Number(ctx, `PRAGMA freelist_count`)
	for ; err == nil && free > 0; free -= pagesPerStep {
		err = db.Pragma(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, pagesPerStep))
	}
	if err != nil {
		return err
	}
	return db.Pragma(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`)
}

// Pragma runs a pragma on the writer's connection, between transactions. On PostgreSQL it does nothing.
func (db *DB) Pragma(ctx context.Context, pragma string) error {
	file, ok := db.writer.txs.(*sqliteTransactions)
	if !ok {
		return nil
	}
	return db.writer.submit(ctx, job{alone: true, run: func(ctx context.Context, _ *Tx) error {
		if err := file.connect(ctx); err != nil {
			return err
		}
		// A pragma does its work as its rows are read.
		rows, err := file.cache.QueryContext(ctx, pragma)
		if err != nil {
			return db.pool.explain(err)
		}
		defer rows.Close()
		for rows.Next() {
			continue
		}
		return db.pool.explain(rows.Err())
	}})
}

// Backup writes a consistent copy of a SQLite ledger to a new file, while others go on writing.
func (db *DB) Backup(ctx context.Context, path string) error {
	if db.server != nil {
		return Errorf(ErrConflict, "the ledger is in %s; back that up with pg_dump", db.name)
	}
	if _, err := os.Lstat(path); err == nil {
		return Errorf(ErrConflict, "%s exists already; name a new file, or move that one away", path)
	}
	source := connectSQLite(db.name, readParams)
	defer source.Close()
	err := snapshotTo(ctx, source, path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return Errorf(ErrConflict, "cannot write %s: %v", path, e.Err)
	}
	return explain(path, err)
}
