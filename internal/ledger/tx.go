package ledger

import (
	"context"
	"database/sql"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Tx is one change of the ledger: all of it is committed, or none.
type Tx struct {
	Reader
	*sqldb.Tx
	// Now is the time of the whole change.
	Now task.Time

	ledger *Ledger
	opts   *Options
	group  *group
	loaded map[task.ID]*TxTask
	ended  []task.Task
	offers []Offer
	// onCommit holds what is to be called once the change is committed.
	onCommit []func()
}

// OnCommit has do called if the change is committed, before Write returns.
func (tx *Tx) OnCommit(do func()) { tx.onCommit = append(tx.onCommit, do) }

// group is what the changes that are committed together share.
type group struct {
	offers []Offer
	// served holds the places that some node is known to take work for.
	served map[string]bool
	// pauses is nil until Tx.Pauses has read them.
	pauses task.Pauses
}

func (g *group) reset() { *g = group{served: map[string]bool{}} }

func (l *Ledger) sendOffers(ctx context.Context, tx *sql.Tx) error {
	if len(l.group.offers) == 0 {
		return nil
	}
	return l.opts.Offer(ctx, tx, l.group.offers)
}

// Process returns the id that tells this process's work from that of an earlier or another one.
func (tx *Tx) Process() string { return tx.ledger.Process() }

// Retention returns how long ended tasks are kept.
func (tx *Tx) Retention() task.Retention { return tx.opts.Retention() }

// Write runs change in a transaction, and returns once that is on disk. If change fails, nothing
// that it did is kept. It holds the write lock meanwhile, so it must be quick, and must write only
// through its Tx.
func (l *Ledger) Write(ctx context.Context, change func(context.Context, *Tx) error) error {
	if shared, ok := ctx.Value(sharedTxKey{}).(*sharedTx); ok { // See InOneChange.
		defer shared.tx.dropUnsaved()
		return change(ctx, shared.tx)
	}
	tx := &Tx{ledger: l, opts: &l.opts, group: &l.group, loaded: map[task.ID]*TxTask{}}
	err := l.DB.Write(ctx, func(ctx context.Context, sqlTx *sqldb.Tx) error {
		tx.Tx, tx.Reader, tx.Now = sqlTx, Reader{sqlTx.Reads(), l.node}, l.Now()
		err := change(ctx, tx)
		if err == nil {
			err = tx.Flush(ctx)
		}
		if err != nil {
			clear(l.group.served) // These may hold what is now undone.
			l.group.pauses = nil
			return err
		}
		l.group.offers = append(l.group.offers, tx.offers...)
		return nil
	})
	if err != nil {
		return err
	}
	for _, do := range tx.onCommit {
		do()
	}
	if l.opts.Ended != nil {
		for _, t := range tx.ended {
			l.opts.Ended(t)
		}
	}
	return nil
}

// WriteResult is Write for a change that has a result.
func WriteResult[T any](ctx context.Context, l *Ledger, change func(context.Context, *Tx) (T, error)) (T, error) {
	var result, zero T
	err := l.Write(ctx, func(ctx context.Context, tx *Tx) (err error) {
		result, err = change(ctx, tx)
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// TaskChange changes one task inside a transaction.
type TaskChange func(ctx context.Context, tx *Tx, t *TxTask) error

// ChangeTask is Write for a change of one task. It returns the task as the change left it.
func (l *Ledger) ChangeTask(ctx context.Context, id task.ID, change TaskChange) (task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Task, error) {
		t, err := tx.Load(ctx, id)
		if err != nil {
			return task.Task{}, err
		}
		if !t.Status.Known() {
			return task.Task{}, unknownStatus(t.Task)
		}
		err = change(ctx, tx, t)
		return t.stored, err
	})
}

func unknownStatus(t task.Task) error {
	return Conflict("task %s has the unknown status %q, so errand leaves it as it is", t.ID.Short(), t.Status)
}

// ExecUnordered runs one statement that needs no place in the order of changes, and so on
// PostgreSQL does not wait for the write lock. It returns the number of rows that changed.
func (l *Ledger) ExecUnordered(ctx context.Context, query string, args ...any) (int64, error) {
	if l.Dialect() == sqldb.PostgreSQL {
		return l.ExecOnServer(ctx, query, args...)
	}
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (int64, error) { return tx.Exec(ctx, query, args...) })
}
