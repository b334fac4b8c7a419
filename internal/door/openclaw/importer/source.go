package importer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// writable_schema writes nothing here. It lets SQLite go on in a file that was
// cut short, or that has a definition which this build cannot parse.
const commonParams = "&_pragma=busy_timeout(5000)&_pragma=writable_schema(ON)" +
	"&_pragma=trusted_schema(OFF)&_pragma=cell_size_check(ON)&_pragma=query_only(ON)"

var errChanged = errors.New("another program changed it while it was being read; import it again to get the rest")

// source is one of OpenClaw's databases, as it stood at one moment.
type source struct {
	path string // absolute, with no links
	db   *sql.DB
	tx   *sql.Tx
	// Each is nil when the file lacks that table.
	tasks, deliveries, flows *table

	// unlocked is the file's state when it was opened, kept if no lock stops it from changing.
	unlocked fs.FileInfo
	copyDir  string
}

func openSource(ctx context.Context, path string) (*source, error) {
	s := &source{}
	if err := s.open(ctx, path); err != nil {
		s.close()
		return nil, explain(err)
	}
	return s, nil
}

func (s *source) open(ctx context.Context, path string) (err error) {
	// SQLite keeps the WAL beside the real file, not beside a link to it.
	if s.path, err = filepath.Abs(path); err != nil {
		return err
	}
	if s.path, err = filepath.EvalSymlinks(s.path); err != nil {
		return explainPath(err)
	}
	file, params, err := s.chooseOpenMode()
	if err != nil {
		return err
	}
	s.db, err = sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: params + commonParams}).String())
	if err != nil {
		return err
	}
	if s.tx, err = s.db.BeginTx(ctx, nil); err != nil {
		return err
	}
	if s.tasks, err = findTable(ctx, s.tx, "task_runs", "task_id"); err != nil {
		return err
	}
	if s.deliveries, err = findTable(ctx, s.tx, "task_delivery_state", "task_id"); err != nil {
		return err
	}
	if s.flows, err = findTable(ctx, s.tx, "flow_runs", "flow_id"); err != nil {
		return err
	}
	// The file holds OpenClaw's credentials too. SQLite has the copy open by now,
	// so its name can go, and a crash then leaves nothing behind.
	return os.RemoveAll(s.copyDir)
}

// chooseOpenMode says which file to open, and how, so that every committed row is seen
// and nothing is written. A plain read-only connection will not do: it creates
// the -wal and -shm files when they are absent, and rebuilds a stale -shm.
func (s *source) chooseOpenMode() (file, params string, err error) {
	info, err := os.Stat(s.path)
	switch {
	case err != nil:
		return "", "", explainPath(err)
	case !info.Mode().IsRegular():
		return "", "", errors.New("it is not a file, so not an SQLite database; check the path")
	case info.Size() == 0:
		// SQLite would take it for a new database, and delete its WAL.
		return "", "", errors.New("it is empty, so not an SQLite database; check the path")
	}
	if err := unix.Access(s.path, unix.R_OK); err != nil {
		return "", "", explainPath(err)
	}

	wal, journal := exists(s.path+"-wal"), exists(s.path+"-journal")
	if wal && exists(s.path+"-shm") {
		// OpenClaw is running, or it crashed. SQLite's locks tell the two apart.
		return s.path, "mode=ro&readonly_shm=1", nil
	}
	s.unlocked = info
	if wal || journal {
		// A backup, most likely. SQLite must write in order to recover it.
		if file, err = s.makeCopy(); err != nil {
			return "", "", fmt.Errorf("it can only be read from a copy; set TMPDIR to a folder with room for one: %w",
				err)
		}
		return file, "mode=rw", s.checkUnchanged()
	}
	return s.path, "mode=ro&immutable=1", nil
}

// checkUnchanged fails if what was read so far may be torn. An OpenClaw that
// starts meanwhile does no harm until it moves its WAL into the file.
func (s *source) checkUnchanged() error {
	if s.unlocked == nil {
		return nil
	}
	now, err := os.Stat(s.path)
	if err != nil || now.Size() != s.unlocked.Size() || !now.ModTime().Equal(s.unlocked.ModTime()) {
		return errChanged
	}
	return nil
}

func (s *source) makeCopy() (file string, err error) {
	if s.copyDir, err = os.MkdirTemp("", "errand-import-"); err != nil {
		return "", err
	}
	file = filepath.Join(s.copyDir, sharedFile)
	for _, suffix := range []string{"", "-wal", "-journal"} {
		if err := copyFile(s.path+suffix, file+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return file, nil
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// close has nothing to report, as nothing was written.
func (s *source) close() {
	if s.tx != nil {
		_ = s.tx.Rollback()
	}
	if s.db != nil {
		_ = s.db.Close()
	}
	_ = os.RemoveAll(s.copyDir)
}

// isSidecar reports whether the tasks are in a file from before the shared one.
func (s *source) isSidecar() bool { return s.flows == nil && !s.tasks.has("requester_agent_id") }

// explain says what a failure to open a source means for the user.
func explain(err error) error {
	const primary = 0xff
	code := 0
	if e, ok := errors.AsType[*driver.Error](err); ok {
		code = e.Code() & primary
	}
	switch code {
	case codes.SQLITE_NOTADB:
		return errors.New("it is not an SQLite database; check the path")
	case codes.SQLITE_CORRUPT:
		return fmt.Errorf("it is damaged; %s: %w", recoverAdvice, err)
	case codes.SQLITE_BUSY:
		return fmt.Errorf("another program has locked it; stop OpenClaw and import it again: %w", err)
	case codes.SQLITE_CANTOPEN:
		return fmt.Errorf("it cannot be opened; check that you may read it and its -wal and -shm files: %w", err)
	}
	return err
}

func explainPath(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no such file; check the path")
	case errors.Is(err, fs.ErrPermission):
		return errors.New("you have no permission to read it; import it as the user that runs OpenClaw")
	}
	return err
}

const recoverAdvice = "rebuild a copy with sqlite3's .recover and import that"
