package sqldb

import (
	"context"
	"testing"
)

// CommitAsGroup commits the changes together, and returns the error of each.
func CommitAsGroup(t *testing.T, db *DB, changes ...func(context.Context, *Tx) error) []error {
	group := make([]job, len(changes))
	for i, change := range changes {
		group[i] = job{run: change, result: make(chan error, 1)}
	}
	err := db.writer.submit(t.Context(), job{alone: true, run: func(ctx context.Context, _ *Tx) error {
		db.writer.commit(ctx, group)
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	errs := make([]error, len(group))
	for i, j := range group {
		errs[i] = <-j.result
	}
	return errs
}
