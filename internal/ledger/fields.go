package ledger

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// field moves one value between a struct and a column, in both directions.
// Reading never fails: a value of the wrong type reads as absent, so that one
// damaged row cannot stop a query that has others to return.
type field interface {
	sql.Scanner
	driver.Valuer
}

type column struct {
	name string
	field
}

type columns []column

func (cs columns) names(prefix string) string {
	names := make([]string, len(cs))
	for i, c := range cs {
		names[i] = prefix + c.name
	}
	return strings.Join(names, ", ")
}

func (cs columns) fields() []any {
	fields := make([]any, len(cs))
	for i, c := range cs {
		fields[i] = c.field
	}
	return fields
}

func (cs columns) insertInto(table string) string {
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

// notNull drops the columns that hold NULL, which are most of a new task's. Each would have to be bound.
func (cs columns) notNull() columns {
	return slices.DeleteFunc(cs, func(c column) bool {
		value, err := c.Value()
		return value == nil && err == nil
	})
}

// changedFrom returns the columns whose values differ from those in old. Storing
// only these spares indexes, and keeps any value that could not be read.
func (cs columns) changedFrom(old columns) columns {
	changed := make(columns, 0, 8)
	for i, c := range cs {
		now, err := c.Value()
		was, _ := old[i].Value()
		if now != was || err != nil {
			changed = append(changed, c)
		}
	}
	return changed
}

// assignments returns "a = $N, b = $N+1, ...".
func (cs columns) assignments(n int) string {
	query := make([]byte, 0, 1024)
	for i, c := range cs {
		query = append(append(query, listed(i, "")...), c.name...)
		query = appendMark(append(query, " = "...), n+i)
	}
	return string(query)
}

// clean makes text storable: PostgreSQL refuses NUL and invalid UTF-8.
func clean(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// cleanArgs cleans the arguments that are bare text. A field cleans its own.
func cleanArgs(args []any) []any {
	for i, arg := range args {
		v := reflect.ValueOf(arg)
		if v.Kind() == reflect.String {
			s := clean(v.String())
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

// text is a NOT NULL column; optText stores "" as NULL.
func text[T ~string](p *T) field    { return textField[T]{p} }
func optText[T ~string](p *T) field { return optTextField[T]{textField[T]{p}} }

func (f textField[T]) Scan(src any) error {
	switch v := src.(type) {
	case string:
		*f.p = T(v)
	case []byte:
		*f.p = T(v)
	}
	return nil
}

func (f textField[T]) Value() (driver.Value, error) { return clean(string(*f.p)), nil }

func (f optTextField[T]) Value() (driver.Value, error) {
	if *f.p == "" {
		return nil, nil
	}
	return f.textField.Value()
}

// number is a NOT NULL column; optNumber stores 0 as NULL.
func number[T ~int | ~int64](p *T) field    { return numberField[T]{p} }
func optNumber[T ~int | ~int64](p *T) field { return optNumberField[T]{numberField[T]{p}} }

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
	inner func(*T) field
}

func pointer[T any](p **T, inner func(*T) field) field { return pointerField[T]{p, inner} }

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
	return clean(string(*f.p)), nil
}

// jsonField is a column that holds a struct as JSON. Broken JSON reads as nil.
type jsonField[T any] struct{ p **T }

func asJSON[T any](p **T) field { return jsonField[T]{p} }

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
	return clean(string(data)), err
}

// jsonValue is a column that holds a value as JSON, or NULL if it is empty.
type jsonValue[T any] struct {
	p     *T
	empty func(T) bool
}

func asList[T any](p *[]T) field { return jsonValue[[]T]{p, func(l []T) bool { return len(l) == 0 }} }

func asValue[T comparable](p *T) field {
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
	return asJSON(&f.p).Value()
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
