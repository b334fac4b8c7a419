package powercut_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// onExt4 returns an installation and a user's repository, which are both on the disk.
func onExt4(t *testing.T) (*ext4, *rig.Rig, *gitrepo.Repo) {
	t.Parallel()
	disk := newExt4(t)
	r := rig.New(t)
	original := gitrepo.New(t, gitrepo.Files{"a.txt": "one\n", "src/b.txt": "two\n"})
	user := original.At(filepath.Join(disk.dir, "repository"))
	original.Sh("cp -a . '" + user.Dir + "'")
	r.Root, r.Dir = filepath.Join(disk.dir, "root"), user.Dir
	r.Env = append(r.Env, "ERRAND_STATE_DIR="+r.Root, "GIT_CONFIG_NOSYSTEM=1")
	check(t, os.Mkdir(r.Root, 0o700))
	r.Config(settings)
	disk.settle()
	return disk, r, user
}

func TestFinishedWorkIsReviewedAndLandedWholeAcrossPowerCuts(t *testing.T) {
	disk, r, user := onExt4(t)
	id := r.Start("run", "--worktree", "--", "echo more >> a.txt; echo new > c.txt")
	rig.Same(t, "the task", r.Wait(id).Status, task.Succeeded)
	before := r.Run("tasks", "diff", id)
	disk.cutPower(r)
	rig.Same(t, "the diff", r.Run("tasks", "diff", id), before)

	r.Run("tasks", "land", "--wait", id)
	disk.cutPower(r)
	rig.Same(t, "the user's files", user.Files(),
		gitrepo.Files{"a.txt": "one\nmore\n", "src/b.txt": "two\n", "c.txt": "new\n"})
	rig.Same(t, "what differs from the branch", user.Sh("git fsck --no-dangling && git status --short"), "")
}

func TestARetryAfterAPowerCutFindsTheFilesThatItDidNotTouch(t *testing.T) {
	disk, r, user := onExt4(t)
	tried := filepath.Join(t.TempDir(), "tried")
	id := r.Start("run", "--worktree", "--retry", "1", "--setup", "echo made > built", "--",
		"[ -e '"+tried+"' ] || { touch '"+tried+"'; sleep 600; }; cat a.txt src/b.txt built > c.txt; rm built")
	rig.Eventually(t, "the work has begun", func() bool { _, err := os.Stat(tried); return err == nil })
	disk.cutPower(r)
	rig.Same(t, "the task", r.Wait(id).Status, task.Succeeded)
	r.Run("tasks", "land", "--wait", id)
	rig.Same(t, "the user's files", user.Files(),
		gitrepo.Files{"a.txt": "one\n", "src/b.txt": "two\n", "c.txt": "one\ntwo\nmade\n"})
}
