package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
)

// filePart is the size of a row of a file's copy.
const filePart = 1 << 20

// CopyFile stores the content of a file for every node, in place of any earlier one.
func CopyFile(ctx context.Context, l *ledger.Ledger, path string, content io.ReadSeeker) error {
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
func FileSum(ctx context.Context, r ledger.Reader, path string) (string, error) {
	sum, _, err := sqldb.First(ctx, r, sqldb.OneText[string], `SELECT sha256 FROM file_copies
		WHERE path = $1 AND part = -1`, path)
	return sum, err
}

// ReadFile writes out the copy of a file, and fails unless that has the given sum.
func ReadFile(ctx context.Context, r ledger.Reader, path, sum string, to io.Writer) error {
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
		return ledger.Conflict("the file %s was replaced while it was read; try again", path)
	}
	return nil
}
