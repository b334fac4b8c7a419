package release_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// namesIn returns the flags or keys in the tables of a reference page, by their heading.
func namesIn(t *testing.T, path ...string) map[string][]string {
	firstCell := regexp.MustCompile("^\\| `(?:-\\w, )?([\\w-]+)")
	names := map[string][]string{}
	var heading string
	for line := range strings.Lines(read(t, path...)) {
		name := firstCell.FindStringSubmatch(line)
		if strings.HasPrefix(line, "##") {
			heading = strings.Trim(line, "# \n")
		} else if name != nil {
			names[heading] = append(names[heading], name[1])
		}
	}
	if len(names) < 5 {
		t.Fatalf("%s has only %q", filepath.Join(path...), names)
	}
	return names
}

func TestEveryCommandFlagAndKeyOfTheReleaseIsStillThere(t *testing.T) {
	releaseBinary(t)
	r := rig.New(t)
	for command, flags := range namesIn(t, buildDir, "docs/reference/commands.md") {
		words := strings.Fields(command)[1:]
		help := r.Run(append(words, "--help")...)
		if help == r.Run(append(words[:len(words)-1], "--help")...) {
			t.Errorf("there is no %s", command)
		}
		rig.Has(t, help, flags...)
	}
	today := namesIn(t, "../../docs/reference/config.md")
	for section, keys := range namesIn(t, buildDir, "docs/reference/config.md") {
		for _, key := range keys {
			if !slices.Contains(today[section], key) {
				t.Errorf("%s has lost %s", section, key)
			}
		}
	}
}

// notRun matches the examples that reach another host, change the machine's services, or never end.
var notRun = regexp.MustCompile(`://|gateway (install|run)|tasks watch`)

// examples returns the lines of the release's manual that run errand.
func examples(t *testing.T) (lines []string) {
	pages, _ := filepath.Glob(filepath.Join(buildDir, "docs/*.md"))
	pages = append(pages, filepath.Join(buildDir, "README.md"), filepath.Join(buildDir, "docs/reference/commands.md"))
	for _, page := range pages {
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", " ")) {
				line, _, _ = strings.Cut(line, " # ")
				line = strings.TrimSpace(line)
				if strings.HasPrefix(line, "errand ") && !notRun.MatchString(line) && !slices.Contains(lines, line) {
					lines = append(lines, line)
				}
			}
		}
	}
	return lines
}

// exitCodes runs examples one after another in a new installation of a binary, which has what they mention.
func exitCodes(t *testing.T, binary string, lines []string) map[string]int {
	r := rig.New(t)
	if binary != "" {
		r.Binary = binary
	}
	r.Env = append(r.Env, "BROWSER=true")
	_, config := r.Model(model.OpenAI, func(fakemodel.Request) fakemodel.Reply { return fakemodel.Say("Done.") })
	for _, agent := range []string{"claude", "codex", "gemini"} {
		config += "\n[acp." + agent + "]\ncommand = [\"fakeagent\"]\n"
	}
	r.Config(config)
	files := map[string]string{"nightly.toml": "[[step]]\nid = 'a'\nrun = 'true'", "prompt.md": "say hi"}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(r.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	id, flow := r.Start("run", "--", "true"), r.Start("tasks", "flow", "run", "nightly.toml")
	r.Wait(id)
	placeholder := regexp.MustCompile(`3f2a|91bc|7f3a|\$(a|b|id)\b`)
	codes := map[string]int{}
	for _, line := range lines {
		known := id
		if strings.Contains(line, " flow ") {
			known = flow
		}
		script := `errand() { "$0" "$@"; }; ` + placeholder.ReplaceAllString(line, known)
		shell := exec.CommandContext(t.Context(), "sh", "-c", script, r.Binary)
		shell.Env, shell.Dir = r.Env, r.Dir
		output, _ := shell.CombinedOutput()
		codes[line] = shell.ProcessState.ExitCode()
		if codes[line] != 0 {
			t.Logf("%s %s\n%.300s", r.Binary, line, output)
		}
	}
	return codes
}

func TestTheExamplesOfTheReleasesManualStillWork(t *testing.T) {
	old, lines := releaseBinary(t), examples(t)
	before, now := exitCodes(t, old, lines), exitCodes(t, "", lines)
	worked := slices.DeleteFunc(lines, func(line string) bool { return before[line] != 0 })
	if len(worked) < 50 {
		t.Fatalf("only these examples work with the release itself: %q", worked)
	}
	for _, line := range worked {
		if now[line] != 0 {
			t.Errorf("%s now exits %d", line, now[line])
		}
	}
}
