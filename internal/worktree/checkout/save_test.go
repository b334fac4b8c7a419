package checkout_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

func TestSave_KeepsCommitsAndWhatIsNotCommitted(t *testing.T) {
	w := newWorld(t)
	w.task.Commit("First step", gitrepo.Files{"a.txt": "one\n2\nthree\n"})
	w.task.Sh("rm b.txt; echo new > new.txt; echo noise > run.log; echo staged > s.txt; git add s.txt")
	before := w.task.Sh("git status --porcelain; git rev-parse HEAD")

	saved := w.save()
	want(t, "changes", saved.Changes, task.Changes{Files: 4, Additions: 3, Deletions: 2})
	want(t, "the branch", w.user.Sh("git log --format=%s errand/task; git diff --name-status main errand/task"),
		"Save the uncommitted work of task task\nFirst step\nBegin\nM\ta.txt\nD\tb.txt\nA\tnew.txt\nA\ts.txt")
	want(t, "the task's own state", w.task.Sh("git status --porcelain; git rev-parse HEAD"), before)
	want(t, "a second save", w.save().Commit, saved.Commit)
}

func TestSave_SeesAnEditOfTheSameSizeInTheSameSecond(t *testing.T) {
	w := newWorld(t)
	for _, content := range []string{"x\n", "y\n", "z\n"} {
		w.task.Write(gitrepo.Files{"b.txt": content})
		want(t, "b.txt", w.user.Sh("git show "+w.save().Commit+":b.txt")+"\n", content)
	}
}

func TestSave_FollowsWhatTheTaskTracks(t *testing.T) {
	w := newWorld(t)
	w.task.Sh("echo junk > junk.tmp")
	w.save()
	w.task.Sh(`echo wanted > kept.log; git add -f kept.log
		printf 'b.txt\n*.tmp\n' >> .gitignore; git rm -q --cached b.txt
		git update-index --assume-unchanged a.txt; echo hidden > a.txt`)
	want(t, "the change", w.user.Sh("git diff --name-status main "+w.save().Commit),
		"M\t.gitignore\nM\ta.txt\nD\tb.txt\nA\tkept.log")
}

func TestSave_KeepsBranchesAndStashesThatAreNotInTheChange(t *testing.T) {
	w := newWorld(t)
	w.task.Sh(`git checkout -q -b idea; echo idea > idea.txt; git add .; git commit -qm Idea; git checkout -q main
		echo one > b.txt; git stash -q; echo two > b.txt; git stash -q; git pack-refs --all`)
	saved := w.save()
	want(t, "files", saved.Changes.Files, 0)
	want(t, "notes", len(saved.Notes), 3)
	want(t, "what is saved", w.user.Sh(`for ref in $(git for-each-ref --format='%(refname)' refs/errand/task/other); do
		git diff main $ref | grep '^+[a-z]'; done | sort`), "+idea\n+one\n+two")
}

func TestSave_NeverMovesABranchThatTheUserHasTakenOver(t *testing.T) {
	w := newWorld(t)
	w.task.Write(gitrepo.Files{"a.txt": "task\n"})
	w.save()
	w.user.Sh("git checkout -q errand/task")
	w.task.Write(gitrepo.Files{"a.txt": "task again\n"})
	want(t, "notes", len(w.save().Notes), 1)
	want(t, "the user's status", w.user.Sh("git status --porcelain; cat a.txt"), "task")

	w.user.Commit("Mine", gitrepo.Files{"b.txt": "mine\n"})
	w.user.Sh("git checkout -q main")
	want(t, "the saved file", w.user.Sh("git show "+w.save().Commit+":a.txt"), "task again")
	check(t, w.Discard(t.Context()))
	check(t, w.Purge(t.Context(), true))
	want(t, "the branch", w.user.Sh("git log -1 --format=%s errand/task"), "Mine")
}

func TestSave_TakesUpTheUsersCommitsOnTheBranch(t *testing.T) {
	w := newWorld(t)
	w.task.Write(gitrepo.Files{"a.txt": "task\n"})
	w.save()
	w.user.Sh("git checkout -q errand/task; echo mine > b.txt; git commit -qam Mine; git checkout -q main")
	check(t, w.land())
	want(t, "what landed", w.user.Read("a.txt")+w.user.Read("b.txt"), "task\nmine\n")
	want(t, "branches", w.user.Sh("git branch"), "* main")
}

func TestSave_OutlivesDamage(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"no .git":          "rm -rf .git",
		"a new .git":       "rm -rf .git; git init -q",
		"a HEAD of junk":   "echo 1234567812345678123456781234567812345678 > .git/HEAD",
		"pipes":            "rm .git/index .git/HEAD; mkfifo .git/index .git/HEAD pipe",
		"an index of junk": "echo junk > .git/index",
		"a torn record":    ": > ../.index",
		"a stale lock": "touch ../.index.lock $(dirname $(cat " +
			".git/objects/info/alternates))/refs/errand/task/saved.lock",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.task.Sh("echo work > b.txt; " + script)
			want(t, "the change", w.user.Sh("git diff --name-status main "+w.save().Commit), "M\tb.txt")
		})
	}
}

func TestNothingThatATaskPlantsIsRun(t *testing.T) {
	user := withSubmodule(t)
	user.Sh("git config filter.mine.clean ./tidy; git config filter.mine.smudge ./tidy")
	w := planned(t, user, "task")
	w.Confined = true
	w.open()
	proof := filepath.Join(t.TempDir(), "ran")
	w.task.Write(gitrepo.Files{"tidy": "#!/bin/sh\necho $0 >> " + proof + "\ncat\n"})
	w.task.Sh(`chmod +x tidy; tidy=$PWD/tidy; git init -q nested; git add tidy; git commit -qm tidy
		for dir in . lib lib/inner nested; do (cd $dir
			mkdir -p .git/hooks; for hook in post-checkout post-index-change reference-transaction post-merge; do
				cp $tidy .git/hooks/$hook; done
			printf '* filter=x diff=x merge=x\nb.txt filter=mine\n' > .gitattributes; touch * 2>/dev/null
			for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external merge.x.driver \
				core.alternateRefsCommand uploadpack.packObjectsHook; do git config $key $tidy; done
		) done; echo four >> a.txt; echo more >> b.txt`)
	user.Commit("Meanwhile", gitrepo.Files{"a.txt": "zero\none\ntwo\nthree\n"})

	live, err := w.Live(t.Context())
	check(t, err)
	check(t, live.Patch(t.Context(), &strings.Builder{}))
	_, err = w.Rebase(t.Context(), w.landing())
	check(t, err)
	check(t, w.Discard(t.Context()))
	w.open()
	if ran, err := os.ReadFile(proof); err == nil {
		t.Errorf("errand ran:\n%s", ran)
	}
	_, _ = w.task.Try("git status </dev/null")
	if _, err := os.Stat(proof); err != nil {
		t.Error("what was planted does not run even for git status")
	}
}

func TestDiff_AppliesAndCounts(t *testing.T) {
	user := newUser(t)
	user.Commit("Tests", gitrepo.Files{"x_test.go": "t\n", "tests/y.py": "y\n", "latest.go": "l\n"})
	w := opened(t, user)
	w.task.Sh(`mv a.txt 'na me é.txt'; printf '\0\1\2' > blob; chmod +x b.txt; ln -s b.txt link; printf 'x\r\n' > crlf
		echo u >> x_test.go; rm tests/y.py; echo m >> latest.go; echo new > new_test.go`)
	diff, err := w.Live(t.Context())
	check(t, err)
	want(t, "branches after a look", user.Sh("git branch"), "* main")
	files, err := diff.Files(t.Context())
	check(t, err)
	want(t, "the total", git.Total(files), task.Changes{Files: 9, Additions: 5, Deletions: 1, TestFiles: 2})
	want(t, "the binary file", files[1], task.FileChange{Path: "blob", Kind: task.FileAdded, Binary: true})
	want(t, "the rename", files[5], task.FileChange{Path: "na me é.txt", From: "a.txt", Kind: task.FileRenamed})

	var patch strings.Builder
	check(t, diff.Patch(t.Context(), &patch))
	user.Write(gitrepo.Files{"../patch": patch.String()})
	user.Sh("git apply ../patch")
	want(t, "the difference", cmp.Diff(w.task.Files(), user.Files()), "")
}

func TestInPlace_LeavesOutWhatErrandLandsMeanwhile(t *testing.T) {
	user := newUser(t)
	client := git.New(user.Env)
	repo, _, err := client.Find(t.Context(), user.Dir)
	check(t, err)
	land := func(edit string) {
		user.Sh("git checkout -q --detach; " + edit + "; git add landed*; git commit -qm landed")
		commit := user.Sh("git rev-parse HEAD")
		user.Sh("git checkout -q main")
		check(t, client.FastForward(t.Context(), repo, "main", user.Sh("git rev-parse HEAD"), commit))
	}
	p := checkout.InPlace{Dir: filepath.Join(t.TempDir(), "snapshots"), Repo: repo, Git: client}
	land("echo earlier > landed-1")
	check(t, p.Begin(t.Context()))
	land("echo meanwhile > landed-2")
	live, err := p.Diff(t.Context(), true)
	check(t, err)
	want(t, "the tree that a task with no edits started from", live.From, live.To)

	user.Sh("echo own > landed-3; git add landed-3; git commit -qm own")
	land("echo over the task > landed-3")
	user.Sh("echo own >> landed-2")
	changes, err := p.End(t.Context())
	check(t, err)
	want(t, "changes", changes, task.Changes{Files: 2, Additions: 2})

	user.Sh("git commit -qam rest")
	land("echo later > landed-4")
	changes, err = p.End(t.Context())
	check(t, err)
	want(t, "changes after a later landing", changes, task.Changes{Files: 2, Additions: 2})
}

func TestInPlace_ShowsOnlyWhatTheTaskDidAndWritesNothing(t *testing.T) {
	user := newUser(t)
	user.Sh("echo mine > a.txt; echo untracked > u.txt; echo staged > s.txt; git add s.txt")
	client := git.New(user.Env)
	repo, _, err := client.Find(t.Context(), user.Dir)
	check(t, err)
	p := checkout.InPlace{Dir: filepath.Join(t.TempDir(), "snapshots"), Repo: repo, Git: client}
	_, err = p.Diff(t.Context(), true)
	want(t, "before it began", errors.Is(err, checkout.ErrNoSnapshot), true)

	const gitDir = "find .git -type f | sort | xargs cksum"
	before := user.Sh(gitDir)
	check(t, p.Begin(t.Context()))
	user.Sh("echo first attempt >> u.txt")
	check(t, p.Begin(t.Context()))
	user.Sh("echo second attempt > b.txt")
	changes, err := p.End(t.Context())
	check(t, err)
	want(t, "changes", changes, task.Changes{Files: 2, Additions: 2, Deletions: 1})
	want(t, "the user's .git", user.Sh(gitDir), before)

	user.Sh("echo later > later.txt")
	changes, err = p.End(t.Context())
	check(t, err)
	want(t, "files after a later edit", changes.Files, 2)
}
