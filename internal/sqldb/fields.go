package sqldb

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Field moves one value between a struct and a column, in both directions.
// Reading never fails: a value of the wrong type reads as absent, so that one
// damaged row cannot stop a query that has others to return.
type Field interface {
	sql.Scanner
	driver.Valuer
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

type rawJSON struct{ p *json.RawMessage }

// RawJSON stores JSON as it is. Broken JSON reads as empty.
func RawJSON(p *json.RawMessage) Field { return rawJSON{p} }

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

type jsonValue[T any] struct {
	p     *T
	empty func(T) bool
}

// JSON stores a struct as JSON, and nil as NULL. Broken JSON reads as nil.
func JSON[T any](p **T) Field { return JSONValue(p) }

// JSONList stores a list as JSON, and an empty one as NULL.
func JSONList[T any](p *[]T) Field {
	return jsonValue[[]T]{p, func(l []T) bool { return len(l) == 0 }}
}

// JSONMap stores a map as JSON, and an empty one as NULL.
func JSONMap[T any](p *map[string]T) Field {
	return jsonValue[map[string]T]{p, func(m map[string]T) bool { return len(m) == 0 }}
}

// JSONValue stores a value as JSON, and the zero value as NULL.
func JSONValue[T comparable](p *T) Field {
	return jsonValue[T]{p, func(v T) bool { return v == *new(T) }}
}

// JSONAlways stores a value as JSON, even the zero value.
func JSONAlways[T any](p *T) Field { return jsonValue[T]{p, func(T) bool { return false }} }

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
	data, err := json.Marshal(f.p)
	return Clean(string(data)), err
}

type boolField struct{ p *bool }

// Bool stores a truth value as 0 or 1.
func Bool(p *bool) Field { return boolField{p} }

func (f boolField) Scan(src any) error {
	*f.p = src == int64(1)
	return nil
}

func (f boolField) Value() (driver.Value, error) {
	if *f.p {
		return int64(1), nil
	}
	return int64(0), nil
}
