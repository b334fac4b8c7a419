// Package plain turns text from commands, models and users into text that is safe to store and to print on a
// terminal. It also writes counts and durations.
package plain

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Text removes terminal escapes and control characters, keeping line breaks and
// tabs, and replaces invalid UTF-8.
func Text(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return strings.TrimSpace(s) // The usual case, which must be quick for long lists.
	}
	s = ansi.Strip(strings.ToValidUTF8(s, "\uFFFD"))
	s = strings.ReplaceAll(s, "\r\n", "\n")
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r' || r == '\u2028' || r == '\u2029':
			return '\n'
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, s))
}

// LastFrames returns a program's output with each line that it redrew, by way of carriage
// returns, as it was drawn last. A frame that only blanks the line does not count.
//
// It hides text, so it is not for anything that a person is to approve.
func LastFrames(output string) string {
	if !strings.Contains(output, "\r") {
		return output
	}
	lines := strings.Split(output, "\n")
	for i, line := range lines {
		for end := len(line); end >= 0; {
			start := strings.LastIndexByte(line[:end], '\r') + 1
			lines[i], end = line[start:end], start-1
			if Text(lines[i]) != "" {
				break
			}
		}
	}
	return strings.Join(lines, "\n")
}

// Line is Text on one line, with each run of white space as one space.
func Line(s string) string { return strings.Join(strings.Fields(Text(s)), " ") }

// Disarm breaks the mentions that would ping a whole chat, should the text be
// forwarded to one.
func Disarm(s string) string {
	return strings.NewReplacer(
		"@everyone", "@\u200beveryone", "@here", "@\u200bhere", "@channel", "@\u200bchannel", "<!", "<\u200b!", "<@",
		"<\u200b@",
	).Replace(s)
}

// Cut shortens s to at most limit bytes, ending it with an ellipsis if it did.
func Cut(s string, limit int) string {
	const mark = "…"
	if len(s) <= limit {
		return s
	}
	if limit < len(mark) {
		return ""
	}
	end := limit - len(mark)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// Fit is Line, shortened to a number of terminal columns.
func Fit(s string, columns int) string {
	// No column takes this many bytes, and cutting first keeps a long text cheap.
	const bytesPerColumn = 64
	s = Line(Cut(s, max(columns, 1)*bytesPerColumn))
	if len(s) <= columns {
		return s // No character is wider than its bytes.
	}
	return ansi.Truncate(s, columns, "…")
}
