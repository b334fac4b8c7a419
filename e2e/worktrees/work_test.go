package worktrees_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestATaskWorksApartAndItsWorkIsSaved(t *testing.T) {
	w := newWorld(t)
	w.user.Commit("Set up", gitrepo.Files{
		".errand.toml":     "\ufeffsetup = '''\r\necho preparing\r\npwd > setup.log'''\r\n",
		".worktreeinclude": "keys.log\n",
	})
	w.user.Write(gitrepo.Files{"b.txt": "mine\n", "keys.log": "key\n"})
	w.Dir = filepath.Join(w.user.Dir, "src")
	started := w.Try("spawn", "--acp", "fake", "--worktree", "--check", "test -s ../setup.log && test -s ../keys.log",
		"sh cat ../b.txt >> c.txt; echo more >> ../c_test.go; git commit -qm Step c.txt\nsay done")
	rig.Has(t, started.Stderr, "starts without your uncommitted edits to b.txt")

	done := w.Wait(strings.TrimSpace(started.Stdout))
	id := short(done)
	rig.Same(t, "status", done.Status, task.Succeeded)
	rig.Same(t, "changes", done.Changes, &task.Changes{Files: 2, Additions: 2, TestFiles: 1})
	rig.Same(t, "the check", done.Check.Status, task.CheckPassed)
	rig.Same(t, "the worktree", []string{
		done.Worktree.Branch, done.Worktree.Base, string(done.Worktree.State), done.Dir,
	},
		[]string{"errand/" + id, w.user.Sh("git rev-parse main"), "saved", done.Worktree.Path + "/src"})
	rig.Same(t, "the branch", w.user.Sh("git show errand/"+id+":src/c.txt"), "c\nb")
	rig.Same(t, "the user's status", w.user.Sh("git status --porcelain"), "M b.txt")
	rig.Has(t, w.Run("tasks", "logs", id), "[errand: set-up: ", "preparing")
	rig.Has(t, w.Run("tasks", "wait", id), "[2 files, +2 -0, edits tests; check passed; cost unknown]")
	rig.Has(t, w.Run("tasks", "diff", "--stat", id), "src/c.txt", "2 files, +2 -0")
	rig.Same(t, "the path", strings.TrimSpace(w.Run("worktrees", "path", id)), done.Worktree.Path)

	w.scratch.Write(gitrepo.Files{"patch": w.Try("tasks", "diff", id).Stdout})
	w.user.Sh("git apply " + w.scratch.Dir + "/patch")
	rig.Same(t, "the patched file", w.user.Read("src/c.txt"), "c\nb\n")

	again := w.Wait(w.Start("tasks", "rerun", id))
	rig.Same(t, "a rerun's branch", again.Worktree.Branch, "errand/"+short(again))
}

func TestWorkIsSavedHoweverTheAttemptEnds(t *testing.T) {
	t.Parallel()
	for status, end := range map[task.Status]func(w world, id string){
		task.Cancelled: func(w world, id string) { w.Run("tasks", "cancel", id) },
		task.Lost:      func(w world, id string) { rig.Kill(w.T, w.Shim(id, 1)) },
		task.Failed: func(w world, _ string) {
			w.KillGateway()
			w.scratch.Write(gitrepo.Files{"end": ""})
		},
	} {
		t.Run(string(status), func(t *testing.T) {
			w := newWorld(t)
			wait, _ := w.gate("end")
			id := w.Start("run", "--worktree", "--check", "true", "--", "echo work > new.txt; "+wait+"; exit 1")
			w.awaitGate("end")
			rig.Has(t, w.Run("tasks", "diff", id), "+work")
			w.refuses("still at work", "tasks", "land", id)
			w.refuses("still at work", "tasks", "discard", id)
			end(w, id)

			ended := w.Wait(id)
			rig.Same(t, "status", ended.Status, status)
			rig.Same(t, "the check", ended.Check.Status, task.CheckSkipped)
			rig.Same(t, "changes", ended.Changes, &task.Changes{Files: 1, Additions: 1})
			rig.Same(t, "the branch", w.user.Sh("git show "+ended.Worktree.Branch+":new.txt"), "work")
			w.refuses("only with --force", "tasks", "land", id)
			w.Run("tasks", "land", "--force", "--wait", id)
			rig.Same(t, "what landed", w.user.Read("new.txt"), "work\n")
		})
	}
}

func TestARetryGoesOnInTheSameTreeAfterOneSetUp(t *testing.T) {
	w := newWorld(t)
	done := w.work("echo again >> n.txt", "--setup", "echo ran >> $SCRATCH/setups", "--retry", "1",
		"--check", "test $(wc -l < n.txt) = 2")
	rig.Same(t, "the outcome", []string{string(done.Status), string(done.Check.Status)},
		[]string{"succeeded", "passed"})
	rig.Same(t, "set-ups", w.scratch.Read("setups"), "ran\n")
}

func TestAChecksStatusShowsWithoutAWorktree(t *testing.T) {
	w := newWorld(t)
	for check, status := range map[string]task.CheckStatus{"true": task.CheckPassed, "false": task.CheckFailed} {
		done := w.Wait(w.Start("run", "--check", check, "--", "true"))
		rig.Same(t, "the check", done.Check, &task.Check{Command: check, Status: status})
	}
	rig.Same(t, "no check", w.Wait(w.Start("run", "--", "true")).Check, nil)
}

func TestWhatCannotWorkSaysWhy(t *testing.T) {
	w := newWorld(t)
	run := func(says string, flags ...string) {
		t.Helper()
		w.refuses(says, append(append([]string{"run", "--worktree"}, flags...), "--", "touch $SCRATCH/ran")...)
	}
	run("is not in a git repository", "--cwd", w.scratch.Dir)
	run("has no commits", "--cwd", gitrepo.New(t, nil).Dir)
	run(`the base "nowhere" is not a branch`, "--base", "nowhere")
	run("git is not installed", "--env", "PATH="+t.TempDir())
	run("are for a worktree", "--worktree=false", "--base", "main")
	run(".errand.toml line 1", "--cwd", gitrepo.New(t, gitrepo.Files{".errand.toml": "set_up = 'make'"}).Dir)
	rig.Same(t, "tasks", len(w.Tasks()), 0)

	failed := w.work("touch $SCRATCH/ran", "--setup", "echo no such package; exit 4")
	rig.Same(t, "the error", failed.Error, "set-up failed, exit 4: no such package")
	rig.Same(t, "the work ran", exists(w.scratch.Dir+"/ran"), false)
	w.refuses("has no changes to land", "tasks", "land", short(failed))
	rig.Same(t, "branches", w.user.Sh("git branch"), "* main")

	w.user.Sh("git checkout -q --detach")
	detached := short(w.work("echo work > new.txt"))
	w.refuses("came from no branch", "tasks", "land", detached)
	w.Run("tasks", "land", "--wait", "--onto", "main", detached)
	rig.Same(t, "what landed", w.user.Sh("git show main:new.txt"), "work")
}

func TestARepositoryThatMovesCanBeFoundAgain(t *testing.T) {
	w := newWorld(t)
	wait, open := w.gate("moved")
	id := w.Start("run", "--worktree", "--", "echo work > new.txt; "+wait)
	w.awaitGate("moved")
	moved := w.user.At(w.user.Dir + "-moved")
	rig.Same(t, "the rename's error", os.Rename(w.user.Dir, moved.Dir), nil)
	w.Dir = moved.Dir
	open()

	rig.Same(t, "the state", w.Wait(id).Worktree.State, task.WorktreeUnsaved)
	rig.Has(t, w.Run("tasks", "wait", id), "its work is not saved")
	rig.Has(t, w.Run("review"), "not saved", "has moved", "errand worktrees restore")
	w.refuses("has moved", "tasks", "land", id)
	w.Run("tasks", "maintenance", "--apply")
	w.Run("worktrees", "restore", id)
	w.Run("tasks", "land", "--wait", id)
	rig.Same(t, "what landed", moved.Read("new.txt"), "work\n")
}

func TestAgentsTakeTurnsInPlaceAndEachHasItsDiff(t *testing.T) {
	w := newWorld(t)
	w.user.Write(gitrepo.Files{"b.txt": "mine\n"})
	wait, open := w.gate("first")
	const child = `errand spawn --wait --acp fake "sh echo child > child.txt"`
	first := w.agent("echo first > first.txt; " + wait + "; " + child + " & " + child + "; wait")
	w.awaitGate("first")
	w.Dir = filepath.Join(w.user.Dir, "src")
	cancelled, second := w.agent("true"), w.agent("echo second > c.txt")
	w.Until(second, "it waits", func(t task.Task) bool {
		return t.WaitingFor == "its turn in the checkout "+w.user.Dir
	})
	rig.Same(t, "a reader", w.Wait(w.Start("spawn", "--acp", "fake", "--read-only", "say hi")).Changes, nil)
	rig.Has(t, w.Run("tasks", "diff", first), "+first")
	w.Run("tasks", "cancel", cancelled)
	w.KillGateway()
	open()

	rig.Same(t, "the first's changes", w.Wait(first).Changes, &task.Changes{Files: 2, Additions: 2})
	rig.Same(t, "the second's changes", w.Wait(second).Changes, &task.Changes{Files: 1, Additions: 1, Deletions: 1})
	rig.Lacks(t, w.Run("tasks", "diff", first), "second", "mine")
	w.refuses("its changes are already", "tasks", "land", first)
	rig.Same(t, "refs", w.user.Sh("git for-each-ref --format='%(refname)'"), "refs/heads/main")
}

func TestTheConfigGivesCodingAgentsWorktrees(t *testing.T) {
	w := newWorld(t)
	w.Config(settings + "worktree = true\n")
	has := func(id string) bool { return w.Wait(id).Worktree != nil }
	rig.Same(t, "who has one", []bool{
		has(w.agent("true")), has(w.agent("true", "--worktree=false")), has(w.agent("true", "--cwd", w.scratch.Dir)),
		has(w.Start("run", "--", "true")),
	}, []bool{true, false, false, false})
}

func TestAFollowUpGoesOnInItsWorktreeEvenAfterALanding(t *testing.T) {
	w := newWorld(t)
	first := w.Wait(w.agent("echo first > first.txt", "--worktree", "--session", "s"))
	w.Run("tasks", "land", "--wait", short(first))
	w.awaitRemoval(short(first))

	second := w.Wait(w.agent("cat first.txt > second.txt", "--worktree", "--session", "s"))
	rig.Same(t, "its worktree", second.Worktree.Name, short(first))
	rig.Same(t, "its changes", second.Changes, &task.Changes{Files: 1, Additions: 1})
	w.Run("tasks", "land", "--wait", short(second))
	rig.Same(t, "what landed", w.user.Read("second.txt"), "first\n")
}

func TestAFlowsStepsShareOneWorktreeThroughAResume(t *testing.T) {
	w := newWorld(t)
	w.scratch.Write(gitrepo.Files{"flow.toml": `goal = "Build it"
		worktree = true
		setup = "echo ran >> $SCRATCH/setups"
		[[step]]
		id = "write"
		acp = "fake"
		prompt = "sh echo work > new.txt\nsay done"
		[[step]]
		id = "copy"
		needs = ["write"]
		cwd = "` + w.user.Dir + `/src"
		run = "test -e $SCRATCH/mended && cp ../new.txt copy.txt"
		check = "test -s copy.txt"`})
	id := w.Start("tasks", "flow", "run", "--cwd", w.user.Dir, w.scratch.Dir+"/flow.toml")
	rig.Same(t, "the first run", w.Wait(id).Status, task.Failed)
	w.refuses("did not succeed", "tasks", "land", id)
	w.scratch.Write(gitrepo.Files{"mended": ""})
	resumed := w.Wait(w.Start("tasks", "flow", "resume", id))
	rig.Same(t, "its error", resumed.Error, "")
	rig.Same(t, "its changes", resumed.Changes, &task.Changes{Files: 2, Additions: 2})
	rig.Same(t, "set-ups", w.scratch.Read("setups"), "ran\n")
	rig.Same(t, "the user's status", w.user.Sh("git status --porcelain"), "")

	landing := w.Wait(w.Start("tasks", "land", short(resumed)))
	rig.Same(t, "the landing's check", landing.Check, &task.Check{
		Command: "test -s copy.txt",
		Status:  task.CheckPassed,
	})
	rig.Same(t, "the commit", w.user.Sh("git log -1 --format=%s --name-only"), "Build it\n\nnew.txt\nsrc/copy.txt")
}

func TestEachRunOfAJobHasAWorktree(t *testing.T) {
	w := newWorld(t)
	const secret = "sk-0123456789abcdefghij"
	w.Setenv("MY_API_KEY", secret)
	job := rig.Decode[api.Job](t, w.Run("cron", "add", "--json", "--every", "1d", "--worktree",
		"--setup", "echo "+secret+" > key.log", "--command", "wc -c < key.log > new.txt"))
	w.Run("cron", "edit", string(job.ID), "--command", "wc -c < key.log | tr -d ' ' > other.txt")
	w.Run("cron", "run", "--wait", string(job.ID))
	waiting := w.review()
	rig.Same(t, "what waits", len(waiting), 1)
	rig.Same(t, "the file", w.user.Sh("git show "+waiting[0].Branch+":other.txt"), "24")
	rig.Lacks(t, w.Stored(), secret)
}

func TestEachMemberOfABatchHasAWorktree(t *testing.T) {
	w := newWorld(t)
	w.scratch.Write(gitrepo.Files{"items": "x\ny\n"})
	w.Run("run", "--wait", "--worktree", "--each", w.scratch.Dir+"/items", "--", "touch", "{}.new")
	rig.Same(t, "worktrees", strings.Count(w.Run("worktrees", "--json"), `"branch"`), 2)
	waiting := w.review()
	rig.Same(t, "what waits", len(waiting), 2)
	w.Run("tasks", "land", "--wait", waiting[0].Name, waiting[1].Name)
	rig.Same(t, "what landed", w.user.Sh("echo *.new"), "x.new y.new")
}

func TestASandboxCoversTheSetUpTheWorkAndTheCheckOfALanding(t *testing.T) {
	w := newWorld(t)
	need.Program(t, "bwrap")
	escape := "{ touch " + w.user.Dir + "/escaped 2>/dev/null; true; }"
	w.Dir = filepath.Join(w.user.Dir, "src")
	done := w.work("git log -1 && echo work > ../new.txt && git add .. && git commit -qm Work && "+escape,
		"--sandbox", "--setup", "touch ready.log; "+escape, "--check", "test -e ../ready.log && "+escape)
	rig.Same(t, "the error", done.Error, "")
	rig.Same(t, "its commit", w.user.Sh("git log -1 --format=%s "+done.Worktree.Branch), "Work")

	w.user.Commit("Meanwhile", gitrepo.Files{"later.txt": "later\n"})
	landing := w.Wait(w.Start("tasks", "land", short(done)))
	rig.Same(t, "the landing", []bool{landing.Status == task.Succeeded, landing.Sandboxed}, []bool{true, true})
	rig.Same(t, "the user's checkout", w.user.Sh("git status --porcelain; cat new.txt"), "work")
}

func TestAFullDiskLosesNothing(t *testing.T) {
	w := newWorld(t)
	small := w.user.At(t.TempDir())
	checkouts := filepath.Join(w.Root, "worktrees")
	w.scratch.Sh("mkdir " + checkouts)
	for _, dir := range []string{small.Dir, checkouts} {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m,mode=0700"); err != nil {
			need.Skip(t, "cannot mount a tmpfs: "+err.Error())
		}
		t.Cleanup(func() { rig.Same(t, "the unmount's error", syscall.Unmount(dir, syscall.MNT_DETACH), nil) })
	}
	w.user.Sh("cp -a . " + small.Dir)
	w.Dir = small.Dir
	fill := func(dir string) string { return "{ cat /dev/zero > " + dir + "/filler 2>/dev/null; true; }" }

	w.scratch.Sh("set +e; " + fill(checkouts))
	rig.Has(t, strings.ToLower(w.work("true").Error), "its checkout cannot be made", "space")
	w.scratch.Sh("rm " + checkouts + "/filler")

	done := w.work("echo work > new.txt; " + fill(small.Dir))
	rig.Same(t, "the state", done.Worktree.State, task.WorktreeUnsaved)
	rig.Has(t, done.Worktree.Note, "space")
	w.Run("tasks", "maintenance", "--apply")
	w.refuses("cannot land", "tasks", "land", short(done))
	small.Sh("rm filler")
	w.Run("tasks", "land", "--wait", short(done))
	rig.Same(t, "what landed", small.Read("new.txt"), "work\n")
}

func TestARerunOfASandboxedAgentSaysNothingOfApprovals(t *testing.T) {
	w := newWorld(t)
	need.Program(t, "bwrap")
	for flag, mayAsk := range map[string]bool{"--sandbox": false, "--worktree": true} {
		rerun := w.Try("tasks", "rerun", short(w.Wait(w.agent("true", flag))))
		rig.Same(t, "the exit code", rerun.Code, 0)
		rig.Same(t, "the advice with "+flag, strings.Contains(rerun.Stderr, "errand tasks approve"), mayAsk)
	}
}
