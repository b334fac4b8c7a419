package acp

import (
	"bytes"
	"encoding/json"
	"regexp"
	"sync"
)

// maxFalseStarts bounds how often one line is searched for a message, which keeps the
// search linear.
const maxFalseStarts = 16

var objectOpening = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{\s*"`)
})

// objectStart returns where in text a JSON object may begin, or -1. One inside an escape
// sequence, such as a terminal's title, does not count.
func objectStart(text []byte) int {
	if bytes.IndexByte(text, '\x1b') >= 0 {
		text = terminalEscape().ReplaceAllFunc(text, func(escape []byte) []byte { return make([]byte, len(escape)) })
	}
	found := objectOpening().FindIndex(text)
	if found != nil {
		return found[0]
	}
	return -1
}

// splitter separates the protocol's messages from the noise that agents also write to
// standard output: escape sequences, banners and logs, on the same line or on their own.
type splitter struct {
	onMessage func(m *message, line []byte)
	onNoise   func(text string)

	// last is the latest message, and lastAfterText says that text stood before it on its line.
	last          []byte
	lastAfterText bool
}

func (s *splitter) split(line []byte, shortened bool) {
	// JSON has no bare escape character, so a sequence is noise wherever it stands.
	if bytes.IndexByte(line, '\x1b') >= 0 {
		s.noise(bytes.Join(terminalEscape().FindAll(line, -1), nil))
		line = terminalEscape().ReplaceAll(line, nil)
	}
	line = bytes.TrimSpace(line)
	m, ok := decode[message](line)
	if ok && m.isProtocol() {
		m.shortened = shortened
		s.message(&m, line, false)
		return
	}

	var noiseFrom, searchFrom int
	for falseStarts := 0; falseStarts < maxFalseStarts; {
		found := objectOpening().FindIndex(line[searchFrom:])
		if found == nil {
			break
		}
		start := searchFrom + found[0]
		var value json.RawMessage
		if json.NewDecoder(bytes.NewReader(line[start:])).Decode(&value) != nil {
			searchFrom = start + 1
			falseStarts++
			continue
		}
		searchFrom = start + len(value) // A message that other JSON quotes is none.
		m, _ := decode[message](value)
		if m.isProtocol() {
			m.shortened = shortened
			s.noise(line[noiseFrom:start])
			s.message(&m, value, start > noiseFrom)
			noiseFrom = searchFrom
		}
	}
	s.noise(line[noiseFrom:])
}

// message passes a message on, unless it is the copy that a debug log prints beside it.
func (s *splitter) message(m *message, line []byte, afterText bool) {
	if afterText != s.lastAfterText && bytes.Equal(line, s.last) {
		s.last = s.last[:0]
		return
	}
	s.last, s.lastAfterText = append(s.last[:0], line...), afterText
	s.onMessage(m, line)
}

func (s *splitter) noise(text []byte) {
	text = bytes.TrimSpace(text)
	if len(text) > 0 {
		s.onNoise(string(text))
	}
}
