// Package input checks the values that a caller sends, and words the refusals. Its errors are *api.Error.
package input

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// The limits, in bytes, that several kinds of request share. docs/limits.md lists them.
const (
	MaxName   = 256     // a key, a requester, or a harness's own id
	MaxLabel  = 1 << 10 // also a cancel's reason and a flow's current step
	MaxSearch = 4 << 10
	MaxURL    = 4 << 10
	MaxText   = 16 << 10 // as much of a command line or a prompt as a task's record repeats
	MaxResult = 64 << 10 // also a remote task's text, and a flow's state
	MaxPrompt = 1 << 20
)

// Invalid refuses a request that is wrong in itself.
func Invalid(format string, args ...any) error {
	return &api.Error{Status: http.StatusBadRequest, Code: api.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}

// Conflict refuses a request that the state of a record rules out. hint is a command to try, or empty.
func Conflict(hint, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	return &api.Error{Status: http.StatusConflict, Code: api.CodeConflict, Message: message, Hint: hint}
}

// NotFound refuses a request that names a record which does not exist. hint is a command to try, or empty.
func NotFound(hint, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	return &api.Error{Status: http.StatusNotFound, Code: api.CodeNotFound, Message: message, Hint: hint}
}

// Ambiguous refuses a lookup that several records match. Each candidate is a line that starts with its id.
func Ambiguous(message string, candidates []string) error {
	message += "; give more of one of these:\n  " + strings.Join(candidates, "\n  ")
	return &api.Error{Status: http.StatusConflict, Code: api.CodeAmbiguous, Message: message}
}

// CheckSize refuses a value of more than limit bytes. Check several with cmp.Or.
func CheckSize(what string, size, limit int) error {
	if size <= limit {
		return nil
	}
	return Invalid("%s is %d bytes, over the limit of %s; shorten it", what, size, humanize.IBytes(uint64(limit)))
}

// Choose returns the allowed value that text names, forgiving letter case, spaces and hyphens.
func Choose[T ~string](what string, text T, allowed ...T) (T, error) {
	spelling := strings.NewReplacer("-", "_", " ", "_")
	value := spelling.Replace(strings.ToLower(strings.TrimSpace(string(text))))
	i := slices.IndexFunc(allowed, func(a T) bool { return spelling.Replace(string(a)) == value })
	if i >= 0 {
		return allowed[i], nil
	}
	if value == "" {
		return "", Invalid("%s is missing; it must be %s", what, describe.Choices(allowed))
	}
	return "", Invalid("%s must be %s, not %q", what, describe.Choices(allowed), plain.Cut(string(text), 80))
}

// ChooseIfSet is Choose for a value that may be left out.
func ChooseIfSet[T ~string](what string, text T, allowed ...T) (T, error) {
	if text == "" {
		return "", nil
	}
	return Choose(what, text, allowed...)
}

// IDOrNew returns the caller's UUID in its usual spelling, or a new one if the caller gave none.
func IDOrNew[T ~string](field string, given T) (T, error) {
	if given == "" {
		return T(uuid.NewString()), nil
	}
	id, err := uuid.Parse(string(given))
	if err != nil {
		return "", Invalid("%s must be a UUID, or left out", field)
	}
	return T(id.String()), nil
}

// DerivedID returns an id that is the same for the same cause, so that a repeat finds the task that it made.
func DerivedID(cause string) task.ID {
	id := uuid.NewSHA1(uuid.Nil, []byte(cause))
	id[6] = id[6]&0x0f | 0x40 // Tasks have ids of version 4.
	return task.ID(id.String())
}
