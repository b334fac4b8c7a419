package checkout

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
)

// submodule is a gitlink: a path, and the commit that belongs there.
type submodule struct{ path, commit string }

// submodulesOf lists the gitlinks in a client's index.
func submodulesOf(ctx context.Context, client git.Client) ([]submodule, error) {
	entries, err := client.List(ctx, "ls-files", "-z", "--stage")
	var found []submodule
	for _, entry := range entries {
		rest, ok := strings.CutPrefix(entry, "160000 ")
		if ok {
			commit, _, _ := strings.Cut(rest, " ")
			_, name, _ := strings.Cut(rest, "\t")
			found = append(found, submodule{path: name, commit: commit})
		}
	}
	return found, err
}

// fillSubmodules checks out the submodules of the new repository at dir, whose counterpart in the
// user's checkout is usersDir. No task has been here yet, so git may run in it.
func (c Checkout) fillSubmodules(ctx context.Context, dir, usersDir string) (notes []string) {
	if !exists(filepath.Join(dir, ".gitmodules")) {
		return nil
	}
	parent := c.Git.In(dir).WithEnv("GIT_LITERAL_PATHSPECS=1")
	submodules, err := submodulesOf(ctx, parent)
	if err != nil {
		return []string{"the submodules are empty: " + err.Error()}
	}
	for _, sub := range submodules {
		at, users := filepath.Join(dir, sub.path), filepath.Join(usersDir, sub.path)
		if err := c.copySubmodule(ctx, parent, sub, at, users); err != nil {
			if err = durable.RemoveAll(at); err == nil {
				err = os.Mkdir(at, 0o777)
			}
			if err == nil {
				_, err = parent.Run(ctx, "submodule", "update", "--quiet", "--init", "--checkout", "--", sub.path)
			}
			if err != nil {
				notes = append(notes, fmt.Sprintf("the submodule %s is empty: %v", sub.path, err))
				continue
			}
		}
		notes = append(notes, c.fillSubmodules(ctx, at, users)...)
	}
	return notes
}

// copySubmodule fills a submodule from the user's copy, which needs no network and no login.
func (c Checkout) copySubmodule(ctx context.Context, parent git.Client, sub submodule, at, users string) error {
	if _, err := os.Lstat(filepath.Join(users, ".git")); err != nil {
		return err
	}
	// With hard links, the task could damage the user's objects.
	_, err := parent.WithEnv("GIT_DEFAULT_REF_FORMAT=files").Run(ctx, "clone", "--quiet", "--no-hardlinks",
		"--no-checkout", "--origin=origin", "--", users, at)
	if err != nil {
		return err
	}
	inside, err := withSafeFilters(ctx, c.Git.In(at), c.Confined)
	if err != nil {
		return err
	}
	if _, err := inside.Run(ctx, "checkout", "--quiet", "--detach", sub.commit); err != nil {
		return err
	}
	if address, err := c.Git.In(users).Run(ctx, "config", "remote.origin.url"); err == nil {
		if _, err := inside.Run(ctx, "config", "remote.origin.url", withoutCredentials(address)); err != nil {
			return err
		}
	}
	_, err = parent.Run(ctx, "submodule", "--quiet", "init", "--", sub.path)
	return err
}

// submodulesWithWork returns the submodules below a path of the checkout that hold edits or commits
// of their own. Those cannot be saved in the user's repository. index lists the gitlinks as the task got them.
func (c Checkout) submodulesWithWork(
	ctx context.Context, root *os.Root, index git.Client, at string,
) ([]string, error) {
	submodules, err := submodulesOf(ctx, index)
	var withWork []string
	for _, sub := range submodules {
		sub.path = path.Join(at, sub.path)
		inner, err := c.workInSubmodule(ctx, root, index, sub)
		if err != nil { // What cannot be read may be work.
			inner = []string{sub.path}
		}
		withWork = append(withWork, inner...)
	}
	return withWork, err
}

func (c Checkout) workInSubmodule(
	ctx context.Context, root *os.Root, parent git.Client, sub submodule,
) ([]string, error) {
	if info, err := root.Lstat(sub.path); err != nil || !info.IsDir() {
		return nil, nil //nolint:nilerr // The task has deleted or replaced it, which is saved.
	}
	dir, own := filepath.Join(root.Name(), sub.path), readClone(root, sub.path)
	if own.dir == "" {
		entries, err := os.ReadDir(dir)
		if len(entries) > 0 {
			return []string{sub.path}, nil
		}
		return nil, err
	}
	index, written, err := readWithTime(root.OpenFile(path.Join(own.dir, "index"), os.O_RDONLY|syscall.O_NONBLOCK, 0))
	if err != nil {
		return nil, err
	}
	scratch, cleanUp, err := scratchIndex(c.Dir, index, written)
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	inside := parent.WithFiles(dir, scratch).WithObjects(filepath.Join(root.Name(), own.dir, "objects"))

	revisions := append(slices.Collect(maps.Values(own.own(nil))), own.head)
	if sub.commit != "" {
		revisions = append(revisions, "^"+sub.commit)
	}
	for name, id := range own.refs {
		if strings.HasPrefix(name, "refs/remotes/") {
			revisions = append(revisions, "^"+id)
		}
	}
	commits, err := inside.Feed(ctx, strings.Join(revisions, "\n")+"\n", "rev-list", "--max-count=1",
		"--ignore-missing", "--stdin")
	if err != nil {
		return nil, err
	}
	if _, err := inside.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return nil, err
	}
	edited, err := inside.Run(ctx, "diff-index", "--name-only", "--ignore-submodules=dirty", own.head, "--")
	if err != nil {
		return nil, err
	}
	added, err := inside.Run(ctx, "ls-files", "--others", "--exclude-standard")
	if err != nil || commits+edited+added != "" {
		return []string{sub.path}, err
	}
	return c.submodulesWithWork(ctx, root, inside, sub.path)
}
