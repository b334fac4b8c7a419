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

// Add adds a term, which has %s for each argument. A row must meet all terms.
func (w *Where) Add(term string, args ...any) {
	placeholders := make([]any, len(args))
	for i, arg := range args {
		placeholders[i] = w.Bind(arg)
	}
	w.terms = append(w.terms, fmt.Sprintf(term, placeholders...))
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

// In adds the term that a column has one of some values. With none, nothing is selected.
func In[T any](w *Where, column string, values []T) {
	if len(values) == 0 {
		w.Add(`1 = 0`)
		return
	}
	placeholders := make([]string, len(values))
	for i, value := range values {
		placeholders[i] = w.Bind(value)
	}
	w.Add(column + ` IN (` + strings.Join(placeholders, ", ") + `)`)
}
