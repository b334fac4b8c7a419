package ledger

import (
	"fmt"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Classes of error that callers tell apart. They are repeated here so that a caller of the ledger
// need not know sqldb.
var (
	ErrNotFound    = sqldb.ErrNotFound
	ErrConflict    = sqldb.ErrConflict
	ErrDamaged     = sqldb.ErrDamaged
	ErrNewer       = sqldb.ErrNewer
	ErrDiskFull    = sqldb.ErrDiskFull
	ErrUnreachable = sqldb.ErrUnreachable
)

// Conflict returns an ErrConflict with a message of its own.
func Conflict(format string, args ...any) error { return sqldb.Errorf(ErrConflict, format, args...) }

// NotFound returns an ErrNotFound with a message of its own.
func NotFound(format string, args ...any) error { return sqldb.Errorf(ErrNotFound, format, args...) }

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
	// Tasks holds the first few candidates.
	Tasks []task.Task
}

func (e *AmbiguousError) Error() string {
	return fmt.Sprintf("%q matches more than one id", e.Prefix)
}
