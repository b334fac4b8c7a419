package cli

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand-run/errand/internal/util/plain"
)

// unboundedText is how wide the last column is when there is no screen to fit.
const unboundedText = 240

// column is any column of a table but the last.
type column[T any] struct {
	title string
	text  func(T) string
	style func(T) style
	// maxWidth cuts longer text. The default is 40.
	maxWidth int
	// minRoom is how much room the last column must have for this one to be shown.
	minRoom int
	// sparse leaves the column out if the first rows have nothing in it.
	sparse bool
	// saysNothing, if it holds for all of the first rows, leaves the column out on a terminal.
	saysNothing func(T) bool

	width int
}

// table prints rows that fit the screen. Its last column takes what room is left.
type table[T any] struct {
	screen    screen
	columns   []column[T]
	lastTitle string
	last      func(row T, width int) string

	measured bool
}

// print adds rows. The first call sets the widths and prints the heading, so a
// list of any length can be printed a page at a time.
func (t *table[T]) print(w io.Writer, rows []T) error {
	var b strings.Builder
	if !t.measured {
		t.measure(rows)
		t.line(&b, func(c column[T]) (string, style) { return c.title, bold },
			func(width int) string { return t.screen.paint(plain.Fit(t.lastTitle, width), bold) })
	}
	for _, row := range rows {
		t.line(&b, func(c column[T]) (string, style) {
			if c.style == nil {
				return c.cell(row), normal
			}
			return c.cell(row), c.style(row)
		}, func(width int) string { return t.last(row, width) })
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (c column[T]) cell(row T) string {
	return cmp.Or(plain.Fit(c.text(row), cmp.Or(c.maxWidth, 40)), "-")
}

const gap = 2

func (t *table[T]) measure(rows []T) {
	t.measured = true
	t.columns = slices.DeleteFunc(t.columns, func(c column[T]) bool {
		if t.screen.isTerminal && c.saysNothing != nil {
			return !slices.ContainsFunc(rows, func(row T) bool { return !c.saysNothing(row) })
		}
		return c.sparse && !slices.ContainsFunc(rows, func(row T) bool { return c.text(row) != "" })
	})
	room := t.screen.width
	for i := range t.columns {
		c := &t.columns[i]
		c.width = len(c.title)
		for _, row := range rows {
			c.width = max(c.width, ansi.StringWidth(c.cell(row)))
		}
		room -= c.width + gap
	}
	for t.screen.width > 0 {
		first := slices.MaxFunc(t.columns, func(a, b column[T]) int { return a.minRoom - b.minRoom })
		if first.minRoom == 0 || room >= first.minRoom {
			return
		}
		room += first.width + gap
		t.columns = slices.DeleteFunc(t.columns, func(c column[T]) bool { return c.title == first.title })
	}
}

func (t *table[T]) line(b *strings.Builder, cell func(column[T]) (string, style), last func(width int) string) {
	var line strings.Builder
	used := 0
	for _, c := range t.columns {
		text, st := cell(c)
		width := ansi.StringWidth(text)
		padding := max(c.width-width, 0) + gap
		line.WriteString(t.screen.paint(text, st) + strings.Repeat(" ", padding))
		used += width + padding
	}
	room := t.screen.width - used
	switch {
	case t.screen.width == 0:
		b.WriteString(strings.TrimRight(line.String()+last(unboundedText), " "))
	case room > 0:
		b.WriteString(strings.TrimRight(line.String()+last(room), " "))
	default:
		b.WriteString(ansi.Truncate(line.String(), t.screen.width, ""))
	}
	b.WriteByte('\n')
}
