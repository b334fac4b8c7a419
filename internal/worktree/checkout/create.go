package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/seam"
)

// Open makes sure that the checkout is on disk: it makes a new one, or brings back one that was
// removed or deleted. The notes say what it lacks.
func (c Checkout) Open(ctx context.Context) (notes []string, err error) {
	unlock, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return c.open(ctx)
}

func (c Checkout) open(ctx context.Context) (notes []string, err error) {
	if err := c.resumeRemoval(ctx); err != nil {
		return nil, err
	}
	if exists(c.file(wholeDir)) && !c.Exists() {
		if err := os.Rename(c.file(wholeDir), c.Path()); err != nil {
			return nil, err
		}
	}
	if !c.Exists() {
		if notes, err = c.make(ctx); err != nil {
			err = explainFull(err, c.Dir)
			return nil, errors.Join(err, durable.RemoveAll(c.file(makingDir)))
		}
	}
	if err := c.emptyAttic(); err != nil {
		return nil, err
	}
	return notes, c.repointAlternates()
}

// make builds the checkout under another name, so that one at Path is always complete.
func (c Checkout) make(ctx context.Context) (notes []string, err error) {
	r, err := c.requireRecord(ctx)
	if err != nil {
		return nil, err
	}
	making := c.file(makingDir)
	err = errors.Join(durable.RemoveAll(making), removeFile(c.file(readyFile)), removeFile(c.file(indexFile)),
		removeFile(c.file(indexFile+".lock")), removeFile(c.file(givenIndexFile)))
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(making, 0o777); err != nil {
		return nil, err
	}
	client, err := c.fileClient(ctx)
	if err != nil {
		return nil, err
	}
	hasOwnClone := exists(filepath.Join(c.file(atticDir), ".git"))
	err = together(
		func() error {
			_, err := client.WithFiles(making, c.file(indexFile)).Run(ctx, "read-tree", "--reset", "-u", r.saved.Commit)
			return err
		},
		func() error { return c.writeClone(ctx, filepath.Join(making, ".git"), r.base.Commit, r.saved.Commit) },
	)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(making)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := c.giveIndex(root); err != nil {
		return nil, err
	}
	// The attic has the submodules too. A confined task's .gitmodules could name any host.
	if !hasOwnClone && (r.saved.Commit == c.Start || !c.Confined) {
		notes = c.fillSubmodules(ctx, making, c.Repo.Root)
	}
	if err := c.include(ctx, root); err != nil {
		return nil, fmt.Errorf("copy the files of %s: %w", includeFile, err)
	}
	attributes, _ := readSmall(root, ".gitattributes")
	if strings.Contains(string(attributes), "filter=lfs") && !c.Git.Has("git-lfs") {
		notes = append(notes, "git-lfs is not installed, so its files are only pointers")
	}
	if hasOwnClone { // It comes back from the attic, with the task's branches, stashes and index.
		if err := errors.Join(root.RemoveAll(".git"), removeFile(c.file(givenIndexFile))); err != nil {
			return nil, err
		}
	}
	if err := durable.SyncTrees(making); err != nil {
		return nil, err
	}
	seam.At(seam.CheckoutFilled)
	return notes, os.Rename(making, c.Path())
}

// repointAlternates has the clone find the user's objects after the repository has moved.
func (c Checkout) repointAlternates() error {
	const alternates = ".git/objects/info/alternates"
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	now, err := readSmall(root, alternates)
	if err != nil || strings.Contains(string(now), c.Repo.Objects()+"\n") {
		return nil //nolint:nilerr // The task has replaced its .git, and may.
	}
	return replaceFile(root, alternates, []byte(c.Repo.Objects()+"\n"))
}

// MakeDir makes a directory in the checkout that the commit may lack, such as one with only untracked files.
func (c Checkout) MakeDir(dir string) error {
	name, err := filepath.Rel(c.Path(), dir)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	return root.MkdirAll(name, 0o777)
}

// IsIn reports whether repo is the one that the checkout came from, wherever that is now.
func (c Checkout) IsIn(ctx context.Context, repo git.Repository) bool {
	base, _ := c.Git.Store(repo).Resolve(ctx, c.ref(baseRef))
	return base != ""
}

// SetUp calls run unless the checkout has been set up, and notes it if that reports success.
// Tasks that share the checkout wait for each other here.
func (c Checkout) SetUp(ctx context.Context, run func() (ok bool)) error {
	unlock, err := c.lock(ctx, setUpLockFile)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(c.file(readyFile)); !errors.Is(err, fs.ErrNotExist) || !run() {
		return nil
	}
	if err := durable.SyncTrees(c.Dir); err != nil { // What the set-up made is not made again.
		return err
	}
	if !exists(c.file(begunFile)) {
		if err := durable.WriteFile(c.file(begunFile), nil); err != nil {
			return err
		}
	}
	return durable.WriteFile(c.file(readyFile), nil)
}
