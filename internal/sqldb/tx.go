package sqldb

import "context"

// Tx is one change's part of a transaction, which it shares with the other changes of its group.
// It is valid only until the function that was given it returns.
type Tx struct {
	stmts     *statements
	lastID    int64
	topics    []Topic
	savepoint savepoint
}

// savepoint holds the statements that bracket one change.
type savepoint struct{ set, rollback, release string }

// savepoints are used in turn. If PostgreSQL cannot prepare one statement of a batch it runs none,
// not even the release of the change before. With one name, the rollback would then undo that
// earlier change, which has been counted as kept.
var savepoints = [2]savepoint{
	{`SAVEPOINT even`, `ROLLBACK TO even`, `RELEASE even`},
	{`SAVEPOINT odd`, `ROLLBACK TO odd`, `RELEASE odd`},
}

// Reads returns a reader that sees this transaction's writes.
func (tx *Tx) Reads() Reader { return Reader{tx.stmts} }

// NextID returns the next number of the database's one sequence, which has no gaps and is in the
// order of commits.
func (tx *Tx) NextID() int64 {
	tx.lastID++
	return tx.lastID
}

// SkipIDs leaves a gap of n numbers in the sequence. Only a restore has reason to.
func (tx *Tx) SkipIDs(n int64) { tx.lastID += n }

// LastID returns the number that NextID gave last, in this change or an earlier one.
func (tx *Tx) LastID() int64 { return tx.lastID }

// WakeOnCommit has the watchers of some topics woken if the change is committed.
func (tx *Tx) WakeOnCommit(topics ...Topic) { tx.topics = append(tx.topics, topics...) }

// Exec runs a statement, and returns the number of rows that it changed.
func (tx *Tx) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return tx.stmts.exec(ctx, query, args...)
}

// Send is Exec without the count, which on PostgreSQL saves a round trip. Its error may come from
// a later statement of the same change.
func (tx *Tx) Send(ctx context.Context, query string, args ...any) error {
	return tx.stmts.send(ctx, query, args...)
}

// Flush returns any error that Send has held back.
func (tx *Tx) Flush(ctx context.Context) error { return tx.stmts.flush(ctx) }

// Insert sends one new row.
func (tx *Tx) Insert(ctx context.Context, table string, row Columns) error {
	return tx.Send(ctx, row.insertInto(table), row.Fields()...)
}

// Update changes columns of the row that has a key. As with Send, its error may come from a later
// statement. With no columns it does nothing.
func (tx *Tx) Update(ctx context.Context, table string, key Column, changed Columns) error {
	if len(changed) == 0 {
		return nil
	}
	verb := `UPDATE `
	if tx.Reads().Dialect() == SQLite {
		// An error undoes the whole change anyway, so SQLite need keep no journal to undo this statement alone.
		verb = `UPDATE OR FAIL `
	}
	query := verb + table + ` SET ` + changed.Assignments(2) + ` WHERE ` + key.name + ` = $1`
	return tx.Send(ctx, query, append([]any{key.Field}, changed.Fields()...)...)
}

// undo drops all that a failed change has done.
func (tx *Tx) undo(ctx context.Context) error {
	_, err := tx.Exec(ctx, tx.savepoint.rollback)
	if err != nil { // That may be the error of something that the change had sent.
		_, err = tx.Exec(ctx, tx.savepoint.rollback)
	}
	if err == nil {
		_, err = tx.Exec(ctx, tx.savepoint.release)
	}
	return err
}
