package flowfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/errand-run/errand/internal/flow/flowfile"
)

func TestAMistakeIsRefusedWithItsLine(t *testing.T) {
	const a = "[[step]]\nid = 'a'\nrun = 'true'\n"
	for text, want := range map[string]string{
		"":                                         "has no steps",
		a + "neds = ['b']":                         `line 4: unknown key "step.neds"`,
		a + "needs = ['b']":                        `line 4: step a: it needs the unknown step "b"`,
		a + "needs = 'b'":                          "line 4: step.needs: write a list",
		a + "timeout = 30":                         "line 4",
		a + "when = 'failure'":                     "line 4: step a: it runs on a failure, but needs no step",
		a + "when = 'never'":                       "line 4: step a: when must be",
		a + "approve = 'Sure?'":                    "line 4: step a: a question for a person is a step of its own",
		a + "model = 'm'":                          "line 4: step a: only a step with a prompt has a model",
		a + "effort = 'low'":                       "line 4: step a: only a step with a prompt has an effort",
		a + "read_only = true":                     "line 4: step a: only a coding agent can be made read-only",
		a + "retry = 101":                          "line 4: step a: retry must be from 0 to 100",
		a + "each = []":                            "line 4: step a: each is empty",
		a + "each = 'x'":                           "line 4: step.each: write a list",
		a + "each = [['x']]":                       "step.each: write the value in quotes",
		a + "each = ['x', 'x']":                    "line 4: step a: item 2 of each repeats",
		a + "env = ['A=b']":                        "line 4: step.env: write a table",
		a + "env = {ERRAND_ITEM = 'x'}":            "line 4: step a: names that start with ERRAND_",
		a + "[step.env]\n'A-B' = 'x'":              `line 4: step a: the name "A-B" must be`,
		a + "[params]\nA = ''\nPATH = ''":          "line 6: PATH would change how",
		a + "[params]\nA = ['x']":                  "line 5: params.A: write the default in quotes",
		a + "[params]\nA = {requird = true}":       `line 5: unknown key "params.A.requird"`,
		"[params]\nA = ''\n" + a + "needs = ['b']": "line 6: step a: it needs the unknown step",
		a + "check = ''":                           "line 4: step a: check is empty",
		a + a:                                      "line 5: the step on line 2 has the id",
		a + "[[step]]\nid = 'A'":                   "line 5: the steps \"a\" and \"A\" would share",
		a + "[[step]]\nid = 'b'":                   "line 4: step b: it has nothing to do",
		a + "[[step]]\nid = '../b'":                "line 5: the id",
		"step = [\n{id = 'a', acp = 'x'},\n]":      "line 2: step a: it has no prompt",

		a + "[params]\nA = {required = true, default = ''}":    "line 5: the parameter A is required and has a default",
		a + "each = ['b']\n[[step]]\nid = 'A_B'\nrun = 'true'": "line 4: step a: each makes the step a-b",
		"[[step]]\nid = 'a'\napprove = 'Go?'\neach = ['x']":    "line 4: step a: an approval runs nothing",

		a + "needs = ['b']\n[[step]]\nid = 'b'\nneeds = ['a']\nrun = 'true'": "line 4: step a: it is in a cycle (a " +
			"needs b needs a)",
	} {
		if _, err := flowfile.Parse("f.toml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAFileFromWindowsReadsTheSame(t *testing.T) {
	const text = "goal = 'Größe'\n[[step]]\nid = 'b'\nneeds = ['a']\nrun = '''\necho 1\necho 2\n'''\n[[step]]\n" +
		"id = 'a'\napprove = 'Go?'\n"
	want, err := flowfile.Parse("f.toml", text)
	if err != nil || want.Steps[0].ID != "a" {
		t.Fatalf("got %+v, %v", want, err)
	}
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, saved := range []string{crlf, "\uFEFF" + crlf, utf16} {
		path := filepath.Join(t.TempDir(), "f.toml")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		source, _ := flowfile.Read(path)
		got, err := flowfile.Parse(path, source)
		if err != nil {
			t.Fatal(err)
		}
		diff := cmp.Diff(want.Steps, got.Steps)
		if diff != "" || got.Goal != want.Goal {
			t.Errorf("the goal is %q, and the steps differ:\n%s", got.Goal, diff)
		}
	}
}
