package checkout_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/testkit/gitrepo"
	"github.com/errand-run/errand/internal/testkit/seeded"
	"github.com/errand-run/errand/internal/worktree/checkout"
)

func TestMain(m *testing.M) {
	seeded.Rapid(12)
	os.Exit(m.Run())
}

// world is a user's repository, and a task's checkout of it.
type world struct {
	checkout.Checkout
	t          *testing.T
	user, task *gitrepo.Repo
}

// newUser returns a repository with one commit on main.
func newUser(t *testing.T) *gitrepo.Repo {
	t.Parallel()
	return gitrepo.New(t, gitrepo.Files{
		"a.txt": "one\ntwo\nthree\n", "b.txt": "b\n", "src/c.txt": "c\n", ".gitignore": "*.log\n.env\nbuild/\n",
	})
}

func newWorld(t *testing.T) *world { return opened(t, newUser(t)) }

// planned names a checkout of the user's HEAD, and does not make it.
func planned(t *testing.T, user *gitrepo.Repo, name string) *world {
	t.Helper()
	client := git.New(user.Env)
	origin, err := checkout.Locate(t.Context(), client, user.Dir, "")
	check(t, err)
	c := checkout.Checkout{
		Name: name, Dir: filepath.Join(t.TempDir(), name), Folder: checkout.FolderFor(origin.Repo),
		Repo: origin.Repo, Start: origin.Commit, Target: origin.Target, Git: client,
	}
	return &world{Checkout: c, t: t, user: user, task: user.At(c.Path())}
}

func opened(t *testing.T, user *gitrepo.Repo) *world {
	t.Helper()
	w := planned(t, user, "task")
	w.open()
	return w
}

func (w *world) open() (notes []string) {
	w.t.Helper()
	notes, err := w.Open(w.t.Context())
	check(w.t, err)
	check(w.t, w.SetUp(w.t.Context(), func() bool { return true }))
	return notes
}

func (w *world) save() checkout.Saved {
	w.t.Helper()
	saved, err := w.Save(w.t.Context())
	check(w.t, err)
	return saved
}

func (w *world) landing() checkout.Landing {
	return checkout.Landing{Commit: w.save().Commit, Target: "main", Message: "Land " + w.Name}
}

// land takes the steps of a landing that has no check.
func (w *world) land() error {
	ctx := w.t.Context()
	rebased, err := w.Rebase(ctx, w.landing())
	if err != nil {
		return err
	}
	if len(rebased.Conflicts) > 0 {
		w.t.Fatalf("conflicts in %q", rebased.Conflicts)
	}
	if err := w.Git.FastForward(ctx, w.Repo, "main", rebased.Onto, rebased.Commit); err != nil {
		return err
	}
	return w.MarkLanded(ctx, w.save().Commit)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s = %#v, want %#v", what, got, wanted)
	}
}
