// Package markup renders Markdown in a chat service's markup, given its Dialect.
//
// Markdown is first flattened to a text and the styles of its stretches. That text is
// cut, and each piece is given its markup afresh, so that no cut can leave a tag open
// or fall inside an escape.
//
// A part's Plain is not escaped. Text with nothing to see gives no parts.
package markup

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// Render returns Markdown in a dialect, in as many parts as its limit calls for.
func Render(markdown string, d Dialect) []chat.Part { return split(flatten(markdown), d) }

// Escape returns Markdown that reads as text does. It is one line, and can stand
// anywhere but in code.
func Escape(text string) string {
	var b strings.Builder
	for i, r := range text {
		inner := r == ' ' && i > 0 && i < len(text)-1
		switch {
		case unicode.IsSpace(r) && !inner:
			b.WriteString("&#" + strconv.Itoa(int(r)) + ";")
		case r < utf8.RuneSelf && strings.ContainsRune("\\`*_~[]()<>#+-=.!&|", r):
			b.WriteString(`\` + string(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func split(doc document, d Dialect) []chat.Part {
	var parts []chat.Part
	for start := 0; start < len(doc.text); {
		if doc.text[start] == '\n' {
			start++
			continue
		}
		// Markup adds an unknown amount, so a piece shrinks until it fits.
		for room := d.Limit(); ; {
			piece := cut(doc.text[start:], room)
			shown := strings.TrimRightFunc(piece, unicode.IsSpace)
			part := render(doc.slice(start, start+len(shown)), d)
			size := max(d.Size(part.Markup), Units(part.Plain))
			if size > d.Limit() {
				room = Units(piece) * d.Limit() / size
				continue
			}
			if strings.ContainsFunc(shown, visible) {
				parts = append(parts, part)
			}
			start += len(piece)
			break
		}
	}
	return parts
}

// cut returns a start of text that has at most room units, and at least one rune.
func cut(text string, room int) string {
	end := len(text)
	for i, r := range text {
		room -= utf16.RuneLen(r)
		if room < 0 && i > 0 {
			end = i
			break
		}
	}
	if end == len(text) {
		return text
	}
	for _, gap := range []string{"\n\n", "\n", " "} {
		i := strings.LastIndex(text[:end], gap)
		if i > end/3 {
			return text[:i+len(gap)]
		}
	}
	// One rune more shows whether the last character goes on past the end.
	_, next := utf8.DecodeRuneInString(text[end:])
	last := 0
	for g := graphemes.FromString(text[:end+next]); g.Next(); {
		last = g.Start()
	}
	if last > 0 {
		end = last
	}
	return text[:end]
}

// Units returns the length of s in UTF-16, which is how the services count.
func Units(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

func visible(r rune) bool { return !unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf) }

func render(runs []Run, d Dialect) chat.Part {
	text := plain(runs)
	return chat.Part{Markup: d.Finish(nest(runs, Quote, d, text)), Plain: d.Disarm(text)}
}

func plain(runs []Run) string {
	var b strings.Builder
	for _, r := range runs {
		b.WriteString(r.Plain())
	}
	return b.String()
}

// nest wraps the neighbours that share style s, and does the same within for each
// later style. whole is the text of the part.
func nest(runs []Run, s Style, d Dialect, whole string) string {
	var b strings.Builder
	if s == Code {
		for _, r := range runs {
			b.WriteString(d.Leaf(r, whole))
		}
		return b.String()
	}
	for len(runs) > 0 {
		n := 1
		for n < len(runs) && runs[n].Style&s == runs[0].Style&s {
			n++
		}
		inner := nest(runs[:n], s<<1, d, whole)
		if runs[0].Style&s != 0 {
			inner = d.Wrap(s, inner, runs[0].JoinsBefore || runs[n-1].JoinsAfter)
		}
		b.WriteString(inner)
		runs = runs[n:]
	}
	return b.String()
}
