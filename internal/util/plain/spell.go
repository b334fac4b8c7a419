package plain

import (
	"strconv"
	"strings"
	"unicode"
)

// SpellOut writes control characters, and those that turn text round, as escapes. It keeps line feeds and tabs.
// It is for what a person is to judge: Text would hide the inside of a terminal's sequence, which a shell still runs.
func SpellOut(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
