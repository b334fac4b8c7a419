package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"time"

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
func (l *Ledger) CopyLog(ctx context.Context, key LogKey, p LogPiece) error {
	_, err := l.ExecUnordered(ctx, `INSERT INTO log_copies (task_id, attempt, stream, end_offset, data, blanked)
		SELECT task_id, $2, $3, $4, $5, $6 FROM task_runs WHERE task_id = $1
		ON CONFLICT DO NOTHING`, key.TaskID, key.Attempt, key.Stream, p.End, p.Data, sqldb.Bool(&p.Blanked))
	return err
}

// TrimLog drops the pieces that end after one offset and no later than another.
func (l *Ledger) TrimLog(ctx context.Context, key LogKey, after, upTo int64) error {
	_, err := l.ExecUnordered(ctx, `DELETE FROM log_copies WHERE `+ofLog+` AND end_offset > $4 AND end_offset <= $5`,
		key.TaskID, key.Attempt, key.Stream, after, upTo)
	return err
}

// LogEnd returns how far a log has been copied.
func (r Reader) LogEnd(ctx context.Context, key LogKey) (int64, error) {
	return r.Number(ctx, `SELECT MAX(end_offset) FROM log_copies WHERE `+ofLog, key.TaskID, key.Attempt, key.Stream)
}

// LogBlanked reports whether any piece of a log's copy differs from the log.
func (r Reader) LogBlanked(ctx context.Context, key LogKey) (bool, error) {
	n, err := r.Number(ctx, `SELECT MAX(blanked) FROM log_copies WHERE `+ofLog, key.TaskID, key.Attempt, key.Stream)
	return n > 0, err
}

// LogPieces returns, in order, up to limit pieces that end after an offset. With a limit
// of zero it returns them all.
func (r Reader) LogPieces(ctx context.Context, key LogKey, after int64, limit int) ([]LogPiece, error) {
	if limit == 0 {
		limit = math.MaxInt32
	}
	return sqldb.All(ctx, r, func(p *LogPiece) []any { return []any{sqldb.Number(&p.End), &p.Data} },
		`SELECT end_offset, data FROM log_copies WHERE `+ofLog+` AND end_offset > $4 ORDER BY end_offset LIMIT $5`,
		key.TaskID, key.Attempt, key.Stream, after, limit)
}

// filePart is the size of a row of a file's copy.
const filePart = 1 << 20

// CopyFile stores the content of a file for every node, in place of any earlier one.
func (l *Ledger) CopyFile(ctx context.Context, path string, content io.ReadSeeker) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, content); err != nil {
		return err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	if n, err := l.ExecUnordered(ctx, `UPDATE file_copies SET at = $3 WHERE path = $1 AND sha256 = $2 AND part = -1`,
		path, sum,
		l.Now()); n > 0 || err != nil {
		return err
	}
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if _, err := l.ExecUnordered(ctx, `DELETE FROM file_copies WHERE path = $1`, path); err != nil {
		return err
	}
	put := func(part int, data []byte) error {
		_, err := l.ExecUnordered(ctx, `INSERT INTO file_copies (path, part, sha256, at, data)
			VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (path, part) DO UPDATE SET sha256 = $3, at = $4, data = $5`, path, part, sum, l.Now(), data)
		return err
	}
	for part, data := 0, make([]byte, filePart); ; part++ {
		n, err := io.ReadFull(content, data)
		if n == 0 && errors.Is(err, io.EOF) {
			return put(-1, []byte{}) // This row says that the copy is whole.
		}
		if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
			err = put(part, data[:n])
		}
		if err != nil {
			return err
		}
	}
}

// FileSum returns the SHA-256 of a file's copy in hexadecimal, or "" if there is no whole one.
func (r Reader) FileSum(ctx context.Context, path string) (string, error) {
	sum, _, err := sqldb.First(ctx, r, sqldb.OneText[string], `SELECT sha256 FROM file_copies
		WHERE path = $1 AND part = -1`, path)
	return sum, err
}

// ReadFile writes out the copy of a file, and fails unless that has the given sum.
func (r Reader) ReadFile(ctx context.Context, path, sum string, to io.Writer) error {
	hash := sha256.New()
	for part := 0; ; part++ {
		data, found, err := sqldb.First(ctx, r, func(data *[]byte) []any { return []any{data} },
			`SELECT data FROM file_copies WHERE path = $1 AND part = $2`, path, part)
		if found {
			_, err = io.MultiWriter(to, hash).Write(data)
		}
		if err != nil {
			return err
		}
		if !found {
			break
		}
	}
	if hex.EncodeToString(hash.Sum(nil)) != sum {
		return Conflict("the file %s was replaced while it was read; try again", path)
	}
	return nil
}

// admissionTime is far longer than it takes from storing a secret to storing its owner.
const admissionTime = 10 * time.Minute

// TidyCopies deletes the secrets, keys and files that nothing has a use for. Logs go with
// their tasks.
func (l *Ledger) TidyCopies(ctx context.Context) error {
	now := l.Now()
	_, ownerless := l.ExecUnordered(ctx, `DELETE FROM parcels WHERE at < $1 AND owner_id <> $2
		AND NOT EXISTS (SELECT 1 FROM task_runs t WHERE t.task_id = owner_id)
		AND NOT EXISTS (SELECT 1 FROM cron_jobs j WHERE j.job_id = owner_id AND j.revision = kind)`,
		now.Add(-admissionTime), OwnerFleet)
	_, old := l.ExecUnordered(ctx, `DELETE FROM file_copies WHERE path IN (SELECT path FROM file_copies
		GROUP BY path HAVING MAX(at) < $1)`, now.Add(-l.Retention().Ended))
	return errors.Join(ownerless, old, l.tidyRelays(ctx))
}
