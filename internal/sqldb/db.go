// Package sqldb is errand's database, on SQLite or PostgreSQL: connections, migrations, a writer
// that commits changes in groups, helpers that map columns to struct fields, and a way to be woken
// by commits. It has no queries of its own about what is stored.
//
// The changes that arrive together share one commit, each in a savepoint, with SQLite at synchronous=FULL.
//
// Each write transaction first locks one counter row, which also numbers the events. On PostgreSQL a sequence's
// order is not that of the commits. With the lock, a cursor never skips a late commit, at the price of one writer
// at a time.
package sqldb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"sync"
)

// Options are what a database needs from its surroundings. All are optional.
type Options struct {
	// Log is told of migrations.
	Log *slog.Logger
	// ShortLived says that the process ends soon, so SQLite's readers may keep more in memory.
	// A long list is then a sixth faster.
	ShortLived bool
	// AfterBegin is called by the writer at the start of each transaction.
	AfterBegin func()
	// BeforeCommit is called by the writer at the end of each transaction, on PostgreSQL only.
	// It lets a library that needs a *sql.Tx take part.
	BeforeCommit func(context.Context, *sql.Tx) error
	// IsLocal picks the topics that are not sent to other processes.
	IsLocal func(Topic) bool
}

func (o Options) withDefaults() Options {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	return o
}

// Dialect is a database engine.
type Dialect string

// The dialects.
const (
	SQLite     Dialect = "sqlite"
	PostgreSQL Dialect = "postgres"
)

// Clock returns SQL for the database's own time, in Unix milliseconds.
func (d Dialect) Clock() string {
	if d == PostgreSQL {
		return `CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)`
	}
	return `CAST(unixepoch('subsec') * 1000 AS BIGINT)`
}

// DB is an open database. It is safe for concurrent use.
type DB struct {
	pool     *statements
	opts     Options
	name     string
	process  string
	writer   *writer
	watchers watchers
	close    func() error // runs once

	server  *Postgres // nil on SQLite
	channel string    // for the server's notifications
}

func newDB(name string, pool *statements, opts Options) *DB {
	return &DB{pool: pool, opts: opts, name: name, process: rand.Text()}
}

// start begins to take writes. release is called at the close, after the last of them.
func (db *DB) start(writes transactions, release func() error) {
	db.writer = startWriter(db, writes)
	db.close = sync.OnceValue(func() error {
		db.writer.stop()
		return release()
	})
}

// Reads returns a reader of what has been committed.
func (db *DB) Reads() Reader { return Reader{db.pool} }

// Name says where the database is, without any password.
func (db *DB) Name() string { return db.name }

// Process returns a random id that tells this opening of the database from all others.
func (db *DB) Process() string { return db.process }

// Close finishes the writes in progress and releases the database. It may be called more than once.
func (db *DB) Close() error { return db.close() }
