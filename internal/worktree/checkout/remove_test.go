package checkout_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/worktree/checkout"
)

func TestRemove_KeepsWhatGitCannotGiveBack(t *testing.T) {
	t.Parallel()
	const commit = "git -c user.name=a -c user.email=a@b commit -qam work"
	for reason, script := range map[string]string{
		"nested is a git repository of its own":          "git init -q nested; echo work > nested/file",
		"huge is larger than 100 MiB":                    "dd if=/dev/zero of=huge bs=1 count=0 seek=104857601",
		"the submodule lib has changes of its own":       "cd lib; echo work > lib.txt; " + commit,
		"the submodule lib/inner has changes of its own": "echo work > lib/inner/deep.txt",
	} {
		t.Run(reason, func(t *testing.T) {
			w := opened(t, withSubmodule(t))
			w.task.Sh(script)
			const state = "git status --porcelain; git submodule status --recursive"
			before := w.task.Sh(state)
			_, err := w.Remove(t.Context())
			if kept, ok := errors.AsType[*checkout.KeptError](err); !ok || kept.Reason != reason {
				t.Fatalf("error = %v", err)
			}
			check(t, w.Discard(t.Context()))
			want(t, "it exists after a discard", w.Exists(), false)
			w.open()
			want(t, "its state after a restore", w.task.Sh(state), before)
		})
	}
}

func TestRemove_WaitsForAProcessThatWorksThere(t *testing.T) {
	w := newWorld(t)
	shell := exec.CommandContext(t.Context(), "sleep", "600")
	shell.Dir = filepath.Join(w.Path(), "src")
	check(t, shell.Start())
	wantError(t, w.Discard(t.Context()), fmt.Sprintf("process %d is working in it", shell.Process.Pid))
	check(t, shell.Process.Kill())
	_ = shell.Wait()
	check(t, w.Discard(t.Context()))
}

func TestPurge_LeavesNothingAndFollowsNoLink(t *testing.T) {
	w := newWorld(t)
	w.task.Sh("echo work > b.txt; ln -s " + w.user.Dir + " link; mkdir -p build/ro; ln -s " + w.user.Dir +
		" build/ro/link; chmod 500 build/ro build")
	before := w.user.Files()
	check(t, w.Discard(t.Context()))
	check(t, w.Purge(t.Context(), true))
	want(t, "refs", w.user.Sh("git for-each-ref --format='%(refname)'"), "refs/heads/main")
	want(t, "the user's files", cmp.Diff(before, w.user.Files()), "")
	_, err := os.Stat(w.Dir)
	want(t, "its directory is gone", os.IsNotExist(err), true)
}

func TestOpen_BringsBackACheckoutThatWasDeleted(t *testing.T) {
	w := newWorld(t)
	w.task.Commit("Step", gitrepo.Files{"a.txt": "committed\n"})
	w.task.Write(gitrepo.Files{"b.txt": "not committed\n"})
	saved, before := w.save(), w.task.Files()
	check(t, os.RemoveAll(w.Dir))
	want(t, "a save with no checkout", w.save().Commit, saved.Commit)
	w.open()
	want(t, "the difference", cmp.Diff(before, w.task.Files()), "")
	want(t, "the next save", w.save().Commit, saved.Commit)
}

// taskSteps are things that a task may do. $F and $G are paths, and $N is a number that no other step has.
var taskSteps = []string{
	`mkdir -p "$(dirname "$F")"; echo $N > "$F"`, `mkdir -p "$(dirname "$F")"; echo $N > "$F"`, `echo $N >> "$F"`,
	`rm -rf "$F"`, `mv "$F" "$G"`, `chmod +x "$F"`, `rm -rf "$F"; ln -s "$G" "$F"`,
	`rm -rf "$F"; mkdir -p "$F"; echo $N > "$F/in"`, `rm -rf src; echo $N > src`, `rm -rf src; ln -s build src`,
	`echo "$F" >> .gitignore`, `rm .gitignore`, `git add -A`, `git add -f -- "$F"`, `git add -N -- "$F"`,
	`git rm -rq --cached -- "$F"`, `git update-index --skip-worktree -- "$F"`, `git add -A; git commit -qm $N`,
	`echo $N > a.txt; git commit -qam $N`, `git commit -qa --amend -m $N`, `git stash -qu`, `git reset -q --hard HEAD~`,
	`git checkout -q -b b$N`, `git checkout -q --detach`, `git checkout -q main`, `git checkout -q --orphan o$N`,
	`git merge -q errand/task`, `git rebase -q main`, `git gc -q`, `git init -q "$F"`, `git init -q src`,
}

var taskPaths = []string{"a.txt", "b.txt", "src/c.txt", "src/new é", "run.log", "build/out", "new/deep/x", "-n", ":a*"}

// gitState describes all that a task's git knows, and reads every object that this leads to.
const gitState = `git for-each-ref refs/heads; git stash list; cat .git/HEAD; git ls-files --stage
	git rev-list --objects --all --reflog --indexed-objects | sort`

func TestNoWorkIsEverLost(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		user := gitrepo.New(t, gitrepo.Files{
			"a.txt": "a\n", "b.txt": "b\n", "src/c.txt": "c\n", ".gitignore": "*.log\nbuild/\n",
		})
		w, ctx := opened(t, user), t.Context()
		same := func(what, difference string) {
			if difference != "" {
				rt.Fatalf("%s:\n%s", what, difference)
			}
		}
		for round := range 2 {
			var script strings.Builder
			for i := range rapid.IntRange(3, 12).Draw(rt, "steps") {
				path := rapid.SampledFrom(taskPaths)
				fmt.Fprintf(&script, "F='./%s' G='./%s' N=%d%d; (%s) || true\n", path.Draw(rt, "F"), path.Draw(rt, "G"),
					round, i, rapid.SampledFrom(taskSteps).Draw(rt, "step"))
			}
			w.task.Sh(script.String())
			files, state := w.task.Files(), w.task.Sh(gitState)

			saved, err := w.Save(ctx)
			if err != nil {
				rt.Fatalf("save: %v", err)
			}
			if len(saved.Unsaved) == 0 {
				same("the branch differs from the files", differenceFrom(w, saved.Commit))
			}
			if rapid.Bool().Draw(rt, "discard") {
				err = w.Discard(ctx)
			} else {
				_, err = w.Remove(ctx)
			}
			isKept := len(saved.Unsaved) > 0 && errors.As(err, new(*checkout.KeptError))
			if err != nil && !isKept {
				rt.Fatalf("remove: %v", err)
			}
			user.Sh("git reflog expire --expire=now --all; git gc -q --prune=now")
			if _, err := w.Open(ctx); err != nil {
				rt.Fatalf("restore: %v", err)
			}
			same("the files came back changed", cmp.Diff(files, w.task.Files()))
			same("its git came back changed", cmp.Diff(state, w.task.Sh(gitState)))
			again, err := w.Save(ctx)
			same("the next save differs", cmp.Diff(saved.Commit+"<nil>", again.Commit+fmt.Sprint(err)))
		}
		same("the user's checkout changed", user.Sh("git status --porcelain; git stash list; git fsck --no-dangling"))
	})
}

// differenceFrom compares a commit with the files that the task's own git does not ignore.
func differenceFrom(w *world, commit string) string {
	unpacked := w.user.At(w.t.TempDir())
	w.user.Sh("git archive " + commit + " | tar -xC " + unpacked.Dir)
	files := w.task.Files()
	ignored := w.task.Sh("git ls-files -z --others --ignored --exclude-standard 2>/dev/null")
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.Contains("\x00"+ignored, "\x00"+name+"\x00") })
	return cmp.Diff(files, unpacked.Files())
}
