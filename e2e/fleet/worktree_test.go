package fleet_test

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestWorkInAWorktreeStaysOnItsNode(t *testing.T) {
	f := newFleet(t)
	user := gitrepo.New(t, gitrepo.Files{".gitignore": "*.log\n"})
	f.dir = user.Dir
	desk, builder := f.start("desk", patient), f.start("builder", patient)
	const failsOnce = "test -e tried.log || { touch tried.log; false; }"
	spawn := []string{
		"spawn", "--acp", "fake", "--session", "s", "--retry", "1", "--check", failsOnce,
	}

	first := desk.Wait(
		desk.Start(append(spawn, "--worktree", "--on", "builder", "sh echo $WHERE > n.txt\nsay done")...))
	id := first.ID.Short()
	rig.Has(t, first.Dir, builder.Root)
	rig.Same(t, "attempts", first.Attempt, 2)
	rig.Same(t, "the retry's node", first.Node, "builder")
	second := desk.Wait(desk.Start(append(spawn, "sh echo last >> n.txt\nsay done")...))
	rig.Same(t, "the follow-up", []string{second.Node, second.Worktree.Name}, []string{"builder", id})
	rig.Has(t, desk.Run("review"), id, "it is on the node builder")
	rig.Has(t, desk.Try("tasks", "diff", id).Stderr, "is on the node builder")

	landing := desk.Wait(desk.Start("tasks", "land", id))
	rig.Same(t, "the landing", []string{landing.Node, string(landing.Status)}, []string{"builder", "succeeded"})
	rig.Same(t, "what landed", user.Read("n.txt"), "builder\nlast\n")

	other := builder.Wait(builder.Start("run", "--worktree", "--", "touch other"))
	desk.Run("tasks", "discard", other.ID.Short())
	desk.Until(other.ID.Short(), "its node has removed it", func(t task.Task) bool { return t.Worktree.Removed })
	rig.Same(t, "branches", user.Sh("git branch"), "* main")
}
