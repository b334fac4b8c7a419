package audit

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	applyMaintenance = "errand tasks maintenance --apply"
	// excerptBytes is how much of a record's own text a detail repeats.
	excerptBytes = 240
)

func excerpt(text string) string { return plain.Line(plain.Cut(text, excerptBytes)) }

// because appends a record's own reason, if it has one, to a finding's detail.
func because(fact, cause string) string { return describe.Join(fact, excerpt(cause)) }

func unknown[T ~string](what string, value T) string {
	return fmt.Sprintf("the unknown %s %q", what, plain.Cut(string(value), excerptBytes))
}

func taskCommand(verb string, t *task.Task) string {
	return "errand tasks " + verb + " " + argument(string(t.ID))
}

func flowCommand(verb string, f *task.Flow) string {
	return "errand tasks flow " + verb + " " + argument(string(f.ID))
}

// argument returns an id as it is typed in a shell. It is whole, since in a large
// ledger a short one can be ambiguous.
func argument(id string) string {
	if strings.HasPrefix(id, "-") {
		return "-- " + quote(id)
	}
	return quote(id)
}

// quote makes text one word in a shell, with nothing that a terminal would act on.
func quote(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+.,/:@", r)
	}
	switch {
	case text != "" && !strings.ContainsFunc(text, special):
		return text
	case !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var escaped []byte
	for _, b := range []byte(text) {
		if b > unicode.MaxASCII || special(rune(b)) {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return "$'" + string(escaped) + "'"
}
