package sqldb

import (
	"slices"
	"strconv"
	"strings"
)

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
	var placeholders strings.Builder
	for i := range cs {
		placeholders.WriteString(", $")
		placeholders.WriteString(strconv.Itoa(i + 1))
	}
	return "INSERT INTO " + table + " (" + cs.Names("") + ") VALUES (" + placeholders.String()[len(", "):] + ")"
}

// NotNull drops, in place, the columns that hold NULL. An INSERT then has fewer arguments to bind.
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
	assignments := make([]string, len(cs))
	for i, c := range cs {
		assignments[i] = c.name + " = $" + strconv.Itoa(n+i)
	}
	return strings.Join(assignments, ", ")
}
