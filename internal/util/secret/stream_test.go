package secret_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/util/secret"
)

func TestTextThatEndsWithinASecretIsHiddenSoFar(t *testing.T) {
	set := secret.Set{"tok-0123456789"}
	for text, want := range map[string]string{
		"key tok-0123":       "key [secret]",
		"key tok-0123456789": "key [secret]",
		"on its way to":      "on its way to",
	} {
		got := set.HideSoFar(text)
		if got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestTheStartOfASecretBeforeACutIsMasked(t *testing.T) {
	set := secret.Set{"tok-0123456789"}
	const cut, want = "curl tok-012345" + secret.CutMark + " and tok" + secret.CutMark,
		"curl [secret]" + secret.CutMark + " and tok" + secret.CutMark
	scanned := set.Scanner().Scan(secret.Window{Text: cut}).Masked()
	if set.Redact(cut) != want || string(scanned) != want {
		t.Errorf("Redact gives %q, and a scanner %q", set.Redact(cut), scanned)
	}
}

// follow returns a log with its secrets blanked, as a reader gets it who looks after each write.
// sizes are those of the writes, over and over.
func follow(scanner *secret.Scanner, log string, sizes []byte) (seen []byte) {
	for written, i := 0, 0; written < len(log); i++ {
		written = min(written+1+int(sizes[i%len(sizes)]), len(log))
		start := max(len(seen)-scanner.Margin(), 0)
		excerpt := scanner.Scan(secret.Window{Text: log[start:written], Final: written == len(log)})
		if start+len(excerpt.Text) > len(seen) {
			seen = append(seen, excerpt.Slice(len(seen)-start, len(excerpt.Text)).Blanked()...)
		}
	}
	return seen
}

// However a log's writes fall, its reader sees no byte that a scan of the whole would mask. Each % in the
// text stands for the secret.
func FuzzScanner(f *testing.F) {
	for _, text := range []string{
		"a % b %%", "db://me:p@ss@host/x?password=abc&y", "tok-012345" + secret.CutMark, "https://%@host\n", "tok-01%",
	} {
		f.Add("tok-0123456789", text, []byte{0})
		f.Add("line one\nline \"two\"", text, []byte{2, 11})
	}
	f.Fuzz(func(t *testing.T, value, text string, sizes []byte) {
		if len(value) < 8 || len(value) > 100 || len(text) > 300 || len(sizes) == 0 {
			return
		}
		scanner, log := secret.Set{value}.Scanner(), strings.ReplaceAll(text, "%", value)
		seen := follow(scanner, log, sizes)
		if len(seen) != len(log) || !strings.Contains(value, "*") && strings.Contains(string(seen), value) {
			t.Fatalf("%q was read as %q", log, seen)
		}
		for _, span := range scanner.Scan(secret.Window{Text: log, Final: true}).Spans {
			if strings.Trim(string(seen[span.Start:span.End]), "*") != "" {
				t.Fatalf("%q was read as %q, which shows a part of %q", log, seen, log[span.Start:span.End])
			}
		}
	})
}
