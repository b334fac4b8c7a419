package sqldb

import (
	"fmt"
	"strings"
)

// Where builds a WHERE clause and its arguments.
type Where struct {
	terms []string
	Args  []any
}

// Add takes a term with %s for each argument.
func (w *Where) Add(term string, args ...any) {
	marks := make([]any, len(args))
	for i, arg := range args {
		marks[i] = w.Bind(arg)
	}
	w.terms = append(w.terms, fmt.Sprintf(term, marks...))
}

// Bind adds an argument, and returns its placeholder.
func (w *Where) Bind(arg any) string {
	w.Args = append(w.Args, arg)
	return fmt.Sprintf("$%d", len(w.Args))
}

// String returns the clause, or "" if it has no terms.
func (w *Where) String() string {
	if len(w.terms) == 0 {
		return ""
	}
	return "WHERE " + strings.Join(w.terms, " AND ")
}
