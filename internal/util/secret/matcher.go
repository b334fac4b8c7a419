package secret

import (
	"bytes"
	"slices"
)

// matcher finds any number of patterns in one pass over a text. It is an Aho-Corasick
// automaton: a tree with a node for each prefix of a pattern. The libraries for that do
// not say how much of a pattern a text ends with, which the reader of a growing log needs.
type matcher struct {
	patterns []string
	// nodes has the root first, and then each level of the tree, so that siblings are neighbours.
	nodes []node
	// labels has, for each node, the last byte of its prefix.
	labels []byte
	// isFirst says which bytes a pattern starts with. It lets most of a text pass quickly.
	isFirst [256]bool
	// ends has, for each pattern, its node.
	ends []int32
}

type node struct {
	// The node's children are those from firstChild up to endChild.
	firstChild, endChild int32
	// fallback is the node of the longest proper suffix of this node's prefix.
	fallback int32
	// depth is the length of the prefix, and matched that of the longest pattern which it ends with.
	depth, matched int32
}

const root = 0

// newMatcher takes over patterns, none of which may be empty.
func newMatcher(patterns []string) *matcher {
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)
	m := &matcher{patterns: patterns, nodes: []node{{}}, labels: []byte{0}, ends: make([]int32, len(patterns))}

	// ends serves to hold the node that each pattern has reached, as the tree grows a level at a time.
	unfinished := make([]int, len(patterns))
	for i := range unfinished {
		unfinished[i] = i
	}
	for depth := 0; len(unfinished) > 0; depth++ {
		longer := unfinished[:0]
		for _, i := range unfinished {
			m.ends[i] = m.addChild(m.ends[i], patterns[i][depth])
			if len(patterns[i]) > depth+1 {
				longer = append(longer, i)
			} else {
				m.nodes[m.ends[i]].matched = int32(depth + 1)
			}
		}
		unfinished = longer
	}
	return m
}

// addChild returns the child of parent with this label, and makes it if need be.
// The patterns are sorted, so a child that exists is the newest node.
func (m *matcher) addChild(parent int32, label byte) int32 {
	child := int32(len(m.nodes))
	if m.nodes[parent].endChild == child && m.labels[child-1] == label {
		return child - 1
	}
	added := node{depth: m.nodes[parent].depth + 1}
	if parent == root {
		m.isFirst[label] = true
	} else {
		added.fallback = m.next(m.nodes[parent].fallback, label)
		added.matched = m.nodes[added.fallback].matched
	}
	if m.nodes[parent].firstChild == 0 {
		m.nodes[parent].firstChild = child
	}
	m.nodes[parent].endChild = child + 1
	m.nodes = append(m.nodes, added)
	m.labels = append(m.labels, label)
	return child
}

// next returns the node that follows another when the text goes on with b.
func (m *matcher) next(at int32, b byte) int32 {
	for at != root || m.isFirst[b] {
		n := &m.nodes[at]
		i := bytes.IndexByte(m.labels[n.firstChild:n.endChild], b)
		if i >= 0 {
			return n.firstChild + int32(i)
		}
		at = n.fallback
	}
	return root
}

// find returns where the patterns are in text. Those that overlap make one span.
func (m *matcher) find(text string) []Span {
	if len(m.patterns) == 0 {
		return nil
	}
	var spans []Span
	var at int32
	for i := range len(text) {
		at = m.next(at, text[i])
		length := int(m.nodes[at].matched)
		if length == 0 {
			continue
		}
		span := Span{Start: i + 1 - length, End: i + 1}
		for len(spans) > 0 && spans[len(spans)-1].End > span.Start {
			span.Start = min(span.Start, spans[len(spans)-1].Start)
			spans = spans[:len(spans)-1]
		}
		spans = append(spans, span)
	}
	return spans
}

// present returns the patterns that text holds, also those that lie within another.
func (m *matcher) present(text string) map[string]bool {
	visited := make([]bool, len(m.nodes))
	var at int32
	for i := range len(text) {
		at = m.next(at, text[i])
		for n := at; !visited[n]; n = m.nodes[n].fallback {
			visited[n] = true
		}
	}
	found := map[string]bool{}
	for i, pattern := range m.patterns {
		if visited[m.ends[i]] {
			found[pattern] = true
		}
	}
	return found
}

// longest returns the length of the longest pattern.
func (m *matcher) longest() int { return int(m.nodes[len(m.nodes)-1].depth) }

// begun returns how many bytes at the end of text are the start of a pattern that is not yet whole.
func (m *matcher) begun(text string) int {
	var at int32
	for i := max(len(text)-m.longest(), 0); i < len(text); i++ {
		at = m.next(at, text[i])
	}
	for at != root && m.nodes[at].endChild == 0 {
		at = m.nodes[at].fallback
	}
	return int(m.nodes[at].depth)
}
