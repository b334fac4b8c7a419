package markup

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
)

// maxPad is the widest that a column is padded.
const maxPad = 24

// isTable reports whether a paragraph's second line is the rule under a table's head.
func isTable(n ast.Node, source []byte) bool {
	if n.Lines().Len() < 2 {
		return false
	}
	second := n.Lines().At(1)
	return isRule(second.Value(source))
}

func isRule(line []byte) bool {
	return bytes.ContainsRune(line, '|') && bytes.ContainsRune(line, '-') && len(bytes.Trim(line, "|-: \t\n")) == 0
}

// align lays a table out for a fixed-width font, as no service has tables.
func align(table string) string {
	var rows [][]string
	var widths []int
	for line := range strings.Lines(table) {
		if len(rows) == 1 && isRule([]byte(line)) {
			rows = append(rows, nil)
			continue
		}
		cells := strings.Split(strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(line), "|"), "|"), "|")
		for i := range cells {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			cells[i] = strings.TrimSpace(cells[i])
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cells[i]), maxPad))
		}
		rows = append(rows, cells)
	}
	var b strings.Builder
	for _, cells := range rows {
		if cells == nil {
			for _, width := range widths {
				cells = append(cells, strings.Repeat("-", width))
			}
		}
		last := len(cells) - 1
		for i, cell := range cells[:last] {
			b.WriteString(cell + strings.Repeat(" ", max(widths[i]-utf8.RuneCountInString(cell), 0)) + " | ")
		}
		b.WriteString(cells[last] + "\n")
	}
	return b.String()
}
