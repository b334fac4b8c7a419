package plain_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/testkit/seeded"
	"github.com/errand-run/errand/internal/util/plain"
)

func TestMain(m *testing.M) {
	seeded.Rapid(1000)
	m.Run()
}

var (
	// Several of these hold bytes that, alone, would be C1 control codes.
	words   = []string{"ok", "日本語", "한국어", "✓", "Ü", "👩‍💻", "🇩🇪", "❤️", "e\u0301", "مرحبا", "\uFFFD", "[0m"}
	escapes = []string{
		"\x1b[31m", "\x1b[0m", "\x1b[2K", "\x1b(B", "\x1b]0;title\a", "\x1b]8;;http://x.test/\x1b\\", "\x00", "\a",
		"\u202e",
	}
	scraps = []string{
		"\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b_", "\u009b", "\x9c", "\xff", "\xe2\x9c", "\r", "\n", "\t", " ", "\x7f",
	}
)

func anyText(t *rapid.T) string {
	piece := rapid.OneOf(rapid.SampledFrom(words), rapid.SampledFrom(escapes), rapid.SampledFrom(scraps),
		rapid.String())
	return strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
}

func TestTextKeepsWhatAPersonWouldRead(t *testing.T) {
	t.Parallel()
	for in, want := range map[string]string{
		"  a\tb\r\nc\rd\u2028e\n":     "a\tb\nc\nd\ne",
		"\x1b[1;31merror\x1b[0m: bad": "error: bad",
		"caf\xe9 au lait":             "caf\uFFFD au lait",
		"cut off \x1b[3":              "cut off",
		"a\u009bb":                    "ab",
	} {
		got := plain.Text(in)
		if got != want {
			t.Errorf("%q: got %q, want %q", in, got, want)
		}
	}
	got := plain.Line(" a\n\n b\tc ")
	if got != "a b c" {
		t.Errorf("one line: got %q", got)
	}
}

func TestTextNeverLeavesAControlCharacterOrInvalidUTF8(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		got := plain.Text(anyText(t))
		unsafe := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\u202e' }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unsafe) || plain.Text(got) != got {
			t.Fatalf("got %q", got)
		}
	})
}

func TestTextKeepsEveryScriptAndEmojiBetweenEscapes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var in, want string
		for _, word := range rapid.SliceOf(rapid.SampledFrom(words)).Draw(t, "words") {
			in += rapid.SampledFrom(escapes).Draw(t, "escape") + word
			want += word
		}
		got := plain.Text(in)
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestCutAndFitStayWithinTheirLimits(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		raw, limit := anyText(t), rapid.IntRange(0, 30).Draw(t, "limit")
		text := plain.Text(raw)
		cut := plain.Cut(text, limit)
		if len(cut) > limit || !utf8.ValidString(cut) || len(text) <= limit && cut != text {
			t.Fatalf("%q was cut to %q", text, cut)
		}
		fit := plain.Fit(raw, limit)
		if ansi.StringWidth(fit) > limit || !utf8.ValidString(fit) || strings.Contains(fit, "\n") {
			t.Fatalf("%q was fitted as %q", raw, fit)
		}
	})
}

func TestFitCountsColumns(t *testing.T) {
	t.Parallel()
	for in, want := range map[string]string{
		"abcdef":                  "abcdef",
		"abcdefg":                 "abcde…",
		"日本語":                     "日本語",
		"日本語で":                    "日本…",
		strings.Repeat("x", 9999): "xxxxx…",
	} {
		got := plain.Fit(in, 6)
		if got != want {
			t.Errorf("%.20q: got %q, want %q", in, got, want)
		}
	}
}

func TestARedrawnLineIsItsLastFrame(t *testing.T) {
	for output, want := range map[string]string{
		"start\n10%\r50%\r100%\ndone\n": "start\n100%\ndone\n",
		"\r10%\r100%\r":                 "100%",
		"one\r\ntwo\r\n\r\nthree":       "one\ntwo\n\nthree",
		"10%\r90%\r    \r\x1b[2K\nend":  "90%\nend",
		"50%\r\x1b[Kerror: no space":    "\x1b[Kerror: no space",
		"\r":                            "",
	} {
		got := plain.LastFrames(output)
		if got != want {
			t.Errorf("LastFrames(%q) = %q, want %q", output, got, want)
		}
	}
}
