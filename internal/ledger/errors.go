package ledger

import (
	"errors"
	"fmt"
	"syscall"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/errand-run/errand/task"
)

// Classes of error that callers tell apart. The errors that match them have
// messages of their own, written for people.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict is a request that the record's present state rules out.
	ErrConflict = errors.New("conflict")
	ErrDamaged  = errors.New("damaged")
	ErrNewer    = errors.New("newer schema")
	ErrDiskFull = errors.New("disk full")
	// ErrUnreachable is a database server that may come back.
	ErrUnreachable = errors.New("unreachable")
)

type classified struct {
	class   error
	message string
}

func (e *classified) Error() string        { return e.message }
func (e *classified) Is(target error) bool { return target == e.class }

func errorOf(class error, format string, args ...any) error {
	return &classified{class, fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error { return errorOf(ErrConflict, format, args...) }

// EndedError reports a request that only an active task could grant.
type EndedError struct{ Task task.Task }

func (e *EndedError) Error() string {
	return fmt.Sprintf("task %s has already ended (%s)", e.Task.ID.Short(), e.Task.Status)
}

// Is makes the error an ErrConflict.
func (e *EndedError) Is(target error) bool { return target == ErrConflict }

// AmbiguousError reports a prefix that several ids start with.
type AmbiguousError struct {
	Prefix string
	// Tasks, Flows or Jobs holds the first few candidates.
	Tasks []task.Task
	Flows []task.Flow
	Jobs  []Job
}

func (e *AmbiguousError) Error() string {
	if e.Jobs != nil {
		return fmt.Sprintf("%q matches more than one job", e.Prefix)
	}
	return fmt.Sprintf("%q matches more than one id", e.Prefix)
}

// explain says what an error of SQLite's means for the user.
func explain(name string, err error) error {
	if err == nil {
		return nil
	}
	code := 0
	if e, ok := errors.AsType[*driver.Error](err); ok {
		code = e.Code()
	}
	const primary = 0xff
	switch {
	case code == codes.SQLITE_FULL, code == codes.SQLITE_IOERR_SHMSIZE, errors.Is(err, syscall.ENOSPC):
		return errorOf(ErrDiskFull,
			"the disk that holds the ledger %s is full; free some space and try again; running work goes on", name)
	case code&primary == codes.SQLITE_CORRUPT, code == codes.SQLITE_NOTADB:
		return damaged(name, err.Error())
	case code&primary == codes.SQLITE_BUSY:
		return fmt.Errorf("the ledger %s is locked by another program; close that program and try again: %w", name, err)
	}
	return fmt.Errorf("the ledger %s: %w", name, err)
}

func damaged(name, cause string) error {
	return errorOf(ErrDamaged, "the ledger %s is damaged: %s. errand has left it as it is, and running work goes on. "+
		"Restore a backup, rebuild it with sqlite3's .recover, or move it away to start empty", name, cause)
}
