package ui_test

import (
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakegithub"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// reviewer is a world whose commands are run in a user's repository.
type reviewer struct {
	world
	repo *gitrepo.Repo
	// scratch is a directory outside the repository, which work finds in $SCRATCH.
	scratch *gitrepo.Repo
}

func startReviewing(t *testing.T, width int, files gitrepo.Files) reviewer {
	t.Parallel()
	r := reviewer{world: world{Rig: rig.New(t)}, repo: gitrepo.New(t, files)}
	r.scratch, r.Dir = r.repo.At(r.Dir), r.repo.Dir
	r.Env = append(r.Env, "GIT_CONFIG_NOSYSTEM=1", "SCRATCH="+r.scratch.Dir,
		"FAKEAGENT_PROMPTS="+filepath.Join(r.scratch.Dir, "prompts"))
	r.Config("")
	r.openBrowser(t, width)
	return r
}

// agentDoes runs the scripted coding agent in a new worktree, to its end.
func (r reviewer) agentDoes(label, script string, flags ...string) task.Task {
	r.t.Helper()
	spawn := append([]string{"spawn", "--acp", "fake", "--worktree", "--label", label}, flags...)
	return r.Wait(r.Start(append(spawn, script)...))
}

// commandDoes runs a shell line in a new worktree, to its end.
func (r reviewer) commandDoes(label, line string, flags ...string) task.Task {
	r.t.Helper()
	run := append([]string{"run", "--worktree", "--label", label}, flags...)
	return r.Wait(r.Start(append(run, "--", line+"\n")...))
}

func (r reviewer) openDiff(t task.Task) {
	r.t.Helper()
	r.open("/ui/tasks/" + t.ID.Short() + "/diff")
	r.until(`document.querySelector('.diff-piece').style.length`) // The page's own script has run.
}

func workRow(t task.Task) string { return "#w-" + t.Worktree.Name }

func TestReviewListsTheChangesThatWaitAsTheyCome(t *testing.T) {
	r := startReviewing(t, desk, gitrepo.Files{"a.txt": "a\n", "b.txt": "b\n"})
	r.press(".sidebar a", "Review")
	r.at("/ui/review")
	r.sees("#nothing", "Nothing waits for review", "--worktree")

	const cost = `update {"sessionUpdate":"usage_update","cost":{"amount":0.42,"currency":"USD"}}`
	ready := r.agentDoes("Say <b>left</b>", "sh echo left > a.txt\n"+cost+"\nsay It is left now.", "--check", "true")
	rival := r.commandDoes("Say right", "echo right > a.txt")
	r.repo.Commit("Meanwhile", gitrepo.Files{"b.txt": "the user's\n"})
	stuck := r.commandDoes("Start from before", "echo mine > b.txt", "--base", ready.Worktree.Base)
	failed := r.agentDoes("Break it", "sh touch broken\nsay Done.", "--check", "echo 2 tests fail; false")
	r.sees(workRow(ready), "Ready", "Say <b>left</b>", "It is left now.", "+1 −1", "1 file", "Check passed", "$0.42")
	r.sees(workRow(rival), "No check", "Conflicts with “Say <b>left</b>”")
	r.sees(workRow(stuck), "Conflicts with main in b.txt")
	r.sees(workRow(failed), "Check failed", "2 tests fail")
	r.sees("#totals", "4 changes wait", "2 ready to land")
	r.inspect("review")

	r.resize(narrow)
	r.inspect("review")
	rig.Same(t, "the entries of the navigation that fit", eval[int](r.tab, `[...document.querySelectorAll('.sidebar a')]
		.filter(a => a.offsetWidth >= 44 && a.scrollWidth <= a.clientWidth && a.scrollHeight <= a.clientHeight)
		.length`), 6)

	r.press(workRow(failed)+" .title", "")
	r.at("/diff")
	r.sees("#check-output", "2 tests fail")
	r.sees("#land", "Land anyway")
	r.press("#discard", "")
	r.sees(".decision", "Discarded", "Restore brings it back")
	r.open("/ui/review")
	r.press("#decided button", "Restore")
	r.sees("#waiting "+workRow(failed), "Check failed")
}

func TestOnlyTheCommitThatIsShownLands(t *testing.T) {
	r := startReviewing(t, desk, gitrepo.Files{"a.txt": "a\n"})
	const check = "until [ ! -e $SCRATCH/hold ]; do sleep 0.05; done"
	work := r.agentDoes("Edit a", "sh echo seen > a.txt\nsay I made it **seen**.", "--check", check)
	r.open("/ui/tasks/" + string(work.ID))
	r.press("#open-diff", "")
	r.at("/diff")
	r.sees("#answer strong", "seen")

	for _, edit := range []struct{ button, before, after string }{
		{"#discard", "seen", "by hand"}, {"#land", "by hand", "by hand again"},
	} {
		r.keepStale(edit.button)
		r.repo.At(work.Worktree.Path).Write(gitrepo.Files{"a.txt": edit.after + "\n"})
		r.press("#stale-button", "")
		r.sees("#toast", "has changed since it was shown")
		r.sees("#newer", "There is a newer change")
		rig.Same(t, "the lines on show", r.texts(".added code"), []string{edit.before})
		r.lacks("#land", "")
		r.press("#show-newer", "")
		r.sees(".added code", edit.after)
		r.at("/diff")
	}
	r.sees("#check", "Check outdated")
	r.sees(".decision", "Unchecked")
	rig.Same(t, "the target", r.repo.Read("a.txt"), "a\n")

	r.scratch.Write(gitrepo.Files{"hold": ""})
	r.repo.Commit("Meanwhile", gitrepo.Files{"b.txt": "b\n"})
	r.press("#land", "")
	r.sees("#toast", "Landing “Edit a”")
	r.sees(".decision", "Landing", "Follow the landing")
	r.scratch.Sh("rm hold")
	r.sees(".decision", "Landed on main as ")
	r.sees(".decision", "Landed on main as "+r.repo.Sh("git rev-parse main")[:8])
	r.sees("#check", "Check passed")
	rig.Same(t, "the target", r.repo.Read("a.txt"), "by hand again\n")
}

func TestALandingThatFailsSaysWhyAndAPullRequestIsLinked(t *testing.T) {
	r := startReviewing(t, phone, gitrepo.Files{"a.txt": "a\n", "b.txt": "b\n"})
	r.Env = append(r.Env, fakegithub.Attach(t, r.repo).Env...)
	conflicting := r.commandDoes("Edit a", "echo task > a.txt")
	needsB := r.commandDoes("Add c", "echo c > c.txt", "--check", "grep -q ^b b.txt || { echo b has gone; false; }")
	r.repo.Commit("Meanwhile", gitrepo.Files{"a.txt": "user\n", "b.txt": "other\n"})

	r.openDiff(needsB)
	r.press("#land", "")
	r.sees("#not-landed", "It did not land", "heck failed", "b has gone")

	r.openDiff(conflicting)
	r.sees("#conflicts", "Conflicts with main in a.txt")
	r.lacks("button.gutter", "") // A command takes no comments.
	r.press("#land", "")
	r.sees("#not-landed", "conflicts with main in a.txt")
	r.inspect("not-landed")
	r.press("#propose", "")
	r.sees("#pull-request", "/pull/1")
	r.lacks("#not-landed", "")
	r.open("/ui/review")
	r.sees(`#proposed a[href$="/pull/1"]`, "Pull request")
	rig.Same(t, "commits on the target", r.repo.Sh("git rev-list --count main"), "2")

	// The scripted agent fails when it is asked to resolve the conflict, as that prompt is no script.
	marked := r.agentDoes("Edit a too", "sh echo agent > a.txt\nsay Done.", "--base", "main~")
	r.Wait(r.Start("tasks", "land", marked.ID.Short()))
	r.Until(marked.ID.Short(), "it waits", func(t task.Task) bool { return t.Worktree.State == task.WorktreeSaved })
	r.openDiff(marked)
	r.sees("#not-landed", "conflicts with main in a.txt")
	r.lacks("#not-landed", "land it again")
	r.sees("#conflicts", "It cannot land until that is resolved")
	r.sees(".added", "<<<<<<< main", ">>>>>>> this-task")
	rig.Same(t, "the buttons", r.texts(".decision button"), []string{"Discard"})
}
