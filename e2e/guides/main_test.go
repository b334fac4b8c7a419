// Package guides_test follows each guide in docs/guides as its reader would. The commands, the settings and the
// sample output all come from the guide's own code blocks, so a guide cannot drift from the program.
package guides_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	// timeTaken differs between a guide's sample and any real run.
	timeTaken = regexp.MustCompile(`after \d[\w.]*`)
)

type block struct{ language, text string }

// reader is a new user with a guide, whose blocks they take in order.
type reader struct {
	*rig.Rig
	home, bin string
	unread    []block
	// realValues has pairs of one of the guide's examples, such as an id, and what stands in its place.
	realValues []string
}

// follow opens a guide. The test fails if it leaves a block unread.
func follow(t *testing.T, name string) *reader {
	t.Helper()
	t.Parallel()
	text, err := os.ReadFile(filepath.Join("../../docs/guides", name))
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	r := &reader{Rig: rig.New(t), bin: bin}
	r.home = r.Dir
	for _, match := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		r.unread = append(r.unread, block{match[1], match[2]})
	}
	if err := os.Symlink(r.Root, filepath.Join(r.home, ".errand")); err != nil {
		t.Fatal(err)
	}
	path := strings.Join([]string{r.bin, filepath.Dir(r.Binary), os.Getenv("PATH")}, ":")
	r.Env = append(r.Env, "PATH="+path, "GIT_CONFIG_NOSYSTEM=1")
	t.Cleanup(func() {
		if len(r.unread) > 0 && !t.Failed() && !t.Skipped() {
			t.Errorf("the test does not try this block of %s:\n%s", name, r.unread[0].text)
		}
	})
	return r
}

// replace puts a real value in the place of an example, in all later blocks.
func (r *reader) replace(example, value string) { r.realValues = append(r.realValues, example, value) }

// next returns the guide's next block, which must be in this language.
func (r *reader) next(language string) string {
	r.T.Helper()
	if len(r.unread) == 0 || r.unread[0].language != language {
		r.T.Fatalf("the test expects a block of %s, and the guide goes on with %q", language, r.unread)
	}
	text := r.unread[0].text
	r.unread = r.unread[1:]
	return strings.NewReplacer(r.realValues...).Replace(text)
}

// runNext runs the next block in a shell, and returns what it printed. Each of its commands must succeed.
func (r *reader) runNext() string {
	r.T.Helper()
	script := r.next("sh")
	ctx, cancel := context.WithTimeout(r.T.Context(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Env = r.Dir, r.Env
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.T.Fatalf("%s%v\n%s", script, err, output)
	}
	return string(output)
}

// sees checks that each line of the next block, a sample of output, is in the real output.
func (r *reader) sees(output string) {
	r.T.Helper()
	normal := func(text string) string {
		return timeTaken.ReplaceAllString(strings.Join(strings.Fields(text), " "), "after a while")
	}
	for line := range strings.Lines(r.next("text")) {
		rig.Has(r.T, normal(output), normal(line))
	}
}

func (r *reader) write(path, text string) {
	r.T.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		r.T.Fatal(err)
	}
}

// script writes a shell script.
func (r *reader) script(dir, name, body string) {
	r.T.Helper()
	r.write(filepath.Join(dir, name), "#!/bin/sh\n"+body+"\n")
}

// enterRepository makes a git repository whose make test fails if a file in src says "broken", and goes there.
func (r *reader) enterRepository() *gitrepo.Repo {
	need.Program(r.T, "make")
	repo := gitrepo.New(r.T, gitrepo.Files{
		"Makefile":   "test:\n\t@! grep -r broken src\n",
		"src/parser": "spaces\n",
		".gitignore": fakeagent.MemoryFile + "\n" + fakeagent.NewsFile + "\n",
	})
	r.Dir = repo.Dir
	return repo
}

// installCodex puts the scriptable agent on PATH as Codex. It answers each prompt with that prompt's script.
func (r *reader) installCodex(scripts map[string]string) {
	r.T.Helper()
	forSed := strings.NewReplacer(`\`, `\\`, `/`, `\/`)
	var rules strings.Builder
	for prompt, script := range scripts {
		quoted, _ := json.Marshal(script) // A string always encodes, and its & becomes an escape.
		fmt.Fprintf(&rules, "s/\"%s\"/%s/\n", prompt, forSed.Replace(string(quoted)))
	}
	path := filepath.Join(r.bin, "prompts.sed")
	r.write(path, rules.String())
	r.script(r.bin, "codex-acp", "sed -u -f '"+path+"' | FAKEAGENT_OFFERS=load fakeagent")
}

// succeeded returns the newest task with a text in its label, command or prompt, once that has succeeded.
func (r *reader) succeeded(text string) task.Task {
	r.T.Helper()
	found := r.Find("there is a task for "+text, func(t task.Task) bool {
		return strings.Contains(t.Label+"\n"+t.Text, text)
	})
	ended := r.Wait(string(found.ID))
	if ended.Status != task.Succeeded {
		r.T.Fatalf("the task for %s is %s: %s\n%s", text, ended.Status, ended.Error, r.Run("logs", string(ended.ID)))
	}
	return ended
}
