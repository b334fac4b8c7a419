package secret

import "strings"

// Half a secret matches no secret. So whoever shortens a text that has yet to be masked either ends it
// with CutMark, or cuts between words.

// CutMark ends a text that has lost its tail. Redact and a Scanner mask the start of a secret before it.
const CutMark = "… [cut]"

const (
	// wordBreaks stand around a secret, in text and in JSON.
	wordBreaks = " \t\r\n\""
	// maxWord is the most that is given up to cut between words.
	maxWord = 2 << 10
)

// TrimFirstWord drops what is left of a word at the start of a text that has lost its head.
func TrimFirstWord(text string) string {
	return text[strings.IndexAny(text[:min(len(text), maxWord)], wordBreaks)+1:]
}

// TrimLastWord drops what is left of a word at the end of a text that has lost its tail.
func TrimLastWord(text string) string {
	end := strings.LastIndexAny(text, wordBreaks)
	if end < 0 || len(text)-end > maxWord {
		return text
	}
	return text[:end+1]
}

// findCut returns the starts of patterns that CutMark follows.
func (m *matcher) findCut(text string) (spans []Span) {
	for from := 0; ; {
		kept, _, wasCut := strings.Cut(text[from:], CutMark)
		if !wasCut {
			return spans
		}
		end, begun := from+len(kept), m.begun(kept)
		if begun >= minLength {
			spans = append(spans, Span{Start: end - begun, End: end})
		}
		from = end + len(CutMark)
	}
}

// openCut returns how many bytes at the end of text are the start of a pattern and then a part of CutMark.
func (m *matcher) openCut(text string) int {
	for n := 1; n < len(CutMark); n++ {
		kept, mayBeCut := strings.CutSuffix(text, CutMark[:n])
		if mayBeCut && m.begun(kept) >= minLength {
			return m.begun(kept) + n
		}
	}
	return 0
}
