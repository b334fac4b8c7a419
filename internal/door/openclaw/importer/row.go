package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// row is one stored row, with the notes and problems that come up as it is read. SQLite lets any column hold any
// type, and a column that the table lacks reads as NULL.
type row struct {
	table  *table
	number int64 // SQLite's rowid
	size   int64
	id     string
	values []any
	used   []bool

	// notes keep the values that were changed or set aside, each on one line.
	notes []string
	// damage says what is wrong with a row that is imported all the same.
	damage []string
	// unusable says why the row is not imported.
	unusable string
}

// reportedBytes is how much of a value a Problem repeats.
const reportedBytes = 120

func (r *row) identify() {
	r.id = r.text(r.table.idColumn)
	switch {
	case r.size > MaxRowBytes:
		r.refuse("it holds %d bytes, and the limit for one row is %d MiB", r.size, MaxRowBytes>>20)
	case strings.TrimSpace(r.id) == "":
		r.refuse("it has no %s", r.table.idColumn)
	case !storable(r.id):
		// The ledger would alter it, and might then take it for another row's.
		r.refuse("its %s %q is not valid text", r.table.idColumn, plain.Cut(r.id, reportedBytes))
	}
}

// name is what a report calls the row.
func (r *row) name() string {
	return cmp.Or(plain.Line(plain.Cut(r.id, reportedBytes)), fmt.Sprintf("row %d", r.number))
}

func (r *row) refuse(format string, args ...any) {
	r.unusable = cmp.Or(r.unusable, fmt.Sprintf(format, args...))
}

// note records the value that a column had, and what became of it.
func (r *row) note(column string, original any, fate string) {
	r.notes = append(r.notes, fmt.Sprintf("%s was %s; %s", column, literal(original), fate))
}

// repair sets a field, and keeps the value that it had.
func repair[T comparable](r *row, column string, field *T, value T, why string) {
	if *field == value {
		return
	}
	var original any
	if !r.isNull(column) {
		original = *field
	}
	r.note(column, original, fmt.Sprintf("now %s, as %s", literal(value), why))
	*field = value
}

// literal spells any value in full, on one line, so that it can be recovered.
func literal(value any) string {
	switch v := value.(type) {
	case nil:
		return "not set"
	case int64, task.Time:
		return fmt.Sprint(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []byte:
		return fmt.Sprintf("x'%x'", v)
	}
	return fmt.Sprintf("%#q", value)
}

func (r *row) value(column string) any {
	i, ok := r.table.position[column]
	if !ok {
		return nil
	}
	r.used[i] = true
	return r.values[i]
}

func (r *row) isNull(column string) bool { return r.value(column) == nil }

// text returns "" for NULL.
func (r *row) text(column string) string {
	var text string
	switch v := r.value(column).(type) {
	case nil:
	case string:
		text = v
	case []byte:
		text = string(v)
	default:
		text = literal(v)
	}
	if !storable(text) {
		r.note(column, text, "its NUL bytes and invalid UTF-8 became U+FFFD")
	}
	return text
}

func storable(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

func (r *row) requiredText(column string) string {
	if r.isNull(column) {
		r.refuse("it has no %s", column)
	}
	return r.text(column)
}

// trimmed is text, less the white space around it.
func (r *row) trimmed(column string) string {
	text := r.text(column)
	repair(r, column, &text, strings.TrimSpace(text), "white space around it does not count")
	return text
}

// integer returns nil when the column has no number.
func (r *row) integer(column string) *int64 {
	const largestExact = 1 << 53
	value := r.value(column)
	if n, ok := value.(int64); ok {
		return &n
	}
	if f, ok := value.(float64); ok && math.Abs(f) <= largestExact {
		if f != math.Trunc(f) {
			r.note(column, f, "its fraction was dropped")
		}
		return new(int64(f))
	}
	if value != nil {
		r.note(column, value, "dropped, as it is not a usable number")
	}
	return nil
}

func (r *row) time(column string) *task.Time { return (*task.Time)(r.integer(column)) }

func (r *row) requiredTime(column string) task.Time {
	at := r.time(column)
	if at == nil {
		r.refuse("its %s is %s, not a time", column, plain.Line(plain.Cut(literal(r.value(column)), reportedBytes)))
		return 0
	}
	return *at
}

// orUnset converts a column's time to a record's, in which zero means not set.
func (r *row) orUnset(column string, at *task.Time) task.Time {
	if at == nil {
		return 0
	}
	if *at == 0 {
		r.note(column, *at, "errand reads that as not set")
	}
	return *at
}

func (r *row) optionalTime(column string) task.Time { return r.orUnset(column, r.time(column)) }

// json returns nil when the column is blank or cannot be parsed. The text null
// is a value like any other.
func (r *row) json(column string) json.RawMessage {
	text := r.text(column)
	if strings.TrimSpace(text) == "" {
		return nil
	}
	data := []byte(text)
	if !json.Valid(data) {
		r.note(column, text, "dropped, as it is not JSON")
		return nil
	}
	return data
}

// expect marks the row as damaged unless a column's value is one of those known.
func expect[T ~string](r *row, column string, value T, known ...T) {
	if !slices.Contains(known, value) {
		r.damage = append(r.damage,
			fmt.Sprintf("its %s %q is unknown", column, plain.Cut(string(value), reportedBytes)))
	}
}

// noteUnreadColumns notes the value of each column that nothing has read.
func (r *row) noteUnreadColumns() {
	for i, column := range r.table.columns {
		if !r.used[i] && r.values[i] != nil {
			r.note(plain.Line(column), r.values[i], "errand has no such column")
		}
	}
}
