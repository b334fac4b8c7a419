package markup

import "github.com/yuin/goldmark/ast"

// Struck is the level of emphasis that stands for strikethrough in a Tree.
const Struck = struck

// Tree parses a model's Markdown in linear time, for a caller that renders it itself.
// HTML stays text.
func Tree(source []byte) ast.Node { return parse(source) }

// IsTable reports whether a paragraph of a Tree is a table, with its rule as the second line.
func IsTable(paragraph ast.Node, source []byte) bool { return isTable(paragraph, source) }
