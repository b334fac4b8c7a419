package checkout_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/worktree/checkout"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func TestOpen_MakesAWorkingCloneAndLeavesTheUserAlone(t *testing.T) {
	user := newUser(t)
	user.Sh(`git remote add origin https://example.com/o/r.git; git tag -a v1 -m v1
		echo stashed > b.txt; git stash -q; echo staged > b.txt; git add b.txt; echo edited > a.txt`)
	const state = "git status --porcelain; git diff; git diff --cached; git stash list; git branch -v; " +
		"git worktree list"
	before := user.Sh(state)
	w := opened(t, user)

	want(t, "the task's status", w.task.Sh("git status --porcelain --branch; git stash list"), "## errand/task")
	want(t, "a.txt", w.task.Read("a.txt"), "one\ntwo\nthree\n")
	want(t, "what it inherits",
		w.task.Sh("git config user.email; git remote get-url origin; git describe main; git fsck --no-dangling"),
		gitrepo.Email+"\nhttps://example.com/o/r.git\nv1")
	want(t, "an unchanged save", w.save().Commit, w.Start)
	want(t, "the user's state", user.Sh(state), before)

	edits, err := checkout.Uncommitted(t.Context(), w.Git, w.Repo)
	check(t, err)
	want(t, "the edits that are left out", strings.Join(edits, " "), "a.txt b.txt")
}

func TestOpen_SurvivesTheUsersGarbageCollection(t *testing.T) {
	w := newWorld(t)
	w.user.Sh(`git checkout -q --orphan other; git rm -qrf .; git commit -q --allow-empty -m other; git branch -qD main
		git reflog expire --expire=now --all; git gc -q --prune=now`)
	want(t, "a file of the base", w.task.Sh("git show HEAD:b.txt"), "b")
}

func TestLocate_FindsTheTargetOfEachKindOfBase(t *testing.T) {
	user := newUser(t)
	user.Sh(`git tag old; git update-ref refs/remotes/origin/release HEAD; git commit -q --allow-empty -m two
		git checkout -q -b topic; git commit -q --allow-empty -m three; git tag apart; git checkout -q main`)
	client, dir := git.New(user.Env), filepath.Join(user.Dir, "src")
	for base, target := range map[string]string{
		"": "main", "HEAD~1": "main", "old": "main", "topic": "topic", "origin/release": "release", "apart": "",
	} {
		origin, err := checkout.Locate(t.Context(), client, dir, base)
		check(t, err)
		want(t, "the target of "+base, origin.Target, target)
		want(t, "the subdirectory", origin.Subdir, "src")
	}
	for _, base := range []string{"nowhere", "--all", "HEAD:a.txt"} {
		_, err := checkout.Locate(t.Context(), client, dir, base)
		wantError(t, err, "is not a branch, a tag or a commit")
	}
	user.Sh("git checkout -q --detach")
	origin, err := checkout.Locate(t.Context(), client, dir, "")
	check(t, err)
	want(t, "the target of a detached HEAD", origin.Target, "")
}

func TestLocate_SaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	empty := gitrepo.New(t, nil)
	_, err := checkout.Locate(t.Context(), git.New(empty.Env), empty.Dir, "")
	wantError(t, err, "has no commits")
	_, err = checkout.Locate(t.Context(), git.New(empty.Env), t.TempDir(), "")
	wantError(t, err, "is not in a git repository")
	_, err = checkout.Locate(t.Context(), git.New([]string{"PATH=" + t.TempDir()}), empty.Dir, "")
	want(t, "a missing git", errors.Is(err, git.ErrNotInstalled), true)
}

func TestOpen_WorksInOddRepositories(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"shallow":  "git clone -q --depth 1 file://$PWD ../odd",
		"partial":  "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../odd",
		"sparse":   "git clone -q --sparse . ../odd",
		"linked":   "git checkout -q --detach; git worktree add -q ../odd main",
		"split":    "git clone -q -c core.splitIndex=true -c core.untrackedCache=true -c core.ignoreStat=true . ../odd",
		"crlf":     "git clone -q -c core.autocrlf=true . ../odd",
		"separate": "git clone -q --separate-git-dir '../a \"b\":c' . ../odd",
		"blocked":  "git clone -q . ../odd; git -C ../odd branch errand",
		"sha256": "git init -q -b main --object-format=sha256 ../odd; cp -r src ../odd; cd ../odd; git add -A; " +
			"git -c user.name=a -c user.email=a@b commit -qm one",
	} {
		t.Run(name, func(t *testing.T) {
			first := newUser(t)
			first.Commit("Second", gitrepo.Files{"b.txt": "second\n"})
			first.Sh(script)
			user := first.At(filepath.Join(first.Dir, "../odd"))
			user.Sh("git config user.name Odd; git config user.email odd@example.com")
			w := opened(t, user)
			w.task.Sh("git log --oneline; test -z \"$(git status --porcelain)\"; echo 1 > one; git add one; " +
				"git commit -qm one")
			w.task.Write(gitrepo.Files{"src/c.txt": "changed\n"})
			want(t, "files changed", w.save().Changes.Files, 2)
			check(t, w.land())
			want(t, "what landed", user.Sh("git show main:one main:src/c.txt"), "1\nchanged")
		})
	}
}

func TestOpen_IgnoresTheVariablesOfAGitHook(t *testing.T) {
	user, other := newUser(t), gitrepo.New(t, gitrepo.Files{"other": "x"})
	inHook := user.At(user.Dir)
	inHook.Env = append([]string{"GIT_DIR=" + other.Dir + "/.git", "GIT_INDEX_FILE=" + other.Dir + "/.git/index"},
		user.Env...)
	w := opened(t, inHook)
	want(t, "b.txt", w.task.Read("b.txt"), "b\n")
	want(t, "the other repository", other.Sh("git status --porcelain; git for-each-ref refs/errand"), "")
}

func TestOpen_CopiesWhatIsBothIgnoredAndIncluded(t *testing.T) {
	user := newUser(t)
	user.Write(gitrepo.Files{
		".worktreeinclude": "\ufeff.env\r\nbuild/\r\nnotes.txt\r\n", ".env": "SECRET=1", "src/.env": "SECRET=2",
		"build/lib/x": "x", "notes.txt": "not ignored", "run.log": "not included",
	})
	user.Sh("chmod +x build/lib/x; ln -s lib/x build/near; ln -s $PWD/src build/back")
	w := opened(t, user)
	wanted := gitrepo.Files{
		".env":        "SECRET=1",
		"src/.env":    "SECRET=2",
		"build/lib/x": "program x",
		"build/near":  "link to lib/x",
	}
	for _, name := range []string{"a.txt", "b.txt", "src/c.txt", ".gitignore"} {
		wanted[name] = user.Read(name)
	}
	want(t, "the difference", cmp.Diff(wanted, w.task.Files()), "")

	w.task.Sh("rm .gitignore")
	want(t, "the saved files", user.Sh("git ls-tree -r --name-only "+w.save().Commit), "a.txt\nb.txt\nsrc/c.txt")
}

// withSubmodule returns a user whose submodule lib has a submodule of its own.
func withSubmodule(t *testing.T) *gitrepo.Repo {
	user := newUser(t)
	inner, lib := gitrepo.New(t, gitrepo.Files{"deep.txt": "deep\n"}), gitrepo.New(t, gitrepo.Files{"lib.txt": "lib\n"})
	const add = "git -c protocol.file.allow=always submodule -q "
	lib.Sh(add + "add " + inner.Dir + " inner; git commit -qm inner")
	user.Sh(add + "add " + lib.Dir + " lib; " + add + "update --init --recursive; git commit -qm lib")
	check(t, errors.Join(os.RemoveAll(inner.Dir), os.RemoveAll(lib.Dir)))
	return user
}

func TestOpen_FillsSubmodulesWithNoNetwork(t *testing.T) {
	w := planned(t, withSubmodule(t), "task")
	want(t, "notes", strings.Join(w.open(), ";"), "")
	want(t, "the nested file", w.task.Read("lib/inner/deep.txt"), "deep\n")
	want(t, "the status", w.task.Sh("git status --porcelain; git submodule status --recursive | cut -c1 | tr -d ' '"),
		"")
	saved := w.save()
	want(t, "unsaved", strings.Join(saved.Unsaved, ";"), "")
	want(t, "the commit", saved.Commit, w.Start)

	w.user.Sh("git submodule -q deinit lib")
	second := planned(t, w.user, "second")
	notes := strings.Join(second.open(), ";")
	if !strings.HasPrefix(notes, "the submodule lib is empty: ") {
		t.Errorf("notes = %q", notes)
	}
}

func TestOpen_KeepsLargeFilesInLFS(t *testing.T) {
	user := newUser(t)
	need.Program(t, "git-lfs")
	user.Sh("git lfs install --local; git lfs track '*.bin'")
	user.Commit("Add a large file", gitrepo.Files{"big.bin": "first"})
	w := planned(t, user, "task")
	w.Confined = true
	w.open()
	want(t, "the file", w.task.Read("big.bin"), "first")
	w.task.Write(gitrepo.Files{"big.bin": "second"})
	check(t, w.land())
	want(t, "what is stored", user.Sh("git cat-file blob main:big.bin | head -1"),
		"version https://git-lfs.github.com/spec/v1")
	want(t, "what landed", user.Read("big.bin")+user.Sh("git status --porcelain"), "second")

	bare := user.At(user.Dir)
	bare.Env = slices.Concat(user.Env, []string{"PATH=" + t.TempDir()})
	check(t, os.Symlink(need.Program(t, "git"), strings.TrimPrefix(bare.Env[len(bare.Env)-1], "PATH=")+"/git"))
	want(t, "notes", strings.Join(planned(t, bare, "second").open(), ";"),
		"git-lfs is not installed, so its files are only pointers")
}

func TestARepositoryThatHasMovedLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.task.Commit("Work", gitrepo.Files{"new.txt": "new\n"})
	moved := w.user.At(w.user.Dir + "-moved")
	check(t, os.Rename(w.user.Dir, moved.Dir))
	_, err := w.Save(t.Context())
	wantError(t, err, "has moved")
	_, err = w.Remove(t.Context())
	wantError(t, err, "has moved")

	repo, _, err := w.Git.Find(t.Context(), moved.Dir)
	check(t, err)
	want(t, "it is recognised", w.IsIn(t.Context(), repo), true)
	w.Repo = repo
	w.open()
	want(t, "the task's log", w.task.Sh("git log --format=%s"), "Work\nBegin")
	check(t, w.land())
	want(t, "what landed", moved.Read("new.txt"), "new\n")
}
