package flowfile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// locations has the line of each key in a file, which the decoder does not keep. A table's own line is under "".
type locations struct {
	steps  []map[string]int
	params map[string]int

	text string
	// line is that of the byte at the offset counted.
	line, counted int
}

// locate reads a file that has been decoded, and has n steps.
func locate(text string, n int) *locations {
	l := &locations{params: map[string]int{}, text: text, line: 1}
	var parser unstable.Parser
	parser.Reset([]byte(text))
	var table []string
	for parser.NextExpression() {
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			l.readPair(table, expression)
			continue
		}
		table = l.readKey(nil, expression)
		if isStep(table) {
			l.steps = append(l.steps, map[string]int{})
		}
		l.note(table)
	}
	l.steps = append(l.steps, make([]map[string]int, max(0, n-len(l.steps)))...)
	return l
}

func isStep(path []string) bool { return len(path) == 1 && strings.EqualFold(path[0], "step") }

// readKey moves on to the key of a header or a pair, and returns its whole path.
func (l *locations) readKey(table []string, node *unstable.Node) []string {
	path := slices.Clip(table)
	for parts := node.Key(); parts.Next(); {
		at := int(parts.Node().Raw.Offset)
		l.line, l.counted = l.line+strings.Count(l.text[l.counted:at], "\n"), at
		path = append(path, string(parts.Node().Data))
	}
	return path
}

func (l *locations) readPair(table []string, pair *unstable.Node) {
	path := l.readKey(table, pair)
	l.note(path)
	l.readValue(path, pair.Value())
}

func (l *locations) readValue(path []string, value *unstable.Node) {
	if value.Kind == unstable.InlineTable && isStep(path) { // step = [{...}, {...}]
		l.steps = append(l.steps, map[string]int{})
	}
	for children := value.Children(); children.Next(); {
		child := children.Node()
		if child.Kind == unstable.KeyValue {
			l.readPair(path, child)
		} else {
			l.readValue(path, child)
		}
	}
}

// note keeps the current line for a parameter or for a key of the latest step, unless that has one.
func (l *locations) note(path []string) {
	var lines map[string]int
	var key string
	if len(path) > 1 {
		key = path[1]
	}
	switch {
	case strings.EqualFold(path[0], "params"):
		lines = l.params
	case isStep(path[:1]) && len(l.steps) > 0:
		lines, key = l.steps[len(l.steps)-1], strings.ToLower(key)
	default:
		return
	}
	lines[""] = cmp.Or(lines[""], l.line)
	lines[key] = cmp.Or(lines[key], l.line)
}
