// Package markup renders Markdown in the markup of each chat service.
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

	"github.com/errand-run/errand/internal/channel/chat"
)

// Telegram renders Markdown as the Bot API's HTML, in parts of up to 4,096 UTF-16 units.
func Telegram(markdown string) []chat.Part { return split(flatten(markdown), telegram{}) }

// Slack renders Markdown as mrkdwn, in parts of up to 4,000 UTF-16 units.
func Slack(markdown string) []chat.Part { return split(flatten(markdown), slack{}) }

// Discord renders Markdown as Discord's own, in parts of up to 2,000 UTF-16 units.
func Discord(markdown string) []chat.Part { return split(flatten(markdown), discord{}) }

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

func split(doc document, d dialect) []chat.Part {
	var parts []chat.Part
	for start := 0; start < len(doc.text); {
		if doc.text[start] == '\n' {
			start++
			continue
		}
		// Markup adds an unknown amount, so a piece shrinks until it fits.
		for room := d.limit(); ; {
			piece := cut(doc.text[start:], room)
			shown := strings.TrimRightFunc(piece, unicode.IsSpace)
			part := render(doc.slice(start, start+len(shown)), d)
			if size := max(d.size(part.Markup), units(part.Plain)); size > d.limit() {
				room = units(piece) * d.limit() / size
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
		if room -= utf16.RuneLen(r); room < 0 && i > 0 {
			end = i
			break
		}
	}
	if end == len(text) {
		return text
	}
	for _, gap := range []string{"\n\n", "\n", " "} {
		if i := strings.LastIndex(text[:end], gap); i > end/3 {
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

func units(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

func visible(r rune) bool { return !unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf) }

func render(runs []run, d dialect) chat.Part {
	text := plain(runs)
	return chat.Part{Markup: d.finish(nest(runs, quote, d, text)), Plain: d.defuse(text)}
}

func plain(runs []run) string {
	var b strings.Builder
	for _, r := range runs {
		b.WriteString(r.plain())
	}
	return b.String()
}

// nest wraps the neighbours that share style s, and does the same within for each
// later style. whole is the text of the part.
func nest(runs []run, s style, d dialect, whole string) string {
	var b strings.Builder
	if s == code {
		for _, r := range runs {
			b.WriteString(d.leaf(r, whole))
		}
		return b.String()
	}
	for len(runs) > 0 {
		n := 1
		for n < len(runs) && runs[n].style&s == runs[0].style&s {
			n++
		}
		inner := nest(runs[:n], s<<1, d, whole)
		if runs[0].style&s != 0 {
			inner = d.wrap(s, inner, runs[0].joinsBefore || runs[n-1].joinsAfter)
		}
		b.WriteString(inner)
		runs = runs[n:]
	}
	return b.String()
}
