package markup

import (
	"sort"
	"unicode"
	"unicode/utf8"
)

type style uint8

// The styles, outermost first.
const (
	quote style = 1 << iota
	bold
	italic
	strike
	code
	pre
)

// look is how a stretch of text is shown.
type look struct {
	style style
	// url is a link's target, and language that of a code block.
	url, language string
}

// document is a text, covered by spans in order.
type document struct {
	text  string
	spans []span
}

type span struct {
	look
	start, end int
}

// run is a span, or the piece of it that is in one part.
type run struct {
	look
	text string
	// These are set where the run begins or ends inside a word.
	joinsBefore, joinsAfter bool
}

func (r run) plain() string {
	if r.url == "" || r.url == r.text || r.url == "mailto:"+r.text {
		return r.text
	}
	return r.text + " (" + r.url + ")"
}

func (d document) slice(start, end int) []run {
	var runs []run
	first := sort.Search(len(d.spans), func(i int) bool { return d.spans[i].end > start })
	for _, s := range d.spans[first:] {
		from, to := max(s.start, start), min(s.end, end)
		if from >= to {
			break
		}
		runs = append(runs, run{s.look, d.text[from:to], endsInWord(d.text[start:from]), startsInWord(d.text[to:end])})
	}
	return runs
}

func wordy(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func startsInWord(s string) bool {
	r, _ := utf8.DecodeRuneInString(s)
	return wordy(r)
}

func endsInWord(s string) bool {
	r, _ := utf8.DecodeLastRuneInString(s)
	return wordy(r)
}
