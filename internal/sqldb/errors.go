package sqldb

import (
	"errors"
	"fmt"
	"syscall"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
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

// Errorf returns an error that matches a class, and has only the given message.
func Errorf(class error, format string, args ...any) error {
	return &classified{class, fmt.Sprintf(format, args...)}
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
		return Errorf(ErrDiskFull,
			"the disk that holds the ledger %s is full; free some space and try again; running work goes on", name)
	case code&primary == codes.SQLITE_CORRUPT, code == codes.SQLITE_NOTADB:
		return damaged(name, err.Error())
	case code&primary == codes.SQLITE_BUSY:
		return fmt.Errorf("the ledger %s is locked by another program; close that program and try again: %w", name, err)
	}
	return fmt.Errorf("the ledger %s: %w", name, err)
}

func damaged(name, cause string) error {
	return Errorf(ErrDamaged, "the ledger %s is damaged: %s. errand has left it as it is, and running work goes on. "+
		"Run errand restore to go back to the newest backup", name, cause)
}
