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
	// Brief says that the process ends soon, so SQLite's readers may keep more in memory. A
	// long list is then a sixth faster.
	Brief bool

	// Node is this process's name in a fleet.
	Node string
	// Offer, on PostgreSQL, has one node woken for each task when the transaction commits.
	// Without it, all are woken.
	Offer func(context.Context, *sql.Tx, []Offer) error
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

	server  *Postgres // nil on SQLite
	channel string    // for the server's notifications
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

func newLedger(d dialect, name string, pool *statements, opts Options) *Ledger {
	return &Ledger{
		reader:  reader{statements: pool, node: opts.Node},
		opts:    opts,
		dialect: d,
		name:    name,
		process: rand.Text(),
	}
}

// start begins to take writes. release is called at the close, after the last of them.
func (l *Ledger) start(writes transactions, release func() error) {
	l.writer = startWriter(l, writes)
	l.close = sync.OnceValue(func() error {
		l.writer.stop()
		return release()
	})
}

// Node returns this process's name in its fleet, or "" if the ledger is not a fleet's.
func (l *Ledger) Node() string { return l.node }

// Name says where the ledger is, without any password.
func (l *Ledger) Name() string { return l.name }

// Close finishes the writes in progress and releases the database. It may be
// called more than once.
func (l *Ledger) Close() error { return l.close() }

// Now reads the ledger's clock.
func (l *Ledger) Now() task.Time { return task.TimeOf(l.opts.Now()) }
