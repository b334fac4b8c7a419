package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/util/secret"
)

const (
	// maxStringBytes bounds each JSON string, as it is written on the wire.
	maxStringBytes = 256 << 10
	// maxLineBytes stays below the 10 MiB at which the SDK hangs up.
	maxLineBytes = 9 << 20
)

// containerBudgets bounds the arrays and objects at each depth: the message,
// its params, a tool call or update, and a payload such as a diff or a raw
// input. Anything deeper counts towards its payload. Budgets grow outwards, so
// the ids and options that follow a huge payload still have room.
var containerBudgets = [...]int{8 << 20, 7 << 20, 6 << 20, 1 << 20}

// lineReader reads lines of JSON of any length in bounded memory.
type lineReader struct {
	r *bufio.Reader
}

func newLineReader(r io.Reader) *lineReader {
	return &lineReader{r: bufio.NewReaderSize(r, 64<<10)}
}

// next returns the next line, which is valid until the following call, and whether
// a part of it was left out. The last line may come with an error. A long stretch of
// text with no JSON in it comes as several lines.
func (l *lineReader) next() (line []byte, shortened bool, err error) {
	piece, err := l.r.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return piece, false, err
	}
	start := objectStart(piece)
	if start < 0 {
		if bytes.HasSuffix(piece, []byte("{")) && l.r.UnreadByte() == nil {
			piece = piece[:len(piece)-1] // It may open a message.
		}
		return piece, false, nil
	}
	// What comes before the JSON stays out of the shortener, which a quote would mislead.
	s := shortener{out: bytes.Clone(piece[:start])}
	piece = piece[start:]
	for errors.Is(err, bufio.ErrBufferFull) {
		s.write(piece)
		piece, err = l.r.ReadSlice('\n')
	}
	s.write(piece)
	return s.out, s.shortened, err
}

// shortener copies one JSON value piece by piece, leaving out the tail of long
// strings and the last members of large containers. Dropping a long line
// instead could lose a request or a response, and the turn would never end.
type shortener struct {
	out []byte
	// shortened says that something was left out.
	shortened bool

	depth  int                        // number of open containers
	starts [len(containerBudgets)]int // where in out the outer ones began
	// skipDepth is the depth of the container whose remaining members are
	// being left out, or zero.
	skipDepth int

	inString    bool
	stringStart int  // where in out its opening quote is
	stringCut   bool // its tail is being left out
	escaped     bool // the last byte was a backslash that escapes the next
}

func (s *shortener) write(p []byte) {
	for len(p) > 0 {
		if s.inString {
			p = s.writeString(p)
			continue
		}
		s.writeSyntax(p[0])
		p = p[1:]
	}
}

func (s *shortener) writeSyntax(c byte) {
	switch c {
	case ' ', '\t', '\r', '\n':
		return
	case '"':
		s.inString, s.stringStart, s.stringCut = true, len(s.out), false
	case '{', '[':
		if s.depth < len(s.starts) {
			s.starts[s.depth] = len(s.out)
		}
		s.depth++
	case '}', ']':
		if s.depth == s.skipDepth {
			s.skipDepth = 0
		}
		s.depth = max(s.depth-1, 0)
	case ',':
		if s.skipDepth == 0 && s.overBudget() {
			s.skipDepth, s.shortened = s.depth, true
		}
	}
	s.emit(c)
}

func (s *shortener) overBudget() bool {
	level := min(s.depth, len(s.starts)) - 1
	return level >= 0 && len(s.out)-s.starts[level] > containerBudgets[level]
}

// writeString consumes p up to and including its next quote, and returns the
// rest.
func (s *shortener) writeString(p []byte) []byte {
	text, rest, quoted := bytes.Cut(p, []byte{'"'})

	backslashes := len(text) - len(bytes.TrimRight(text, `\`))
	if backslashes == len(text) && s.escaped {
		backslashes++
	}
	s.escaped = backslashes%2 == 1

	switch {
	case !quoted:
		s.emitText(text)
	case s.escaped:
		s.emitText(p[:len(text)+1])
		s.escaped = false
	default:
		s.emitText(text)
		s.emit('"')
		s.inString = false
	}
	return rest
}

func (s *shortener) emitText(text []byte) {
	if s.stringCut || !s.emitting() {
		return
	}
	room := maxStringBytes - (len(s.out) - s.stringStart - 1)
	if len(text) <= room {
		s.emit(text...)
		return
	}
	s.emit(text[:room]...)
	// The cut may have fallen inside an escape or a character.
	for range len(`\u0000`) {
		if endsCleanly(s.out[s.stringStart:]) {
			break
		}
		s.out = s.out[:len(s.out)-1]
	}
	s.emit([]byte(secret.CutMark)...)
	s.stringCut, s.shortened = true, true
}

// endsCleanly reports whether an open JSON string could be closed here.
func endsCleanly(open []byte) bool {
	r, size := utf8.DecodeLastRune(open)
	if r == utf8.RuneError && size == 1 {
		return false
	}
	return json.Valid(append(bytes.Clone(open), '"'))
}

// emitting is false in skipped members, and at the end of a line that no
// budget could bound. Such a line is no protocol message and will not parse.
func (s *shortener) emitting() bool { return s.skipDepth == 0 && len(s.out) < maxLineBytes }

func (s *shortener) emit(p ...byte) {
	if s.emitting() {
		s.out = append(s.out, p...)
	}
}
