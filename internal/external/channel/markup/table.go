package markup

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// maxPad is the widest that a column is padded.
const maxPad = 24

// tableParser is goldmark's, kept from losing text and from making more cells than the text has bytes.
type tableParser struct{}

func (tableParser) Transform(paragraph *ast.Paragraph, reader text.Reader, pc parser.Context) {
	source, parent := reader.Source(), paragraph.Parent()
	lines := slices.Clone(paragraph.Lines().Sliced(0, paragraph.Lines().Len()))
	var size, mostBars int
	for _, line := range lines {
		size += line.Len()
		mostBars = max(mostBars, bytes.Count(line.Value(source), []byte("|")))
	}
	// goldmark fills each row up to the width of the head.
	if mostBars == 0 || mostBars*len(lines) > size {
		return
	}
	next := paragraph.NextSibling() // A block that has ended the paragraph is in the tree already.
	extension.NewTableParagraphTransformer().Transform(paragraph, reader, pc)
	made := parent.LastChild()
	if next != nil {
		made = next.PreviousSibling()
	}
	table, isTable := made.(*extast.Table)
	if !isTable {
		return
	}
	if paragraph.Parent() == nil { // The table has replaced all of it.
		table.SetBlankPreviousLines(paragraph.HasBlankPreviousLines())
	}
	row := table.LastChild()
	for i := len(lines) - 1; row != table.FirstChild(); i-- {
		extendToEnd(row.LastChild(), lines[i], source)
		row = row.PreviousSibling()
	}
}

// extendToEnd gives a row's last cell the rest of its line. goldmark drops the cells that the head has no
// column for, which a model makes whenever it forgets to escape a bar.
func extendToEnd(cell ast.Node, line text.Segment, source []byte) {
	if cell.Lines().Len() == 0 {
		return // The row is short.
	}
	content := cell.Lines().At(0)
	rest := bytes.TrimRight(source[content.Stop:line.Stop], "| \t\n")
	cell.Lines().Set(0, content.WithStop(content.Stop+len(rest)))
}

// table lays a table out for a fixed-width font, as no chat service has tables.
func (f *flattener) table(table *extast.Table) {
	var rows [][]string
	widths := make([]int, len(table.Alignments))
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			content, column := f.plainOf(cell), len(cells)
			widths[column] = max(widths[column], min(utf8.RuneCountInString(content), maxPad))
			cells = append(cells, content)
		}
		rows = append(rows, cells)
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	var b strings.Builder
	for _, cells := range slices.Insert(rows, 1, rule) {
		last := len(cells) - 1
		for i, cell := range cells[:last] {
			b.WriteString(cell + strings.Repeat(" ", max(widths[i]-utf8.RuneCountInString(cell), 0)) + " | ")
		}
		b.WriteString(cells[last] + "\n")
	}
	f.pre(b.String(), "")
}
