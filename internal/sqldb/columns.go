package sqldb

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Field moves one value between a struct and a column, in both directions.
// Reading never fails: a value of the wrong type reads as absent, so that one
// damaged row cannot stop a query that has others to return.
type Field interface {
	sql.Scanner
	driver.Valuer
}

// Column is a field with its name in a table.
type Column struct {
	name string
	Field
}

// Col names a field.
func Col(name string, f Field) Column { return Column{name, f} }

// Columns are the columns of one row.
type Columns []Column

// Names lists the columns for a SELECT, each after a prefix such as "t.".
func (cs Columns) Names(prefix string) string {
	names := make([]string, len(cs))
	for i, c := range cs {
		names[i] = prefix + c.name
	}
	return strings.Join(names, ", ")
}

// Fields returns the fields, as the targets of a scan or the arguments of a statement.
func (cs Columns) Fields() []any {
	fields := make([]any, len(cs))
	for i, c := range cs {
		fields[i] = c.Field
	}
	return fields
}

func (cs Columns) insertInto(table string) string {
	query := append(append(make([]byte, 0, 1024), "INSERT INTO "...), table...)
	for i, c := range cs {
		query = append(append(query, listed(i, " (")...), c.name...)
	}
	for i := range cs {
		query = appendMark(append(query, listed(i, ") VALUES (")...), i+1)
	}
	return string(append(query, ')'))
}

// listed returns what comes before the item i of a list.
func listed(i int, opening string) string {
	if i == 0 {
		return opening
	}
	return ", "
}

func appendMark(query []byte, n int) []byte {
	return strconv.AppendInt(append(query, '$'), int64(n), 10)
}

// NotNull drops the columns that hold NULL, which are most of a new task's. Each would have to be bound.
func (cs Columns) NotNull() Columns {
	return slices.DeleteFunc(cs, func(c Column) bool {
		value, err := c.Value()
		return value == nil && err == nil
	})
}

// ChangedFrom returns the columns whose values differ from those in old. Storing
// only these spares indexes, and keeps any value that could not be read.
func (cs Columns) ChangedFrom(old Columns) Columns {
	changed := make(Columns, 0, 8)
	for i, c := range cs {
		now, err := c.Value()
		was, _ := old[i].Value()
		if now != was || err != nil {
			changed = append(changed, c)
		}
	}
	return changed
}

// Assignments returns "a = $N, b = $N+1, ...".
func (cs Columns) Assignments(n int) string {
	query := make([]byte, 0, 1024)
	for i, c := range cs {
		query = append(append(query, listed(i, "")...), c.name...)
		query = appendMark(append(query, " = "...), n+i)
	}
	return string(query)
}

// Clean makes text storable: PostgreSQL refuses NUL and invalid UTF-8.
func Clean(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// cleanArgs cleans the arguments that are bare text. A Field cleans its own.
func cleanArgs(args []any) []any {
	for i, arg := range args {
		v := reflect.ValueOf(arg)
		if v.Kind() == reflect.String {
			s := Clean(v.String())
			if s != v.String() {
				args = slices.Clone(args)
				args[i] = s
			}
		}
	}
	return args
}

// These fields are a bare pointer each, so that making one allocates nothing.
type (
	textField[T ~string]            struct{ p *T }
	optTextField[T ~string]         struct{ textField[T] }
	numberField[T ~int | ~int64]    struct{ p *T }
	optNumberField[T ~int | ~int64] struct{ numberField[T] }
)

// Text is a NOT NULL column.
func Text[T ~string](p *T) Field { return textField[T]{p} }

// OptText stores "" as NULL.
func OptText[T ~string](p *T) Field { return optTextField[T]{textField[T]{p}} }

func (f textField[T]) Scan(src any) error {
	switch v := src.(type) {
	case string:
		*f.p = T(v)
	case []byte:
		*f.p = T(v)
	}
	return nil
}

func (f textField[T]) Value() (driver.Value, error) { return Clean(string(*f.p)), nil }

func (f optTextField[T]) Value() (driver.Value, error) {
	if *f.p == "" {
		return nil, nil
	}
	return f.textField.Value()
}

// Number is a NOT NULL column.
func Number[T ~int | ~int64](p *T) Field { return numberField[T]{p} }

// OptNumber stores 0 as NULL.
func OptNumber[T ~int | ~int64](p *T) Field { return optNumberField[T]{numberField[T]{p}} }

func (f numberField[T]) Scan(src any) error {
	if v, ok := src.(int64); ok {
		*f.p = T(v)
	}
	return nil
}

func (f numberField[T]) Value() (driver.Value, error) { return int64(*f.p), nil }

func (f optNumberField[T]) Value() (driver.Value, error) {
	if *f.p == 0 {
		return nil, nil
	}
	return f.numberField.Value()
}

// pointerField is a column, or a part of a struct, that is NULL when the
// pointer is nil.
type pointerField[T any] struct {
	p     **T
	inner func(*T) Field
}

// Pointer is NULL when the pointer is nil, and otherwise the field that inner makes.
func Pointer[T any](p **T, inner func(*T) Field) Field { return pointerField[T]{p, inner} }

func (f pointerField[T]) Scan(src any) error {
	if src == nil {
		return nil
	}
	if *f.p == nil {
		*f.p = new(T)
	}
	return f.inner(*f.p).Scan(src)
}

func (f pointerField[T]) Value() (driver.Value, error) {
	if *f.p == nil {
		return nil, nil
	}
	return f.inner(*f.p).Value()
}

// rawJSON is a column of JSON that errand does not look into.
type rawJSON struct{ p *json.RawMessage }

func (f rawJSON) Scan(src any) error {
	if s, ok := src.(string); ok {
		data := []byte(s)
		if json.Valid(data) {
			*f.p = data
		}
	}
	return nil
}

func (f rawJSON) Value() (driver.Value, error) {
	if len(*f.p) == 0 {
		return nil, nil
	}
	return Clean(string(*f.p)), nil
}

// jsonField is a column that holds a struct as JSON. Broken JSON reads as nil.
type jsonField[T any] struct{ p **T }

// JSON stores a struct as JSON, and nil as NULL. Broken JSON reads as nil.
func JSON[T any](p **T) Field { return jsonField[T]{p} }

func (f jsonField[T]) Scan(src any) error {
	if s, ok := src.(string); ok && json.Unmarshal([]byte(s), f.p) != nil {
		*f.p = nil
	}
	return nil
}

func (f jsonField[T]) Value() (driver.Value, error) {
	if *f.p == nil {
		return nil, nil
	}
	data, err := json.Marshal(*f.p)
	return Clean(string(data)), err
}

// jsonValue is a column that holds a value as JSON, or NULL if it is empty.
type jsonValue[T any] struct {
	p     *T
	empty func(T) bool
}

// JSONList stores a list as JSON, and an empty one as NULL.
func JSONList[T any](p *[]T) Field {
	return jsonValue[[]T]{p, func(l []T) bool { return len(l) == 0 }}
}

// JSONValue stores a value as JSON, and the zero value as NULL.
func JSONValue[T comparable](p *T) Field {
	return jsonValue[T]{p, func(v T) bool { return v == *new(T) }}
}

func (f jsonValue[T]) Scan(src any) error {
	if s, ok := src.(string); ok && json.Unmarshal([]byte(s), f.p) != nil {
		*f.p = *new(T)
	}
	return nil
}

func (f jsonValue[T]) Value() (driver.Value, error) {
	if f.empty(*f.p) {
		return nil, nil
	}
	return JSON(&f.p).Value()
}

// flag is a column of 0 or 1.
type flag struct{ p *bool }

func (f flag) Scan(src any) error {
	*f.p = src == int64(1)
	return nil
}

func (f flag) Value() (driver.Value, error) {
	if *f.p {
		return int64(1), nil
	}
	return int64(0), nil
}

// RawJSON stores JSON as it is. Broken JSON reads as empty.
func RawJSON(p *json.RawMessage) Field { return rawJSON{p} }

// JSONAlways stores a value as JSON, even the zero value.
func JSONAlways[T any](p *T) Field { return jsonValue[T]{p, func(T) bool { return false }} }

// Bool stores a truth value as 0 or 1.
func Bool(p *bool) Field { return flag{p} }
