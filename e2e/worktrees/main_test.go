// Package worktrees_test drives worktrees through the built binary, with real git.
package worktrees_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// world is an installation whose commands are run in a user's repository.
type world struct {
	*rig.Rig
	user *gitrepo.Repo
	// scratch is a directory outside the repository, which work finds in $SCRATCH.
	scratch *gitrepo.Repo
}

const settings = "[tasks]\nlost_after = \"100ms\"\n"

func newWorld(t *testing.T) world {
	t.Parallel()
	w := world{Rig: rig.New(t), user: gitrepo.New(t, gitrepo.Files{
		"a.txt": "one\ntwo\nthree\n", "b.txt": "b\n", "src/c.txt": "c\n", "c_test.go": "test\n",
		".gitignore": "*.log\n",
	})}
	w.scratch = w.user.At(w.Dir)
	w.Dir, w.Env = w.user.Dir, append(w.Env, "GIT_CONFIG_NOSYSTEM=1", "SCRATCH="+w.scratch.Dir)
	w.Config(settings)
	return w
}

// work runs a shell line in a new worktree, to its end.
func (w world) work(line string, flags ...string) task.Task {
	w.T.Helper()
	return w.Wait(w.Start(append(append([]string{"run", "--worktree"}, flags...), "--", line+"\n")...))
}

// agent starts the scripted coding agent on a shell line.
func (w world) agent(line string, flags ...string) string {
	w.T.Helper()
	return w.Start(append(append([]string{"spawn", "--acp", "fake"}, flags...), "sh "+line+"\nsay done")...)
}

// refuses checks that a command fails, and what it says.
func (w world) refuses(says string, args ...string) {
	w.T.Helper()
	result := w.Try(args...)
	rig.Same(w.T, "the exit code of "+strings.Join(args, " "), result.Code, 1)
	rig.Has(w.T, result.Stdout+result.Stderr, says)
}

func (w world) review() []api.ReviewItem {
	w.T.Helper()
	return rig.Decode[api.Review](w.T, w.Run("review", "--json")).Waiting
}

func (w world) awaitFile(path string) {
	w.T.Helper()
	rig.Eventually(w.T, path+" exists", func() bool { return exists(path) })
}

func (w world) awaitRemoval(id string) {
	w.T.Helper()
	w.Until(id, "its checkout is removed", func(t task.Task) bool { return t.Worktree.Removed })
}

// gate returns a shell line that waits for open to be called.
func (w world) gate(name string) (wait string, open func()) {
	return "touch $SCRATCH/at-" + name + "; until [ -e $SCRATCH/" + name + " ]; do sleep 0.05; done",
		func() { w.scratch.Write(gitrepo.Files{name: ""}) }
}

func (w world) awaitGate(name string) { w.awaitFile(filepath.Join(w.scratch.Dir, "at-"+name)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func short(t task.Task) string { return t.ID.Short() }
