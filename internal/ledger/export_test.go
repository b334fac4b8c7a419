package ledger

import (
	"context"
	"sync"
)

// CreateAt makes a SQLite ledger as the errand with that schema did.
func CreateAt(ctx context.Context, path string, version int64) error {
	return create(ctx, path, version)
}

// Pragma runs a pragma on the writer's connection.
func (l *Ledger) Pragma(ctx context.Context, pragma string) error { return l.sqliteOnly(ctx, pragma) }

// PreparedSQL returns each statement that the ledger has run. No write may be
// in progress.
func (l *Ledger) PreparedSQL() (queries []string) {
	for _, cache := range []*sync.Map{&l.db.(direct).db.(*prepared).cache, &l.writer.db.(*fileWrites).cache.cache} {
		for query := range cache.Range {
			queries = append(queries, query.(string))
		}
	}
	return queries
}

// Change is an admission, then a statement, as one change.
type Change struct {
	Admit Admission
	SQL   string
	// Meanwhile runs last, inside the transaction.
	Meanwhile func() error
}

func (c Change) run(ctx context.Context, tx *tx) error {
	_, err := tx.admit(ctx, c.Admit)
	if err == nil && c.SQL != "" {
		_, err = tx.exec(ctx, c.SQL)
	}
	if err == nil && c.Meanwhile != nil {
		err = c.Meanwhile()
	}
	return err
}

// CommitAsGroup commits the changes together, and returns the error of each.
func (l *Ledger) CommitAsGroup(ctx context.Context, changes ...Change) []error {
	group := make([]job, len(changes))
	for i, c := range changes {
		group[i] = job{run: c.run, result: make(chan error, 1)}
	}
	err := l.writer.submit(ctx, job{alone: true, run: func(ctx context.Context, _ *tx) error {
		l.writer.commit(ctx, group)
		return nil
	}})
	if err != nil {
		return []error{err}
	}
	errs := make([]error, len(group))
	for i, j := range group {
		errs[i] = <-j.result
	}
	return errs
}
