package batch

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/task"
)

func requestFor(r task.Request, text string) (task.Request, error) {
	members, err := membersOf(api.SubmitBatch{
		Submit: api.Submit{Request: r},
		Items:  []task.OSString{task.OSString(text)},
	})
	if err != nil {
		return r, err
	}
	return members[0].Request, nil
}

func command(argv ...string) task.Request { return task.Request{Command: task.OSStrings(argv)} }

// output runs an item's command as the process runner would.
func output(t *testing.T, text string, template ...string) (string, error) {
	t.Helper()
	r, err := requestFor(command(template...), text)
	if err != nil {
		t.Fatalf("%q: %v", template, err)
	}
	argv, _ := process.Argv(nil, r)
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = t.TempDir()
	out, err := cmd.Output()
	return string(out), err
}

func TestPlaceholdersAreGNUParallels(t *testing.T) {
	for text, want := range map[string]string{
		"dir/sub/a.tar.gz": "dir/sub/a.tar|a.tar.gz|dir/sub|a.tar|1",
		"a.wav":            "a|a.wav|.|a|1",
		"./v1.2/README":    "./v1.2/README|README|./v1.2|README|1",
		"/top":             "/top|top|/|top|1",
		"a/b/":             "a/b/||a||1",
		"home/.profile":    "home/|.profile|home||1",
		"{}{#}":            "{}{#}|{}{#}|.|{}{#}|1",
	} {
		for _, template := range [][]string{
			{"printf", "%s", "{.}|{/}|{//}|{/.}|{#}"}, {`printf %s "{.}|{/}|{//}|{/.}|{#}"`},
		} {
			if got, err := output(t, text, template...); got != want || err != nil {
				t.Errorf("%q in %q: got %q, %v, want %q", text, template, got, err, want)
			}
		}
	}
}

func TestAnItemIsOneArgumentAndNeverShellText(t *testing.T) {
	need.Program(t, "bash")
	const awkward = "it's  \"a\" $(echo ran) `echo ran` $HOME \\ * ; echo ran #\n-n {} \xe9 x"
	lines := []string{
		`printf '<%s>' {}`,
		`printf '<%s>' "{}"`,
		`printf '<%s>' '{}'`,
		`printf '<%s>'`,
		"printf '<%s>'\n",
		`printf '<%s>' "$(printf %s {})"`,
		`printf '<%s>' "$(printf %s "{}")"`,
		`printf '<%s>' "$( (printf %s '{}') )"`,
		"printf '<%s>' \"`printf %s {}`\"",
		`: "it's" 'a "b' \' ${#} $((1 << (2))); printf '<%s>' {}`,
		"# don't\nprintf '<%s>' {}",
		": <<'A'\nit's\nA\nprintf '<%s>' {}",
		"printf '<%s>' \"$(cat <<-B\n\t{}\n\tB\n)\"",
		`f() { printf '<%s>' {}; }; set -- other; f`,
	}
	templates := [][]string{
		{"printf", "<%s>", "{}"},
		{"printf", "<%s>"},
		{"sh", "-c", `printf '<%s>' "$1"`, "name"},
		{"sh", "-c", `printf '<%s>' "$1"`, "name", "{}"},
		{"sh", "-c", `printf '<%s>' "$1"`},
		{"sh", "-c", `printf '<%s>' "$0"`},
		{"env", "A=1", "/bin/sh", "-ec", "--", `printf '<%s>' {}`},
	}
	for _, line := range lines {
		templates = append(templates, []string{line}, []string{"bash", "-euo", "pipefail", "-c", line})
	}
	for _, template := range templates {
		if got, err := output(t, awkward, template...); got != "<"+awkward+">" || err != nil {
			t.Errorf("%q printed %q, %v", template, got, err)
		}
	}
	for _, template := range [][]string{{"{}"}, {"sh", "-c", "{}"}} {
		if got, err := output(t, "echo ran", template...); got != "" || err == nil {
			t.Errorf("%q ran its item as a shell line: %q, %v", template, got, err)
		}
	}
}

func TestArithmeticTakesNumbers(t *testing.T) {
	if got, err := output(t, "20", "echo $(( ({} + {#}) * 2 ))"); got != "42\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWhatCannotBeFilledInSafelyIsRefused(t *testing.T) {
	for line, want := range map[string]string{
		"echo $(( {} ))":   "item 1: {} is used in arithmetic",
		"cat <<'A'\n{}\nA": "delimiter is quoted",
		"echo ${}":         "as a variable",
		"echo done;":       "put {} where it goes",
		"echo # nothing":   "put {} where it goes",
		"cat <<A\ntext\nA": "put {} where it goes",

		"echo " + strings.Repeat("(", 1000): "nested more than 100 deep",
	} {
		if _, err := requestFor(command(line), "a[0]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", line, err, want)
		}
	}
}

func TestPromptsAndChecksTakeTheItem(t *testing.T) {
	var got []string
	for _, r := range []task.Request{
		{Prompt: "Test {/}, it's due", Check: "test -s {.}.out"}, {Prompt: "Test", Check: "make"}, {Agent: "codex"},
	} {
		filled, err := requestFor(r, "a/b c.go")
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, filled.Prompt, filled.Check)
	}
	want := []string{
		"Test b c.go, it's due", `_noext='a/b c'; test -s "$_noext".out`, "Test a/b c.go", "make", "a/b c.go", "",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
