package checkout_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/testkit/fakegithub"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/worktree/checkout"
)

func TestLand_RebasesAndKeepsTheUsersEdits(t *testing.T) {
	w := newWorld(t)
	w.task.Commit("Step", gitrepo.Files{"a.txt": "one\ntwo\nthree\nfour\n"})
	w.task.Write(gitrepo.Files{"new.txt": "new\n", "build/cache": "ignored"})
	w.user.Commit("Meanwhile", gitrepo.Files{"a.txt": "zero\none\ntwo\nthree\n"})
	w.user.Sh("git config merge.autoStash true; echo staged > b.txt; git add b.txt; echo edited > src/c.txt")

	check(t, w.land())
	want(t, "the log", w.user.Sh("git log --format='%s, %an, %ce'| head -2"),
		"Land task, Robin Tester, robin@example.com\nMeanwhile, Robin Tester, robin@example.com")
	want(t, "the merged file", w.user.Read("a.txt"), "zero\none\ntwo\nthree\nfour\n")
	want(t, "the user's edits", w.user.Sh("git status --porcelain; git branch"), "M  b.txt\n M src/c.txt\n* main")
	want(t, "the checkout", w.task.Sh("git status --porcelain; git rev-parse HEAD; cat build/cache"),
		w.user.Sh("git rev-parse main")+"\nignored")

	check(t, w.land())
	want(t, "commits after a second landing", w.user.Sh("git rev-list --count main"), "3")
	w.task.Write(gitrepo.Files{"more.txt": "more\n"})
	want(t, "files in a follow-up", w.save().Changes.Files, 1)
}

func TestLand_NeverOverwritesWhatIsNotCommitted(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"edited": "echo mine >> a.txt", "staged": "echo mine >> a.txt; git add a.txt", "deleted": "rm a.txt",
		"untracked": "echo mine > new.txt", "ignored": "echo mine > new.log",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.task.Sh("echo task | tee a.txt new.txt new.log; git add -f new.log")
			w.user.Sh("git config merge.autoStash true; " + script)
			const state = "git rev-parse main; git status --porcelain --ignored; cat *.txt *.log 2>&1 || true"
			before := w.user.Sh(state)
			advice := "commit or stash them first"
			if name == "untracked" || name == "ignored" {
				advice = "move that out of the way first"
			}
			wantError(t, w.land(), advice)
			want(t, "the user's state", w.user.Sh(state), before)
		})
	}
}

func TestLand_MovesABranchWhereverItIs(t *testing.T) {
	w := newWorld(t)
	w.task.Write(gitrepo.Files{"b.txt": "first\n"})
	w.user.Sh("git checkout -q -b other")
	check(t, w.land())
	want(t, "with main not checked out", w.user.Sh("git show main:b.txt; cat b.txt"), "first\nb")

	w.task.Write(gitrepo.Files{"b.txt": "second\n"})
	w.user.Sh("git worktree add -q ../linked main")
	check(t, w.land())
	want(t, "with main in another worktree", w.user.Sh("cd ../linked; git status --porcelain; cat b.txt"), "second")

	w.task.Write(gitrepo.Files{"b.txt": "third\n"})
	w.user.Sh("cd ../linked; GIT_SEQUENCE_EDITOR='echo break >' git rebase -q -i HEAD")
	wantError(t, w.land(), "is being rebased")
}

func TestLand_LapsesWhenEitherSideMoves(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	w.task.Write(gitrepo.Files{"b.txt": "seen\n"})
	seen := w.landing()
	w.task.Write(gitrepo.Files{"b.txt": "unseen\n"})
	_, err := w.Rebase(ctx, seen)
	want(t, "after the work changed", errors.Is(err, checkout.ErrChanged), true)

	landing := w.landing()
	first, err := w.Rebase(ctx, landing)
	check(t, err)
	w.task.Write(gitrepo.Files{"coverage.out": "left by the check"})
	w.user.Commit("Meanwhile", gitrepo.Files{"src/c.txt": "moved on\n"})
	err = w.Git.FastForward(ctx, w.Repo, "main", first.Onto, first.Commit)
	want(t, "after the target moved", errors.Is(err, git.ErrMoved), true)

	second, err := w.Redo(ctx, landing, first)
	check(t, err)
	want(t, "the rebased checkout", w.task.Read("src/c.txt")+w.task.Read("coverage.out"), "moved on\n")
	for range 2 {
		check(t, w.Git.FastForward(ctx, w.Repo, "main", second.Onto, second.Commit))
	}
	want(t, "what landed", w.user.Sh("git diff --name-only main~ main"), "b.txt")
}

func TestLand_AConflictGoesToTheCheckoutOnlyIfAsked(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	w.task.Write(gitrepo.Files{"a.txt": "one\ntask\nthree\n", "new.log": "the task's"})
	w.user.Write(gitrepo.Files{"a.txt": "one\nuser\nthree\n", "new.log": "the user's"})
	w.user.Sh("git add -f a.txt new.log; git commit -qm Meanwhile")
	landing := w.landing()
	rebased, err := w.Rebase(ctx, landing)
	check(t, err)
	want(t, "conflicts", strings.Join(rebased.Conflicts, " "), "a.txt")
	want(t, "the work", w.save().Commit, landing.Commit)

	landing.KeepConflicts = true
	_, err = w.Rebase(ctx, landing)
	check(t, err)
	wantError(t, w.land(), "conflict markers are left in a.txt")
	sides := w.task.Sh("grep -A1 '^[<=]' a.txt | cut -d- -f1; tail -2 a.txt | cut -c-17")
	want(t, "the sides", sides, "<<<<<<< main\nuser\n=======\ntask\n>>>>>>> this-task\nthree")
	want(t, "the ignored file that was in the way", w.task.Read("../.replaced/new.log"), "the task's")
	w.task.Write(gitrepo.Files{"a.txt": "one\nboth\nthree\n"})
	check(t, w.land())
	want(t, "the log", w.user.Sh("git log --format=%s; cat a.txt"), "Land task\nMeanwhile\nBegin\none\nboth\nthree")
}

func TestTry_FindsASquashMergeAndIgnoresARewrittenBase(t *testing.T) {
	w := newWorld(t)
	w.task.Write(gitrepo.Files{"b.txt": "task\n"})
	saved := w.save()
	w.user.Sh("echo amended > a.txt; git commit -qa --amend -m Amended")
	trial, err := w.Try(t.Context(), saved.Base, saved.Commit, "main")
	check(t, err)
	want(t, "what would land", w.user.Sh("git diff --name-only main "+trial.Tree), "b.txt")
	want(t, "contained before", trial.Contained, false)

	w.user.Commit("Squashed", gitrepo.Files{"b.txt": "task\n"})
	trial, err = w.Try(t.Context(), saved.Base, saved.Commit, "main")
	check(t, err)
	want(t, "contained after", trial.Contained, true)
}

func TestPropose_OpensOneDraftHoweverOftenItIsTried(t *testing.T) {
	user := newUser(t)
	github := fakegithub.Attach(t, user)
	w := opened(t, user)
	w.task.Write(gitrepo.Files{"b.txt": "first\n"})
	landing := w.landing()
	landing.Message = "--Fix b\n\nIt was wrong."

	github.DropNextAnswer()
	if _, err := w.Propose(t.Context(), landing); err == nil {
		t.Fatal("the lost answer went unnoticed")
	}
	address, err := w.Propose(t.Context(), landing)
	check(t, err)
	w.task.Write(gitrepo.Files{"b.txt": "second\n"})
	again, err := w.Propose(t.Context(), w.landing())
	check(t, err)

	want(t, "the second address", again, address)
	requests := github.PullRequests()
	want(t, "pull requests", len(requests), 1)
	want(t, "the pull request", requests[0], fakegithub.PullRequest{
		URL: address, Title: "--Fix b", Body: "It was wrong.", Head: "errand/task", Base: "main", Draft: true,
	})
	want(t, "what was pushed",
		github.Remote.Sh("git log --format='%s, %an' main..errand/task; git show errand/task:b.txt"),
		"Land task, Robin Tester\n--Fix b, Robin Tester\nsecond")
	want(t, "the target", user.Sh("git rev-parse main"), w.Start)
}

func TestLand_FollowsARebaseOrAMergeByHand(t *testing.T) {
	t.Parallel()
	const resolve = " || { echo both > a.txt; git add a.txt; GIT_EDITOR=true git "
	for name, c := range map[string]struct{ inRepository, inCheckout string }{
		"rebase":        {inRepository: "git rebase main errand/task" + resolve + "rebase --continue; }"},
		"merge":         {inRepository: "git switch errand/task; git merge main" + resolve + "commit; }"},
		"pull":          {inCheckout: "git pull --no-rebase $from main" + resolve + "commit; }"},
		"pull --rebase": {inCheckout: "git pull --rebase $from main" + resolve + "rebase --continue; }"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.task.Commit("Step", gitrepo.Files{"a.txt": "task\n"})
			w.save()
			w.user.Commit("Mine", gitrepo.Files{"a.txt": "user\n", "other": "x\n"})
			mine := w.user.Sh("git rev-parse main")
			w.user.Sh(c.inRepository + "\ngit switch -q main")
			w.task.Sh("from='" + w.user.Dir + "'\n" + c.inCheckout)
			w.user.Sh("git rm -q other; git commit -qm 'Remove other'")

			live, err := w.Live(t.Context())
			check(t, err)
			files, err := live.Files(t.Context())
			check(t, err)
			want(t, "files in the live diff", len(files), 1)
			saved := w.save()
			want(t, "the base", saved.Base, mine)
			want(t, "files", saved.Changes.Files, 1)
			check(t, w.land())
			want(t, "what landed", w.user.Sh("git diff --name-only main~ main; cat a.txt"), "a.txt\nboth")
		})
	}
}

func TestSave_FollowsABranchThatIsRebasedOnAnOlderCommit(t *testing.T) {
	user := newUser(t)
	user.Commit("Later", gitrepo.Files{"later.txt": "later\n"})
	w := opened(t, user)
	w.task.Write(gitrepo.Files{"b.txt": "task\n"})
	w.save()
	user.Sh("git rebase -q --onto main~ main errand/task; git switch -q main")
	check(t, w.land())
	want(t, "what landed", user.Sh("git diff --name-only main~ main"), "b.txt")
}

func TestSave_AnUnfinishedRebaseIsNotWhollySaved(t *testing.T) {
	w := newWorld(t)
	w.task.Commit("Step", gitrepo.Files{"a.txt": "task\n"})
	w.user.Commit("Mine", gitrepo.Files{"a.txt": "user\n"})
	w.task.Sh("git pull --rebase '" + w.user.Dir + "' main || true")
	saved := w.save()
	want(t, "the base", saved.Base, w.Start)
	want(t, "unsaved", strings.Join(saved.Unsaved, ""), "a git merge or rebase is unfinished in the checkout")
}

func TestLand_AConflictWithoutMarkersStaysUntilSomebodyDecides(t *testing.T) {
	t.Parallel()
	const link = "mkdir sub; git update-index --add --cacheinfo 160000,"
	for name, c := range map[string]struct{ task, user, path, says string }{
		"binary":    {`printf 'task\0' > b.txt`, `printf 'user\0' > b.txt`, "b.txt", "binary"},
		"deleted":   {"echo task >> b.txt", "rm b.txt", "b.txt", "deleted in the target and modified in the task's"},
		"renamed":   {"mv a.txt task.txt", "mv a.txt user.txt", "a.txt", "rename/rename"},
		"mode":      {"echo x > new; chmod +x new", "echo x > new", "new", "add/add"},
		"submodule": {"echo file > sub", link + strings.Repeat("1", 40) + ",sub", "sub", "different types"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.task.Sh(c.task)
			w.user.Sh(c.user + "; git add -A; git commit -qm Meanwhile")
			landing := w.landing()
			landing.KeepConflicts = true
			rebased, err := w.Rebase(t.Context(), landing)
			check(t, err)
			for _, part := range []string{`"` + c.path + `": `, c.says, landing.Commit, rebased.Onto} {
				want(t, part+" is in "+rebased.Unmarked, strings.Contains(rebased.Unmarked, part), true)
			}
			want(t, "the list", w.task.Read(checkout.ConflictsFile), rebased.Unmarked)
			wantError(t, w.land(), "conflicts are left in "+c.path)

			w.task.Sh("git checkout " + landing.Commit + " -- b.txt; rm " + checkout.ConflictsFile)
			check(t, w.land())
			want(t, "what landed", w.user.Sh("git rev-parse main:b.txt; git ls-files 'ERRAND*'"),
				w.user.Sh("git rev-parse "+landing.Commit+":b.txt"))
		})
	}
}
