package markup

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// goldmark takes quadratic time over some inputs. Past these limits markup is
// left as text, which keeps the time linear.
const (
	maxDepth = 16  // of blocks; a list and its item are two
	maxMarks = 500 // of each kind of inline markup in one paragraph
)

// Parse parses a model's Markdown in linear time, with goldmark's tables and strikethrough. It leaves out
// raw HTML and link definitions, so that both stay as text.
func Parse(source []byte) ast.Node {
	p := parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 1),
			util.Prioritized(parser.NewThematicBreakParser(), 2),
			util.Prioritized(depthLimited{parser.NewListParser()}, 3),
			util.Prioritized(parser.NewListItemParser(), 4),
			util.Prioritized(parser.NewCodeBlockParser(), 5),
			util.Prioritized(parser.NewATXHeadingParser(), 6),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 7),
			util.Prioritized(depthLimited{parser.NewBlockquoteParser()}, 8),
			util.Prioritized(parser.NewParagraphParser(), 9),
		),
		parser.WithInlineParsers(
			util.Prioritized(&markLimited{InlineParser: parser.NewCodeSpanParser()}, 1),
			util.Prioritized(&markLimited{InlineParser: parser.NewLinkParser()}, 2),
			util.Prioritized(&markLimited{InlineParser: parser.NewAutoLinkParser()}, 3),
			util.Prioritized(&markLimited{InlineParser: emphasis{}}, 4),
		),
		parser.WithParagraphTransformers(util.Prioritized(tableParser{}, 1)),
	)
	if bytes.Count(source, []byte(`\|`)) <= maxMarks {
		// It takes the backslash off a bar in a cell's code, in quadratic time.
		p.AddOptions(parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 1)))
	}
	return p.Parse(text.NewReader(source))
}

// depthLimited opens no block deeper than maxDepth.
type depthLimited struct{ parser.BlockParser }

func (s depthLimited) Open(parent ast.Node, r text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, r, pc)
}

// markLimited parses at most maxMarks marks in each block.
type markLimited struct {
	parser.InlineParser
	used int
}

func (p *markLimited) Parse(parent ast.Node, r text.Reader, pc parser.Context) ast.Node {
	p.used++
	if p.used > maxMarks {
		return nil
	}
	return p.InlineParser.Parse(parent, r, pc)
}

func (p *markLimited) CloseBlock(parent ast.Node, r text.Reader, pc parser.Context) {
	p.used = 0
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, r, pc)
	}
}
