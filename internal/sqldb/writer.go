package sqldb

import (
	"context"
	"errors"
	"sync"
)

// maxGroup bounds how long the first change of a group waits for the others.
const maxGroup = 256

// takeWriteLock is the first statement of every transaction, on either engine. It returns the last
// number that Tx.NextID has given.
const takeWriteLock = `UPDATE event_counter SET last_event_id = last_event_id RETURNING last_event_id`

var errClosed = errors.New("the ledger is closed")

// writer is the one goroutine that writes. Changes that arrive during a commit
// share the next one, and so its sync.
type writer struct {
	db   *DB
	txs  transactions
	jobs chan job
	quit chan struct{}
	done sync.WaitGroup
}

// transactions is how an engine makes the writer's transactions, one at a time.
type transactions interface {
	begin(context.Context) (*statements, error)
	commit(context.Context, []Topic) error
	// abort ends any open transaction, and lets go of its connection.
	abort()
}

type job struct {
	run func(context.Context, *Tx) error
	// alone runs the job between two transactions, with a nil Tx.
	alone  bool
	result chan error
}

func startWriter(db *DB, txs transactions) *writer {
	w := &writer{db: db, txs: txs, jobs: make(chan job), quit: make(chan struct{})}
	w.done.Go(w.loop)
	return w
}

func (w *writer) stop() {
	close(w.quit)
	w.done.Wait()
}

// Write runs change in a transaction that holds the write lock, and returns once that is on disk.
// If change fails, nothing that it did is kept. All changes run on one goroutine.
func (db *DB) Write(ctx context.Context, change func(context.Context, *Tx) error) error {
	return db.writer.submit(ctx, job{run: change})
}

func (w *writer) submit(ctx context.Context, j job) error {
	j.result = make(chan error, 1)
	select {
	case w.jobs <- j:
		// The job is now waited for even if ctx ends, as the caller must learn whether it was committed.
		return <-j.result
	case <-w.quit:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) loop() {
	ctx := context.Background()
	defer w.txs.abort()
	for {
		select {
		case <-w.quit:
			return
		case j := <-w.jobs:
			group := w.gather(j)
			last := group[len(group)-1]
			if last.alone {
				group = group[:len(group)-1]
			}
			if len(group) > 0 {
				w.commit(ctx, group)
			}
			if last.alone {
				last.result <- last.run(ctx, nil)
			}
		}
	}
}

// gather returns j and the jobs that are waiting behind it, up to the first
// that must run alone.
func (w *writer) gather(j job) []job {
	group := []job{j}
	for !j.alone && len(group) < maxGroup {
		select {
		case j = <-w.jobs:
			group = append(group, j)
		default:
			return group
		}
	}
	return group
}

// commit runs a group in one transaction, wakes the watchers, and answers each job.
func (w *writer) commit(ctx context.Context, group []job) {
	results := make([]error, len(group))
	changed, err := w.transact(ctx, group, results)
	if err != nil {
		w.txs.abort()
	}
	w.db.watchers.wake(changed...)
	for i, j := range group {
		if err != nil {
			results[i] = err
		}
		j.result <- results[i]
	}
}

// transact runs each job in a savepoint of its own, and puts its error in results. The error that
// it returns is for the whole group.
func (w *writer) transact(ctx context.Context, group []job, results []error) (changed []Topic, err error) {
	s, err := w.txs.begin(ctx)
	if err != nil {
		return nil, err
	}
	firstID, err := Reader{s}.Number(ctx, takeWriteLock)
	if err != nil {
		return nil, err
	}
	if w.db.opts.AfterBegin != nil {
		w.db.opts.AfterBegin()
	}
	lastID := firstID
	for i, j := range group {
		tx := &Tx{stmts: s, lastID: lastID, savepoint: savepoints[i%2]}
		if err := tx.Send(ctx, tx.savepoint.set); err != nil {
			return nil, err
		}
		results[i] = j.run(ctx, tx)
		if results[i] == nil {
			results[i] = tx.Flush(ctx)
		}
		if results[i] != nil {
			if err := tx.undo(ctx); err != nil {
				return nil, results[i] // It was the kind of error that ends the transaction.
			}
			continue
		}
		if err := tx.Send(ctx, tx.savepoint.release); err != nil {
			return nil, err
		}
		lastID = tx.lastID
		changed = append(changed, tx.topics...)
	}
	if lastID != firstID {
		if err := s.send(ctx, `UPDATE event_counter SET last_event_id = $1`, lastID); err != nil {
			return nil, err
		}
	}
	if err := w.txs.commit(ctx, changed); err != nil {
		return nil, err
	}
	return changed, nil
}
