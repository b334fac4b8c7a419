// Package ledger is errand's queue and its only record of tasks: their events, approvals and
// outgoing notices. Its SQL runs unchanged on SQLite and PostgreSQL.
//
// A task's status changes only through Tx.Save, which checks the state machine. Other packages add their
// own effects to the same transaction through Hooks.
//
// A transaction holds one copy of each task, a TxTask, and can save no other. So a hook that ends a second task
// cannot be undone by a caller that read that task earlier.
//
// Some choices keep the queue cheap, and right after a crash:
//
//   - Each waiting task has a round number. Taking turns between requesters is then one index scan, and survives a
//     restart.
//   - A named queue's places are its running tasks, so there is no lock to give back after a crash. Each queue is a
//     range of its own in the indexes, so what a pause or a limit holds back is never read.
//   - Triggers keep the counts of ended tasks, so the status and the audit read no task that ended well.
//   - The client picks a new task's id, so it can repeat a submission that got no answer.
//   - A change of many tasks stores its answer under its request's id, since a repeat's filter would select other
//     tasks.
//   - Removing tasks only makes them due for pruning. That is one change, and after a crash the sweep deletes the
//     rest.
package ledger

import (
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Options are what a ledger needs from its surroundings.
type Options struct {
	// Journal is where to keep what a restore needs besides a backup and the run directories.
	Journal Journal
	// Hooks are the features' parts in a change. Whoever writes must set them, from gateway/hooks.
	Hooks Hooks
	// Retention gives the periods to stamp on a task when it ends.
	Retention func() task.Retention
	// Now is the clock. The default is time.Now.
	Now func() time.Time
	// Ended, if set, is called for each task that ends, once that is committed.
	Ended func(task.Task)
	// WithOutput, if set, adds to the tasks that a built-in agent needed what the ledger lacks of their results.
	WithOutput func(context.Context, []task.Need) []task.Need
	// Log hears of migrations, and of a journal that cannot be written. The default discards.
	Log *slog.Logger
	// ShortLived says that the process ends soon, so SQLite's readers may keep more in memory. A
	// long list is then a sixth faster.
	ShortLived bool

	// Node is this process's name in a fleet.
	Node string
	// Offer, on PostgreSQL, has one node woken for each task when the transaction commits.
	// Without it, all are woken.
	Offer func(context.Context, *sql.Tx, []Offer) error
}

// Ledger is an open database of tasks. It is safe for concurrent use.
type Ledger struct {
	Reader
	*sqldb.DB
	opts Options

	// Only the writer's goroutine uses these.
	group  group
	buffer *taskBuffer
}

// Reader has the queries that work both inside and outside a transaction. Ledger and Tx each
// embed one.
type Reader struct {
	sqldb.Reader
	node string
}

// Node returns this process's name in its fleet, or "" if the ledger is not a fleet's.
func (r Reader) Node() string { return r.node }

// Open opens the SQLite ledger at an absolute path, creating or migrating it if need be. It
// refuses one that is damaged or newer, and changes nothing then.
func Open(ctx context.Context, path string, opts Options) (*Ledger, error) {
	return open(opts, func(o sqldb.Options) (*sqldb.DB, error) { return sqldb.OpenSQLite(ctx, path, o) })
}

// OnPostgres is Open for a PostgreSQL database. Closing the ledger closes the database.
func OnPostgres(ctx context.Context, p *sqldb.Postgres, opts Options) (*Ledger, error) {
	return open(opts, func(o sqldb.Options) (*sqldb.DB, error) { return sqldb.OpenPostgres(ctx, p, o) })
}

func open(opts Options, openDB func(sqldb.Options) (*sqldb.DB, error)) (*Ledger, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	l := &Ledger{opts: opts, buffer: newTaskBuffer()}
	dbOptions := sqldb.Options{Log: opts.Log, ShortLived: opts.ShortLived, AfterBegin: l.group.reset}
	if opts.Offer != nil {
		// Other nodes learn of new work through an offer, one node at a time.
		dbOptions.IsLocal = isQueueTopic
		dbOptions.BeforeCommit = l.sendOffers
	}
	db, err := openDB(dbOptions)
	if err != nil {
		return nil, err
	}
	l.DB, l.Reader = db, Reader{db.Reads(), opts.Node}
	return l, nil
}

// Now reads the ledger's clock.
func (l *Ledger) Now() task.Time { return task.TimeOf(l.opts.Now()) }

// Retention returns how long ended tasks are kept.
func (l *Ledger) Retention() task.Retention { return l.opts.Retention() }
