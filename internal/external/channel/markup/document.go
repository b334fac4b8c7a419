package markup

import (
	"sort"
	"unicode"
	"unicode/utf8"
)

// Style is a set of the ways to show text.
type Style uint8

// The styles, outermost first.
const (
	Quote Style = 1 << iota
	Bold
	Italic
	Strike
	Code
	Pre
)

// Format is how a stretch of text is shown.
type Format struct {
	Style Style
	// URL is a link's target, and Language that of a code block.
	URL, Language string
}

// document is a text, covered by spans in order.
type document struct {
	text  string
	spans []span
}

type span struct {
	Format
	start, end int
}

// Run is a span, or the piece of it that is in one part.
type Run struct {
	Format
	Text string
	// These are set where the run begins or ends inside a word.
	JoinsBefore, JoinsAfter bool
}

// Plain returns the text, with a link's target after it.
func (r Run) Plain() string {
	if r.URL == "" || r.URL == r.Text || r.URL == "mailto:"+r.Text {
		return r.Text
	}
	return r.Text + " (" + r.URL + ")"
}

func (d document) slice(start, end int) []Run {
	var runs []Run
	first := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].end > start })
	for _, s := range d.spans[first:] {
		from, to := max(s.start, start), min(s.end, end)
		if from >= to {
			break
		}
		runs = append(runs, Run{
			s.Format, d.text[from:to], EndsInWord(d.text[start:from]), StartsInWord(d.text[to:end]),
		})
	}
	return runs
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// StartsInWord reports whether s starts with a letter or a digit.
func StartsInWord(s string) bool {
	r, _ := utf8.DecodeRuneInString(s)
	return isWordRune(r)
}

// EndsInWord reports whether s ends with one.
func EndsInWord(s string) bool {
	r, _ := utf8.DecodeLastRuneInString(s)
	return isWordRune(r)
}
