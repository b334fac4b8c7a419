package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/external/git"
)

// Origin is where a checkout is to come from.
type Origin struct {
	Repo git.Repository
	// Subdir is the caller's directory inside the repository.
	Subdir string
	Commit string
	// Target is the branch that the commit is on, or "" if there is no telling.
	Target string
}

// Locate finds the commit that base names in the repository of dir. An empty base is HEAD.
func Locate(ctx context.Context, client git.Client, dir, base string) (Origin, error) {
	repo, subdir, err := client.Find(ctx, dir)
	if errors.Is(err, git.ErrNoRepository) {
		return Origin{}, fmt.Errorf("%w, so there is nothing to make a worktree of; start the task in one", err)
	}
	if err != nil {
		return Origin{}, err
	}
	return LocateIn(ctx, client, Origin{Repo: repo, Subdir: subdir}, base)
}

// LocateIn is Locate for an origin whose repository is known.
func LocateIn(ctx context.Context, client git.Client, origin Origin, base string) (Origin, error) {
	user, revision := client.Checkout(origin.Repo), cmp.Or(base, "HEAD")
	var name string
	err := together(
		func() (err error) { origin.Commit, err = user.Resolve(ctx, revision+"^{commit}"); return err },
		func() (err error) { name, err = user.FullName(ctx, revision); return err },
	)
	switch {
	case origin.Commit == "" && base != "":
		return Origin{}, fmt.Errorf("the base %q is not a branch, a tag or a commit in %s", base, origin.Repo.Root)
	case err != nil:
		return Origin{}, err
	case origin.Commit == "":
		return Origin{}, fmt.Errorf("%s has no commits to make a worktree from; make a first commit", origin.Repo.Root)
	}
	origin.Target, err = targetOf(ctx, user, name, origin.Commit)
	return origin, err
}

// targetOf returns the branch that work belongs on if it starts from this ref and commit.
func targetOf(ctx context.Context, user git.Client, ref, commit string) (string, error) {
	branch, ok := strings.CutPrefix(ref, "refs/heads/")
	if ok {
		return branch, nil
	}
	remote, ok := strings.CutPrefix(ref, "refs/remotes/")
	if ok {
		_, branch, _ := strings.Cut(remote, "/")
		return branch, nil
	}
	current, err := user.FullName(ctx, "HEAD")
	if current == "" {
		return "", err
	}
	onIt, err := user.IsAncestor(ctx, commit, current)
	if !onIt {
		return "", err
	}
	return strings.TrimPrefix(current, "refs/heads/"), nil
}

// Uncommitted returns the paths at which the user's checkout differs from its HEAD.
func Uncommitted(ctx context.Context, client git.Client, repo git.Repository) ([]string, error) {
	items, err := client.Checkout(repo).List(ctx, "status", "--porcelain", "-z", "--no-renames",
		"--untracked-files=normal", "--ignore-submodules=dirty")
	for i, item := range items {
		items[i] = item[len("XY "):]
	}
	return items, err
}
