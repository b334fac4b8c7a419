package seams_test

import (
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// inGitHelper are the points that a shim's helper reaches. The shim starts another.
var inGitHelper = points{
	seam.CheckoutFilled, seam.CheckoutCommitted, seam.CheckoutMoved, seam.LandingChecked, seam.TargetMoved,
}

const writesWork = "echo ran >> ~/effects; echo work > new.txt; echo notes > notes.log"

// inRepository has the world's commands run in a repository, which is not its home directory.
func (w *world) inRepository() (user *gitrepo.Repo, in []string) {
	user = gitrepo.New(w.T, gitrepo.Files{"a.txt": "a\n", ".gitignore": "*.log\n"})
	w.Env = append(w.Env, "GIT_CONFIG_NOSYSTEM=1")
	return user, []string{"run", "--worktree", "--cwd", user.Dir, "--check", "test -s new.txt"}
}

func workIsSaved(w *world) {
	user, run := w.inRepository()
	w.arm()
	id := w.Start(append(run, "--", writesWork)...)
	w.restart()
	done := w.Wait(id)
	w.did("ran")
	rig.Same(w.T, "it is lost", done.Status == task.Lost, w.point == seam.WorkEnded)
	rig.Same(w.T, "the state", done.Worktree.State, task.WorktreeSaved)
	rig.Same(w.T, "the branch", user.Sh("git diff --name-only main "+done.Worktree.Branch), "new.txt")
}

func workLandsOnce(w *world) {
	user, run := w.inRepository()
	id := w.Start(append(run, "--", writesWork)...)
	w.Wait(id)
	user.Commit("Meanwhile", gitrepo.Files{"later.txt": "later\n"})
	user.Write(gitrepo.Files{"a.txt": "mine\n"})
	w.arm()
	landing := w.Start("tasks", "land", id)
	w.restart()
	if w.Wait(landing).Status == task.Failed { // The rebase was finished, so the work is another commit now.
		rig.Same(w.T, "the point", w.point, seam.CheckoutMoved)
		rig.Same(w.T, "commits after the failure", user.Sh("git rev-list --count main"), "2")
		w.Run("tasks", "land", "--wait", id)
	}
	landed := w.Until(id, "its checkout is removed", func(t task.Task) bool { return t.Worktree.Removed })
	rig.Same(w.T, "the state", landed.Worktree.State, task.WorktreeLanded)
	rig.Same(w.T, "the target", user.Sh("git rev-list --count main; git diff --name-only main~ main"), "3\nnew.txt")
	rig.Same(w.T, "the user's checkout", user.Sh("git status --porcelain; git branch"), "M a.txt\n* main")
}

func discardIsFinishedAndCanBeUndone(w *world) {
	user, run := w.inRepository()
	id := w.Start(append(run, "--", writesWork)...)
	checkout := user.At(w.Wait(id).Worktree.Path)
	w.arm()
	w.Run("tasks", "discard", id)
	w.restart()
	w.Until(id, "its checkout is removed", func(t task.Task) bool { return t.Worktree.Removed })
	rig.Same(w.T, "branches", user.Sh("git branch"), "* main")
	w.Run("worktrees", "restore", id)
	rig.Same(w.T, "the files", checkout.Read("new.txt")+checkout.Read("notes.log"), "work\nnotes\n")
}
