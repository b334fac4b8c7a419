package worktrees_test

import (
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakegithub"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestLandingsTakeTurnsAndAreCheckedOnTheRebasedTree(t *testing.T) {
	w := newWorld(t)
	const check = "ls *.new >> $SCRATCH/seen; echo $(ls *.new) > $SCRATCH/last; touch junk"
	first := w.work("touch 1.new", "--label", "Add the first", "--check", check+"; rm junk")
	second := w.work("touch 2.new", "--check", "test ! -e 1.new || { "+check+"; }")
	w.user.Sh("echo mine > b.txt")

	said := w.Run("tasks", "land", "--wait", short(first), short(second))
	rig.Same(t, "landings that say so", strings.Count(said, "landed on main as "), 2)
	rig.Same(t, "what the last check saw", w.scratch.Read("last"), "1.new 2.new\n")
	rig.Same(t, "the log", w.user.Sh("git log -2 --format='%s, %an' --name-only"),
		"touch 2.new, Robin Tester\n\n2.new\nAdd the first, Robin Tester\n\n1.new")
	rig.Same(t, "the user's edit", w.user.Sh("git status --porcelain; git branch"), "M b.txt\n* main")
	rig.Same(t, "what waits", len(w.review()), 0)

	w.awaitRemoval(short(second))
	rig.Same(t, "the state", w.Show(short(second)).Worktree.State, task.WorktreeLanded)
	rig.Has(t, w.Run("tasks", "diff", "--stat", short(second)), "2.new", "1 file")
	tasks := len(w.Tasks())
	w.Run("tasks", "land", "--wait", short(second))
	rig.Same(t, "tasks after a second land", len(w.Tasks()), tasks)
}

func TestReviewShowsConflictsAndAFailureLeavesTheTarget(t *testing.T) {
	w := newWorld(t)
	left, right := w.work("sed -i.log s/two/left/ a.txt"), w.work("sed -i.log s/two/right/ a.txt")
	needsB := w.work("echo new > new.txt", "--check", "grep -q ^b b.txt")
	overwrites := w.work("echo task > src/c.txt")
	merged := w.work("echo same > same.txt")
	conflicts := func() (all []string) {
		for _, item := range w.review() {
			all = append(all, strings.Join(append(item.Conflicts, item.ConflictsWith...), " "))
		}
		return all
	}
	rig.Same(t, "conflicts", conflicts(), []string{short(right), short(left), "", "", ""})

	w.Run("tasks", "land", "--wait", short(left))
	w.user.Commit("Meanwhile", gitrepo.Files{"b.txt": "changed\n", "same.txt": "same\n"})
	w.user.Write(gitrepo.Files{"src/c.txt": "mine\n"})
	rig.Same(t, "conflicts after a landing", conflicts(), []string{"a.txt", "", ""})
	rig.Same(t, "work that was merged by hand", w.Show(short(merged)).Worktree.State, task.WorktreeLanded)
	rig.Has(t, w.Run("review"), short(right)+" conflicts with main in a.txt")

	before := w.user.Sh("git rev-parse main; git diff")
	w.refuses("it conflicts with main in a.txt", "tasks", "land", "--wait", short(right))
	w.refuses("check failed, exit 1", "tasks", "land", "--wait", "--force", short(needsB))
	w.refuses("would overwrite your uncommitted edits to src/c.txt", "tasks", "land", "--wait", short(overwrites))
	rig.Same(t, "the target", w.user.Sh("git rev-parse main; git diff"), before)
	rig.Same(t, "what waits", len(w.review()), 3)
}

func TestALandingFollowsATargetThatMovesAndOutlivesTheGateway(t *testing.T) {
	w := newWorld(t)
	wait, open := w.gate("check")
	done := w.work("echo work > new.txt", "--check",
		"if [ -e $SCRATCH/landing ]; then "+wait+"; ls > $SCRATCH/seen; fi")
	w.scratch.Write(gitrepo.Files{"landing": ""})
	landing := w.Start("tasks", "land", short(done))
	w.awaitGate("check")
	rig.Same(t, "a second land", w.Start("tasks", "land", short(done)), landing)
	w.user.Commit("Meanwhile", gitrepo.Files{"later.txt": "later\n"})
	w.KillGateway()
	open()

	rig.Same(t, "status", w.Wait(landing).Status, task.Succeeded)
	rig.Has(t, w.scratch.Read("seen"), "later.txt", "new.txt")
	rig.Same(t, "commits", w.user.Sh("git rev-list --count main"), "3")
	w.refuses("is a landing", "tasks", "rerun", landing)
}

func TestAnActionOnACommitLapsesWhenTheWorkChanges(t *testing.T) {
	w := newWorld(t)
	done := w.work("echo seen > new.txt")
	id, seen := short(done), done.Worktree.Commit
	w.user.At(done.Worktree.Path).Write(gitrepo.Files{"new.txt": "by hand\n"})
	w.refuses("has changed since it was shown", "tasks", "land", "--commit", seen, id)
	w.refuses("has changed since it was shown", "tasks", "discard", "--commit", seen, id)

	diff, err := w.Client().Diff(t.Context(), id, api.DiffQuery{})
	rig.Same(t, "the error", err, nil)
	rig.Has(t, string(diff.Patch), "+by hand")
	w.Run("tasks", "land", "--wait", "--commit", diff.Commit[:8], "-m", "My words", id)
	rig.Same(t, "the commit", w.user.Sh("git log -1 --format=%B; cat new.txt"), "My words\n\nby hand")
}

func TestAPullRequestIsOpenedOnce(t *testing.T) {
	w := newWorld(t)
	id := short(w.work("echo work > new.txt", "--label", "Add a file"))
	github := fakegithub.Attach(t, w.user)
	w.Env = append(w.Env, github.Env...)
	github.DropNextAnswer()
	w.refuses("gh: ", "tasks", "land", "--pr", "--wait", id)
	for range 2 {
		rig.Has(t, w.Run("tasks", "land", "--pr", "--wait", id), "/pull/1")
	}
	requests := github.PullRequests()
	rig.Same(t, "pull requests", len(requests), 1)
	shown := w.Show(id).Worktree
	rig.Same(t, "the worktree", []string{string(shown.State), shown.PullRequest}, []string{"proposed", requests[0].URL})
	rig.Same(t, "what was pushed", github.Remote.Sh("git log -1 --format=%s "+shown.Branch), "Add a file")
	rig.Same(t, "commits on the target", w.user.Sh("git rev-list --count main"), "1")
}

func TestDiscardedAndPrunedWorkComesBack(t *testing.T) {
	w := newWorld(t)
	w.Config(settings + "retention = \"1ms\"\nsweep_every = \"1h\"\n")
	done := w.work("echo work > new.txt; echo findings > report.log", "--check", "test -s report.log")
	id, checkout := string(done.ID), w.user.At(done.Worktree.Path)
	w.Run("tasks", "maintenance", "--apply")
	rig.Same(t, "tasks after pruning", len(w.Tasks()), 0)
	rig.Has(t, w.Run("tasks", "diff", id), "+work")

	shell := exec.CommandContext(t.Context(), "sleep", "600")
	shell.Dir = checkout.Dir
	rig.Same(t, "the start's error", shell.Start(), nil)
	w.refuses("is working in it", "tasks", "discard", id)
	rig.Same(t, "what waits", len(w.review()), 1)
	_ = shell.Process.Kill()
	_ = shell.Wait()

	for range 2 {
		rig.Has(t, w.Run("tasks", "discard", id), "errand worktrees restore "+short(done))
	}
	rig.Same(t, "the checkout is there", exists(checkout.Dir), false)
	rig.Same(t, "branches", w.user.Sh("git branch; git reflog expire --expire=now --all; git gc -q --prune=now"),
		"* main")
	rig.Has(t, w.Run("worktrees"), short(done), "discarded", "removed")
	w.refuses("errand worktrees restore", "worktrees", "path", id)
	w.refuses("was discarded", "tasks", "land", id)

	rig.Same(t, "the path", strings.TrimSpace(w.Run("worktrees", "restore", id)), checkout.Dir)
	rig.Same(t, "the files", checkout.Read("new.txt")+checkout.Read("report.log"), "work\nfindings\n")
	rig.Same(t, "the branch", w.user.Sh("git show errand/"+short(done)+":new.txt"), "work")
	rig.Has(t, w.Run("tasks", "land", "--wait", id), "check passed")
}

func TestATaskIsNotRemovedWhileItsWorkWaitsToLand(t *testing.T) {
	w := newWorld(t)
	id := string(w.work("echo work > new.txt").ID)
	rig.Has(t, w.Try("rm", id).Stderr, "not landed yet")
	w.Run("tasks", "discard", id)
	w.Run("rm", id)
	w.Run("worktrees", "restore", id)
	rig.Has(t, w.Run("tasks", "diff", id), "+work")
}

func TestReviewShowsTheCheckOfTheWorkAsItIsNow(t *testing.T) {
	w := newWorld(t)
	work := w.work("echo new > new.txt", "--check", "grep -q ^b b.txt")
	rig.Same(t, "at first", w.review()[0].Check.Status, task.CheckPassed)
	w.user.Commit("Meanwhile", gitrepo.Files{"b.txt": "changed\n"})
	landing := w.Wait(w.Start("tasks", "land", short(work)))
	rig.Same(t, "after the landing's check", w.review()[0].Check.Status, task.CheckFailed)
	rig.Has(t, w.Run("digest"), "Failed (1)")

	w.user.At(work.Worktree.Path).Write(gitrepo.Files{"b.txt": "b again\n"})
	rig.Same(t, "after an edit", w.review()[0].Check.Status, task.CheckOutdated)
	w.Run("tasks", "land", "--wait", short(work))
	rig.Same(t, "the failed landing is dismissed", w.Show(short(landing)).DismissedAt != 0, true)
	rig.Same(t, "the digest has failures", strings.Contains(w.Run("digest"), "Failed"), false)
}

func TestACheckResultStandsWhileItsFilesDo(t *testing.T) {
	w := newWorld(t)
	work := w.Wait(w.agent("touch bad good", "--worktree", "--check", "test ! -e bad || { echo it is bad; false; }"))
	id, checkout := short(work), w.user.At(work.Worktree.Path)
	check := func() task.Check {
		return *rig.Decode[api.WorktreeList](t, w.Run("worktrees", "--json")).Worktrees[0].Check
	}

	// The scripted agent fails on any prompt that is no script, as the one to mend its work is.
	w.refuses("check failed", "tasks", "land", "--wait", "--force", id)
	w.Until(id, "the agent has given up", func(t task.Task) bool { return t.Worktree.State == task.WorktreeSaved })
	rig.Same(t, "tasks", len(w.Tasks()), 3)
	rig.Same(t, "after the attempt to mend it", check().Status, task.CheckFailed)
	rig.Has(t, check().Output, "it is bad")

	checkout.Sh("rm bad")
	rig.Same(t, "after an edit", w.review()[0].Check.Status, task.CheckOutdated)
	checkout.Sh("touch bad")
	rig.Same(t, "after that is undone", w.review()[0].Check.Status, task.CheckFailed)

	checkout.Sh("rm bad")
	w.Run("tasks", "land", "--wait", "--force", id)
	rig.Same(t, "the reply", w.Wait(w.Start("tasks", "reply", id, "No script")).Status, task.Failed)
	rig.Same(t, "after a reply to what landed", check().Status, task.CheckPassed)
}

func TestAFailureThatAReplyMendedLeavesNoTraceOnceItLands(t *testing.T) {
	w := newWorld(t)
	first := w.Wait(w.agent("echo 1 > new.txt", "--worktree", "--label", "Add it", "--check", "grep -q 2 new.txt"))
	rig.Same(t, "the first status", first.Status, task.Failed)
	w.Wait(w.Start("tasks", "reply", short(first), "sh echo 2 > new.txt\nsay mended"))
	rig.Has(t, w.Run("digest"), "Waits for review (1)\n- "+short(first))

	w.Run("tasks", "land", "--wait", short(first))
	rig.Has(t, w.user.Sh("git log -1 --format=%B"), "mended\n\nErrand-Task")
	rig.Same(t, "the digest has failures", strings.Contains(w.Run("digest"), "Failed"), false)
}

func TestConflictsThatAnAgentLeavesAreInReviewAndDoNotLand(t *testing.T) {
	w := newWorld(t)
	var told atomic.Value
	_, agent := w.Model(model.OpenAI, func(r fakemodel.Request) fakemodel.Reply {
		told.Store(r.News())
		return fakemodel.Say("Done.")
	})
	w.Config(agent + settings)
	id := w.Start("spawn", "--worktree", "--setup", "echo task | tee a.txt b.txt", "--check", "true", "Look")
	awaitSave := func() {
		w.Until(id, "it is saved", func(t task.Task) bool { return t.Worktree.State == task.WorktreeSaved })
	}
	w.Wait(id)
	awaitSave()
	rig.Same(t, "the check", w.review()[0].Check.Status, task.CheckPassed)
	w.user.Sh("echo user > a.txt; git rm -q b.txt; git commit -qam Meanwhile")
	w.refuses("it conflicts with main in a.txt", "tasks", "land", "--wait", id)
	awaitSave()

	rig.Has(t, fmt.Sprint(told.Load()), `"b.txt": CONFLICT (modify/delete)`, "git checkout COMMIT -- PATH")
	rig.Same(t, "conflicts", w.review()[0].Conflicts, []string{"a.txt", "b.txt"})
	w.refuses("conflicts are left in b.txt", "tasks", "land", "--force", id)
}
