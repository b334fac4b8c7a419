package secret

import (
	"slices"
	"sync"
)

// Scanner finds what Redact masks, in a log that is read a piece at a time.
type Scanner struct {
	forward *matcher
	// backward has each secret reversed, to find the end of one whose start is missing.
	backward func() *matcher
}

// Scanner indexes the set's secrets.
func (s Set) Scanner() *Scanner {
	forward := newMatcher(s.forms())
	return &Scanner{forward: forward, backward: sync.OnceValue(func() *matcher {
		var patterns []string
		for _, pattern := range forward.patterns {
			patterns = append(patterns, reverse(pattern))
		}
		return newMatcher(patterns)
	})}
}

func reverse(text string) string {
	data := []byte(text)
	slices.Reverse(data)
	return string(data)
}

// Margin returns how many bytes on each side of a piece must be scanned with it, for
// a secret that lies across its edge.
func (s *Scanner) Margin() int {
	return max(s.forward.longest()+len(CutMark), maxCredentials+len("?"+passwordParam))
}

// Window is a stretch of a log.
type Window struct {
	Text string
	// AfterGap says that the bytes before Text are lost.
	AfterGap bool
	// Final says that nothing will follow Text: the log is finished, or the next bytes are lost.
	Final bool
}

// Scan finds the secrets in a window, and the parts of those that a gap has cut. Unless
// the window is final, the excerpt stops short of what may be the start of a secret.
func (s *Scanner) Scan(w Window) Excerpt {
	text := w.Text
	spans := slices.Concat(s.forward.find(text), s.forward.findCut(text), urlPasswords(text))
	if w.AfterGap {
		rest := s.backward().begun(reverse(text[:min(len(text), s.forward.longest())]))
		if rest >= minLength {
			spans = append(spans, Span{End: rest})
		}
	}
	begun := s.forward.begun(text)
	if w.Final {
		if begun >= minLength {
			spans = append(spans, Span{Start: len(text) - begun, End: len(text)})
		}
		return Excerpt{Text: text, Spans: Merge(spans)}
	}
	excerpt := Excerpt{Text: text, Spans: Merge(spans)}
	return excerpt.Slice(0, excerpt.EdgeAt(len(text)-max(begun, s.forward.openCut(text), openURL(text))))
}
