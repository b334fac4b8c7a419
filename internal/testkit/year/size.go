package year

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/internal/config/home"
)

// Size is all that can grow in a state root: the rows of each table, by the
// table's name, and the measures below.
type Size map[string]int64

// The measures that are not tables.
const (
	LedgerBytes = "ledger bytes"
	WALBytes    = "WAL bytes"
	OtherBytes  = "other bytes"
	RunDirs     = "run directories"
)

// Measure returns the size of a state root.
func Measure(ctx context.Context, root home.Root) (Size, error) {
	size := Size{LedgerBytes: 0, WALBytes: 0, OtherBytes: 0}
	runs, err := os.ReadDir(root.Runs())
	size[RunDirs] = int64(len(runs))
	return size, errors.Join(err, size.addFiles(root), size.addRows(ctx, root))
}

func (s Size) addFiles(root home.Root) error {
	return filepath.WalkDir(string(root), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		switch {
		case err != nil:
		case path == root.Ledger():
			s[LedgerBytes] += info.Size()
		case path == root.Ledger()+"-wal":
			s[WALBytes] += info.Size()
		default:
			s[OtherBytes] += info.Size()
		}
		return err
	})
}

// addRows asks the database for its tables, so that a new one is not overlooked.
func (s Size) addRows(ctx context.Context, root home.Root) error {
	db, err := sql.Open("sqlite",
		(&url.URL{Scheme: "file", Path: root.Ledger(), RawQuery: "mode=ro&_pragma=busy_timeout(5000)"}).String())
	if err != nil {
		return err
	}
	defer db.Close()
	var tables string
	if err := db.QueryRowContext(ctx,
		`SELECT group_concat(name, ' ') FROM sqlite_schema WHERE type = 'table'`).Scan(&tables); err != nil {
		return err
	}
	for table := range strings.FieldsSeq(tables) {
		var rows int64
		if err := db.QueryRowContext(ctx, `SELECT COUNT(*) FROM `+table).Scan(&rows); err != nil {
			return err
		}
		s[table] = rows
	}
	return nil
}
