package variable_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/flow/flowfile/variable"
)

func TestOutputsReadTheSameHoweverTheyWereSaved(t *testing.T) {
	want := map[string]string{"TAG": "v1 $(x) 'y'", "GIT_SHA": "a=b==", "none": ""}
	for _, text := range []string{
		"TAG=v1 $(x) 'y'\nGIT_SHA=a=b==\nnone=",
		"\uFEFFTAG=v1 $(x) 'y'\r\n\uFEFFGIT_SHA=a=b==\r\nnone=\r\n",
		"\n# a note\nTAG=old\n  TAG = v1 $(x) 'y' \n\nGIT_SHA\t=a=b==\nnone =\n",
	} {
		if got, err := variable.ParseOutputs(text); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestABadOutputIsRefusedWithItsLineAndWithoutItsText(t *testing.T) {
	var many strings.Builder
	for i := range variable.MaxCount + 1 {
		fmt.Fprintf(&many, "A%d=1\n", i)
	}
	for text, want := range map[string]string{
		"TAG=warning: detached HEAD\nsesame\n": "line 2: it is not NAME=value",
		"API_KEY=abcd\nsesame==\n":             "line 2: it is not NAME=value",
		"\n\nexport A=sesame":                  "line 3: what stands before =",
		"sesame/x=1":                           "line 1: what stands before =",
		"A=\x1b[1msesame":                      "line 1: the value of A has a control character",
		"A=1\rB=sesame":                        "line 1: the value of A has a control character",
		"\xff\xfeA\x00=\x00":                   "line 1: it is not UTF-8",
		"PATH=sesame":                          "line 1: PATH would change",
		"LD_PRELOAD=sesame":                    "line 1: LD_PRELOAD would change",
		"GIT_SSH_COMMAND=sesame":               "line 1: GIT_SSH_COMMAND would change",
		"ERRAND_URL=sesame":                    "line 1: names that start with ERRAND_",
		many.String():                          "line 101: there are over 100",
		"A=" + strings.Repeat("x", 64<<10):     "64 KiB",
	} {
		_, err := variable.ParseOutputs(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseOutputs(f *testing.F) {
	for _, text := range []string{"A=1\nB = two \r\n", "\uFEFFA=\n#c\nA=b=c", "PATH=x", "A<<EOF\nx\nEOF", "A= =\n"} {
		f.Add(text)
	}
	entry := regexp.MustCompile(`^[A-Za-z_]\w{0,63}=[^\x00\r\n]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		outputs, err := variable.ParseOutputs(text)
		if err != nil {
			return
		}
		entries := variable.Entries(outputs)
		for _, e := range entries {
			if !entry.MatchString(e) || strings.HasPrefix(e, "ERRAND_") || strings.HasPrefix(e, "PATH=") {
				t.Errorf("%q was accepted", e)
			}
			if !slices.Contains(variable.SkimOutputs(text), e) {
				t.Errorf("a search for secrets would miss %q", e)
			}
		}
		if again, err := variable.ParseOutputs(strings.Join(entries, "\n")); err != nil || !maps.Equal(again, outputs) {
			t.Errorf("%q, written out again, is %q, %v", outputs, again, err)
		}
	})
}
