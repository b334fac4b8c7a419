package markup

import (
	"github.com/yuin/goldmark/ast"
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

// parse leaves out raw HTML and link definitions, so that both stay as text.
func parse(source []byte) ast.Node {
	return parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 1),
			util.Prioritized(parser.NewThematicBreakParser(), 2),
			util.Prioritized(shallow{parser.NewListParser()}, 3),
			util.Prioritized(parser.NewListItemParser(), 4),
			util.Prioritized(parser.NewCodeBlockParser(), 5),
			util.Prioritized(parser.NewATXHeadingParser(), 6),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 7),
			util.Prioritized(shallow{parser.NewBlockquoteParser()}, 8),
			util.Prioritized(parser.NewParagraphParser(), 9),
		),
		parser.WithInlineParsers(
			util.Prioritized(&rationed{InlineParser: parser.NewCodeSpanParser()}, 1),
			util.Prioritized(&rationed{InlineParser: parser.NewLinkParser()}, 2),
			util.Prioritized(&rationed{InlineParser: parser.NewAutoLinkParser()}, 3),
			util.Prioritized(&rationed{InlineParser: parser.NewEmphasisParser()}, 4),
			util.Prioritized(&rationed{InlineParser: tildes{}}, 5),
		),
	).Parse(text.NewReader(source))
}

type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, r text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for n := parent; n != nil; n = n.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, r, pc)
}

type rationed struct {
	parser.InlineParser
	used int
}

func (p *rationed) Parse(parent ast.Node, r text.Reader, pc parser.Context) ast.Node {
	p.used++
	if p.used > maxMarks {
		return nil
	}
	return p.InlineParser.Parse(parent, r, pc)
}

func (p *rationed) CloseBlock(parent ast.Node, r text.Reader, pc parser.Context) {
	p.used = 0
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, r, pc)
	}
}

// struck is the level of emphasis that stands for strikethrough.
const struck = 3

// tildes parses ~~this~~. goldmark's extension also takes single tildes, which
// are more often paths and estimates.
type tildes struct{}

func (tildes) Trigger() []byte                           { return []byte{'~'} }
func (tildes) IsDelimiter(b byte) bool                   { return b == '~' }
func (tildes) CanOpenCloser(a, b *parser.Delimiter) bool { return a.Char == b.Char }
func (tildes) OnMatch(int) ast.Node                      { return ast.NewEmphasis(struck) }

func (t tildes) Parse(_ ast.Node, r text.Reader, pc parser.Context) ast.Node {
	before := r.PrecendingCharacter()
	line, segment := r.PeekLine()
	d := parser.ScanDelimiter(line, before, 2, t)
	if d == nil || d.OriginalLength != 2 || before == '~' {
		return nil
	}
	d.Segment = segment.WithStop(segment.Start + 2)
	r.Advance(2)
	pc.PushDelimiter(d)
	return d
}
