package batch

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/runner/process"
)

func FuzzReadLines(f *testing.F) {
	for _, text := range []string{
		"a b\né\n", "\xef\xbb\xbfa\r\n \r\n", "\xff\xfea\x00\n\x00", "caf\xe9", "a\x00b", "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		items, err := ReadLines(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, item := range items {
			if strings.TrimSpace(item) == "" || strings.ContainsAny(item, "\r\n\x00") {
				t.Fatalf("%q has the item %q", text, item)
			}
		}
		// The blank line keeps a first item from passing for a byte order mark.
		asLines, err := ReadLines(strings.NewReader("\r\n" + strings.Join(items, "\r\n")))
		if err != nil || !slices.Equal(asLines, items) {
			t.Errorf("%q, saved on Windows, reads as %q, %v", items, asLines, err)
		}
		withNuls, err := ReadNulSeparated(strings.NewReader(strings.Join(items, "\x00")))
		if err != nil || !slices.Equal(withNuls, items) {
			t.Errorf("%q, parted by NULs, reads as %q, %v", items, withNuls, err)
		}
	})
}

// wordParts are pieces of one word of a shell line, with what a shell makes of each. Lines are built from
// these, since any line that a fuzzer made up could do harm.
var wordParts = []struct{ code, value string }{
	{`{}`, "ITEM"},
	{`"<{}>"`, "<ITEM>"},
	{`'<{}>'`, "<ITEM>"},
	{`"it's {}"`, "it's ITEM"},
	{`'a "b {}'`, `a "b ITEM`},
	{`"$(printf %s {}.)"`, "ITEM."},
	{`"$(printf %s "$(printf %s '{}.')")"`, "ITEM."},
	{"\"`printf %s {}.`\"", "ITEM."},
	{"\"$(cat <<END\n{}'.\nEND\n)\"", "ITEM'."},
	{`\'`, `'`},
	{`\"`, `"`},
	{`"\$"`, `$`},
	{`'\'`, `\`},
	{`x#`, `x#`},
	{`')'`, `)`},
	{`$((1 << ({#} + 1)))`, "4"},
}

func FuzzAShellGetsItsItem(f *testing.F) {
	f.Add([]byte{0}, "a b")
	f.Add([]byte{9, 1, 13, 2, 12, 3}, "'; : > ran; '")
	f.Add([]byte{4, 10, 5, 14, 6}, "\"$(: > ran)\" `: > ran` *")
	f.Add([]byte{7, 15, 8, 11, 0}, "\nEND\n: > ran\n\\\xe9{}\n")
	f.Fuzz(func(t *testing.T, parts []byte, item string) {
		if item == "" || strings.ContainsRune(item, 0) || len(item) > 1000 || len(parts) > 20 {
			t.Skip()
		}
		line, want := "printf %s {}", item
		for _, n := range parts {
			part := wordParts[int(n)%len(wordParts)]
			line, want = line+part.code, want+strings.Replace(part.value, "ITEM", item, 1)
		}
		r, err := requestFor(command(line), item)
		if err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		argv, _ := process.Argv(nil, r)
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir = t.TempDir()
		if got, err := cmd.CombinedOutput(); string(got) != want || err != nil {
			t.Errorf("%q printed %q, %v, want %q", line, got, err, want)
		}
		if made, err := os.ReadDir(cmd.Dir); len(made) > 0 || err != nil {
			t.Errorf("%q ran its item, and made %v, %v", line, made, err)
		}
	})
}

// However a line's quoting is judged, an item is only ever in the assignments at its start.
func FuzzParseScript(f *testing.F) {
	for _, line := range []string{
		`echo {} "{.}" '{/}' \{} ${#}`, "cat <<-'A' <<B\n\tA\n{//}\nB\n# {}", "$(( ({#}) )) `{}` $(", `"\`, "<<",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		s, err := parseScript(line)
		if err != nil {
			return
		}
		if len(s.used) == 0 && s.text != line {
			t.Fatalf("%q has no placeholder, and became %q", line, s.text)
		}
		filled, err := s.with(item{text: "$(a) b/$(c) d.e", number: 1})
		if err != nil {
			return
		}
		assignments, endsWithLine := strings.CutSuffix(filled, s.text)
		if !endsWithLine || strings.Count(assignments, "=") != len(s.used) {
			t.Errorf("%q became %q", line, filled)
		}
		for _, p := range s.used {
			if !strings.Contains(s.text, p.variable) {
				t.Errorf("%q became %q, which does not read %s", line, s.text, p.variable)
			}
		}
	})
}
