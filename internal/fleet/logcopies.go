package fleet

import (
	"context"
	"math"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// LogKey names one stream of one attempt.
type LogKey struct {
	TaskID  task.ID
	Attempt int
	Stream  string
}

// LogPiece is a part of a log, which ends at offset End.
type LogPiece struct {
	End  int64
	Data []byte
	// Blanked is set if a secret in it was overwritten.
	Blanked bool
}

// Start returns the offset of the piece's first byte.
func (p LogPiece) Start() int64 { return p.End - int64(len(p.Data)) }

const ofLog = `task_id = $1 AND attempt = $2 AND stream = $3`

// CopyLog adds a piece to the fleet's copy of a log, unless its task has been pruned.
func CopyLog(ctx context.Context, l *ledger.Ledger, key LogKey, p LogPiece) error {
	_, err := l.ExecUnordered(ctx, `INSERT INTO log_copies (task_id, attempt, stream, end_offset, data, blanked)
		SELECT task_id, $2, $3, $4, $5, $6 FROM task_runs WHERE task_id = $1
		ON CONFLICT DO NOTHING`, key.TaskID, key.Attempt, key.Stream, p.End, p.Data, sqldb.Bool(&p.Blanked))
	return err
}

// TrimLog drops the pieces that end after one offset and no later than another.
func TrimLog(ctx context.Context, l *ledger.Ledger, key LogKey, after, upTo int64) error {
	_, err := l.ExecUnordered(ctx, `DELETE FROM log_copies WHERE `+ofLog+` AND end_offset > $4 AND end_offset <= $5`,
		key.TaskID, key.Attempt, key.Stream, after, upTo)
	return err
}

// LogEnd returns how far a log has been copied.
func LogEnd(ctx context.Context, r ledger.Reader, key LogKey) (int64, error) {
	return r.Number(ctx, `SELECT MAX(end_offset) FROM log_copies WHERE `+ofLog, key.TaskID, key.Attempt, key.Stream)
}

// LogBlanked reports whether any piece of a log's copy differs from the log.
func LogBlanked(ctx context.Context, r ledger.Reader, key LogKey) (bool, error) {
	n, err := r.Number(ctx, `SELECT MAX(blanked) FROM log_copies WHERE `+ofLog, key.TaskID, key.Attempt, key.Stream)
	return n > 0, err
}

// LogPieces returns, in order, up to limit pieces that end after an offset. With a limit
// of zero it returns them all.
func LogPieces(ctx context.Context, r ledger.Reader, key LogKey, after int64, limit int) ([]LogPiece, error) {
	if limit == 0 {
		limit = math.MaxInt32
	}
	return sqldb.All(ctx, r, func(p *LogPiece) []any { return []any{sqldb.Number(&p.End), &p.Data} },
		`SELECT end_offset, data FROM log_copies WHERE `+ofLog+` AND end_offset > $4 ORDER BY end_offset LIMIT $5`,
		key.TaskID, key.Attempt, key.Stream, after, limit)
}

// LogSize returns the length of a log as far as it has been copied, and how much of that the copy has kept.
func LogSize(ctx context.Context, r ledger.Reader, key LogKey) (written, kept int64, err error) {
	sizes, _, err := sqldb.First(ctx, r,
		func(n *[2]int64) []any { return []any{sqldb.Number(&n[0]), sqldb.Number(&n[1])} },
		`SELECT COALESCE(MAX(end_offset), 0), COALESCE(SUM(LENGTH(data)), 0) FROM log_copies WHERE `+ofLog,
		key.TaskID, key.Attempt, key.Stream)
	return sizes[0], sizes[1], err
}

// DeleteLogCopies is the hook that deletes the copies of a task's logs together with the task.
func DeleteLogCopies(ctx context.Context, tx *ledger.Tx, t ledger.PrunedTask) error {
	return tx.Send(ctx, `DELETE FROM log_copies WHERE task_id = $1`, t.ID)
}
