package ledger

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/errand-run/errand/task"
)

// maxGroup bounds how long the first change of a group waits for the others.
const maxGroup = 256

var errClosed = errors.New("the ledger is closed")

// writer is the one goroutine that writes. Changes that arrive during a commit
// share the next one, and so its sync.
type writer struct {
	ledger  *Ledger
	db      transactions
	jobs    chan job
	quit    chan struct{}
	done    sync.WaitGroup
	scratch *scratch
}

// transactions is how an engine makes the writer's transactions, one at a time.
type transactions interface {
	begin(context.Context) (*statements, error)
	commit(context.Context, effects) error
	// abort ends any open transaction, and lets go of its connection.
	abort()
}

// effects are what a change has to tell once it is committed.
type effects struct {
	changed []Topic
	offers  []Offer
}

type job struct {
	run func(context.Context, *tx) error
	// alone runs the job between two transactions, with no tx.
	alone  bool
	result chan error
}

// tx is one change's view of its group's transaction.
type tx struct {
	reader
	effects
	opts        *Options
	process     string
	now         task.Time
	lastEventID int64
	ended       []task.Task
	scratch     *scratch
	// served holds the places that some node is known to take work for, for the whole group.
	served map[string]bool
}

// nextID numbers an event, or a row that must keep its order among events.
func (tx *tx) nextID() int64 {
	tx.lastEventID++
	return tx.lastEventID
}

func (tx *tx) exec(ctx context.Context, query string, args ...any) (int64, error) {
	tx.willRun(query)
	return tx.reader.exec(ctx, query, args...)
}

func (tx *tx) send(ctx context.Context, query string, args ...any) error {
	tx.willRun(query)
	return tx.reader.send(ctx, query, args...)
}

func (tx *tx) willRun(query string) {
	if strings.Contains(query, "task_runs") {
		tx.lastRead.ID = ""
	}
}

// undo drops all that a failed change has done.
func (tx *tx) undo(ctx context.Context) error {
	clear(tx.served)
	_, err := tx.exec(ctx, `ROLLBACK TO change`)
	if err != nil { // That may be the error of something that the change had sent.
		_, err = tx.exec(ctx, `ROLLBACK TO change`)
	}
	if err == nil {
		_, err = tx.exec(ctx, `RELEASE change`)
	}
	return err
}

func startWriter(l *Ledger, db transactions) *writer {
	w := &writer{ledger: l, db: db, jobs: make(chan job), quit: make(chan struct{}), scratch: newScratch()}
	w.done.Go(w.loop)
	return w
}

func (w *writer) stop() {
	close(w.quit)
	w.done.Wait()
}

// write runs change in a transaction and returns once that is on disk. If
// change fails, nothing that it did is kept.
func (l *Ledger) write(ctx context.Context, change func(context.Context, *tx) error) error {
	if shared, ok := ctx.Value(sharedTxKey{}).(*sharedTx); ok {
		return change(ctx, shared.tx) // See InOneChange.
	}
	var ended []task.Task
	err := l.writer.submit(ctx, job{run: func(ctx context.Context, tx *tx) error {
		defer func() { ended = tx.ended }()
		return change(ctx, tx)
	}})
	if err == nil && l.opts.Ended != nil {
		for _, t := range ended {
			l.opts.Ended(t)
		}
	}
	return err
}

// writeFor is write for a change that has a result.
func writeFor[T any](ctx context.Context, l *Ledger, change func(context.Context, *tx) (T, error)) (T, error) {
	var result, zero T
	err := l.write(ctx, func(ctx context.Context, tx *tx) (err error) {
		result, err = change(ctx, tx)
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// aside runs one statement that needs no place in the order of changes, and so on
// PostgreSQL does not wait for the write lock.
func (l *Ledger) aside(ctx context.Context, query string, args ...any) (int64, error) {
	if l.server != nil {
		return l.exec(ctx, query, args...)
	}
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (int64, error) { return tx.exec(ctx, query, args...) })
}

func (w *writer) submit(ctx context.Context, j job) error {
	j.result = make(chan error, 1)
	select {
	case w.jobs <- j:
		// From here on ctx has no say: the caller must learn what was committed.
		return <-j.result
	case <-w.quit:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) loop() {
	ctx := context.Background()
	defer w.db.abort()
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

func (w *writer) commit(ctx context.Context, group []job) {
	results := make([]error, len(group))
	changed, err := w.transact(ctx, group, results)
	if err != nil {
		w.db.abort()
	}
	w.ledger.bells.ring(changed...)
	for i, j := range group {
		if err != nil {
			results[i] = err
		}
		j.result <- results[i]
	}
}

func (w *writer) transact(ctx context.Context, group []job, results []error) (changed []Topic, err error) {
	s, err := w.db.begin(ctx)
	if err != nil {
		return nil, err
	}
	// This takes the write lock, on either engine, before anything is read.
	firstID, err := s.number(ctx, `UPDATE event_counter SET last_event_id = last_event_id RETURNING last_event_id`)
	if err != nil {
		return nil, err
	}
	var done effects
	l, lastID, served, lastRead := w.ledger, firstID, map[string]bool{}, new(task.Task)
	for i, j := range group {
		lastRead.ID = ""
		t := &tx{
			reader:      reader{s, l.node, lastRead},
			opts:        &l.opts,
			process:     l.process,
			now:         l.Now(),
			lastEventID: lastID,
			served:      served,
			scratch:     w.scratch,
		}
		if err := t.send(ctx, `SAVEPOINT change`); err != nil {
			return nil, err
		}
		results[i] = j.run(ctx, t)
		if results[i] == nil {
			results[i] = t.flush(ctx)
		}
		if results[i] == nil {
			if err := t.send(ctx, `RELEASE change`); err != nil {
				return nil, err
			}
			lastID = t.lastEventID
			done.changed = append(done.changed, t.changed...)
			done.offers = append(done.offers, t.offers...)
			continue
		}
		if err := t.undo(ctx); err != nil {
			return nil, results[i] // It was the kind of error that ends the transaction.
		}
	}
	if lastID != firstID {
		if err := s.send(ctx, `UPDATE event_counter SET last_event_id = $1`, lastID); err != nil {
			return nil, err
		}
	}
	if err := w.db.commit(ctx, done); err != nil {
		return nil, err
	}
	return l.ownNews(done), nil
}
