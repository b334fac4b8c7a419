package checkout_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/gitrepo"
)

// crashedLanding kills git as it merges into the user's checkout: after its first files, and before z.txt.
func crashedLanding(t *testing.T) *world {
	w := newWorld(t)
	w.task.Sh("echo task | tee a.txt m.txt new.txt z.txt; rm b.txt")
	rebased, err := w.Rebase(t.Context(), w.landing())
	check(t, err)
	w.user.Write(gitrepo.Files{"src/c.txt": "mine\n", ".git/info/attributes": "z.txt filter=crash\n"})
	w.user.Sh(`git config filter.crash.smudge 'kill -9 $PPID'`)
	wantError(t, w.Git.FastForward(t.Context(), w.Repo, "main", rebased.Onto, rebased.Commit), "killed")
	want(t, "what the crash left", w.user.Sh("rm .git/info/attributes; ls .git/index.lock; cat a.txt new.txt"),
		".git/index.lock\ntask\ntask")
	return w
}

const reboot = `sed 's/"bootId":"/&earlier/' .git/errand-step.json > .git/step; mv .git/step .git/errand-step.json`

func TestRecover_UndoesHalfAMergeAndKeepsTheUsersEdits(t *testing.T) {
	w := crashedLanding(t)
	w.user.Sh(reboot + "; echo since >> m.txt")
	check(t, w.Git.Recover(t.Context(), w.Repo))
	want(t, "the user's edits", w.user.Sh("git status --porcelain; cat m.txt"), "M src/c.txt\n?? m.txt\ntask\nsince")
}

func TestLand_GoesAheadAfterARebootCutAnotherShort(t *testing.T) {
	w := crashedLanding(t)
	w.user.Sh(reboot)
	check(t, w.land())
	want(t, "the user's checkout", w.user.Sh("git status --porcelain; cat z.txt"), "M src/c.txt\ntask")
}

func TestRecover_LeavesALockThatMayHaveAnOwner(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"in the same boot":    "true",
		"made after a reboot": reboot + "; touch -t 200001010000 .git/errand-step.json",
	} {
		t.Run(name, func(t *testing.T) {
			w := crashedLanding(t)
			w.user.Sh(script)
			err := w.Git.Recover(t.Context(), w.Repo)
			want(t, "the lock is named", err != nil && strings.Contains(err.Error(), "index.lock"), true)
			want(t, "what is left", w.user.Sh("ls .git/index.lock; cat new.txt"), ".git/index.lock\ntask")
		})
	}
}
