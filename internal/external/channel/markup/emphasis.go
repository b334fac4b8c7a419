package markup

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// emphasis parses the marks *, _ and ~~ as models mean them, which differs from CommonMark in two ways.
// Beside Chinese, Japanese, Korean or Thai, a mark needs no space on its outer side. And a mark that is
// part of a name, a path, a pattern or a sum is text.
type emphasis struct{}

func (emphasis) Trigger() []byte { return []byte("*_~") }

func (emphasis) IsDelimiter(b byte) bool { return b == '*' || b == '_' || b == '~' }

func (emphasis) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	return opener.Char == closer.Char
}

// strikethrough is emphasis for tildes.
type strikethrough struct{ emphasis }

func (strikethrough) OnMatch(int) ast.Node { return extast.NewStrikethrough() }

func (emphasis) OnMatch(marks int) ast.Node { return ast.NewEmphasis(marks) }

var (
	// specialName matches such names as Python's __init__.
	specialName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^__[A-Za-z]\w{0,60}__`) })
	// restOfPath matches what follows a name in a path or a call.
	restOfPath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\.\w|[/\\(])`) })
)

func (e emphasis) Parse(_ ast.Node, r text.Reader, pc parser.Context) ast.Node {
	before := r.PrecendingCharacter()
	line, segment := r.PeekLine()
	var kind parser.DelimiterProcessor = e
	if line[0] == '~' {
		kind = strikethrough{}
	}
	d := parser.ScanDelimiter(line, before, 1, kind)
	rest := line[d.OriginalLength:]
	literal := len(specialName().Find(line))
	if literal == 0 && isLiteral(d, before, rest) {
		literal = d.OriginalLength
	}
	if literal > 0 {
		r.Advance(literal)
		return ast.NewTextSegment(segment.WithStop(segment.Start + literal))
	}
	after := ' '
	if len(rest) > 0 {
		after, _ = utf8.DecodeRune(rest)
	}
	switch {
	case d.Char == '_':
	case isUnspaced(before) || isUnspaced(after):
		d.CanOpen, d.CanClose = !unicode.IsSpace(after), !unicode.IsSpace(before)
	case before == ':' && d.OriginalLength == 2: // as in **Disk:**full
		d.CanClose = true
	}
	d.Segment = segment.WithStop(segment.Start + d.OriginalLength)
	r.Advance(d.OriginalLength)
	pc.PushDelimiter(d)
	return d
}

// isLiteral reports whether a run of marks is text, given what stands before and after it.
func isLiteral(d *parser.Delimiter, before rune, rest []byte) bool {
	inPath := restOfPath().Match(rest)
	switch d.Char {
	case '~': // One alone is more often a path or an estimate.
		return d.OriginalLength != 2
	case '_':
		return strings.ContainsRune(`/\.`, before) && d.CanOpen && !d.CanClose || inPath && !d.CanOpen
	}
	inSum := unicode.IsDigit(before) && len(rest) > 0 && '0' <= rest[0] && rest[0] <= '9'
	isPattern := inPath && (before == '/' || rest[0] == '.' && d.OriginalLength == 1 && !isWordRune(before))
	return inSum || isPattern
}

// isUnspaced reports whether r is of a script that puts no space between a word and what follows it.
func isUnspaced(r rune) bool {
	const punctuation, fullWidth = 0x3000, 0xFF00 // Each starts a block.
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai) ||
		punctuation < r && r < punctuation+0x100 || fullWidth < r && r < fullWidth+0xF0
}
