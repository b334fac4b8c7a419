package acp

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/util/secret"
)

const maxTitleBytes = 200

// clip bounds s to limit bytes, mark included, without splitting a character.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit - len(secret.CutMark)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + secret.CutMark
}

// terminalEscape matches colour and cursor sequences, and titles and links
// that are properly closed.
var terminalEscape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)`)
})

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }

// plain removes whatever a terminal would act on, except newlines and tabs.
func plain(s string) string {
	if strings.Contains(s, "\x1b") {
		s = terminalEscape().ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		if isControl(r) {
			return -1
		}
		return r
	}, s)
}

// oneLine returns s as a single line of plain text of at most limit bytes.
func oneLine(s string, limit int) string {
	return clip(strings.Join(strings.Fields(plain(s)), " "), limit)
}

// spellOut replaces invisible characters with their codes. Removing them would
// show a person a different command from the one that will run. So would the sign that
// errand itself uses to show a line break.
func spellOut(s string) string {
	var b strings.Builder
	for _, r := range s {
		if isControl(r) || unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp) || r == '↵' {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }
