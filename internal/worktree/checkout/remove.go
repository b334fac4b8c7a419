package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
)

// KeptError says why a checkout was not removed.
type KeptError struct{ Reason string }

func (e *KeptError) Error() string { return e.Reason }

// Remove saves the checkout and takes it off the disk, in a way that Open undoes. The task's own
// .git, and the ignored files that were written after the set-up, wait in the attic. A checkout with
// anything else that git cannot give back is kept, with a *KeptError.
func (c Checkout) Remove(ctx context.Context) (Saved, error) {
	unlock, err := c.begin(ctx)
	if err != nil {
		return Saved{}, err
	}
	defer unlock()
	if err := c.resumeRemoval(ctx); err != nil {
		return Saved{}, err
	}
	saved, err := c.save(ctx)
	if err != nil || !c.Exists() {
		return saved, err
	}
	if len(saved.Unsaved) > 0 {
		return saved, &KeptError{Reason: strings.Join(saved.Unsaved, "; ")}
	}
	if err := c.requireIdle(); err != nil {
		return saved, err
	}
	if err := os.Rename(c.Path(), c.file(removingDir)); err != nil {
		return saved, err
	}
	seam.At(seam.CheckoutRenamed)
	return saved, c.resumeRemoval(ctx)
}

// Discard is Remove for work that is not wanted, and also deletes the branch. A checkout that cannot be
// saved is put away whole. Open undoes it until Purge.
func (c Checkout) Discard(ctx context.Context) error {
	_, err := c.Remove(ctx)
	if err != nil && c.Exists() && ctx.Err() == nil {
		err = c.putAwayWhole(ctx)
	}
	if !c.Repo.Exists() && !c.Exists() {
		return nil
	}
	if err != nil {
		return err
	}
	return c.DeleteBranch(ctx)
}

func (c Checkout) putAwayWhole(ctx context.Context) error {
	unlock, err := c.lock(ctx, lockFile)
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.requireIdle(); err != nil {
		return err
	}
	return os.Rename(c.Path(), c.file(wholeDir))
}

func (c Checkout) requireIdle() error {
	if c.InUse != nil && c.InUse() {
		return &KeptError{Reason: "a task is working in it"}
	}
	pids := proc.WorkingIn(c.Path())
	if len(pids) > 0 {
		return &KeptError{Reason: fmt.Sprintf("process %d is working in it", pids[0])}
	}
	return nil
}

// DeleteBranch deletes the branch, unless the user has it checked out or has committed to it. The
// saved work keeps a ref of its own.
func (c Checkout) DeleteBranch(ctx context.Context) error {
	unlock, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := c.readRecord(ctx)
	if err != nil || r.branch.Commit == "" || r.branchIsUsers() || r.branch.CheckedOut != "" {
		return err
	}
	return c.updateRefs(ctx, "delete "+c.branchRef()+" "+r.branch.Commit)
}

// resumeRemoval finishes with a checkout that has been saved and renamed, if there is one.
func (c Checkout) resumeRemoval(ctx context.Context) error {
	if exists(c.file(removingDir)) {
		if err := c.fillAttic(ctx); err != nil {
			return err
		}
		if err := durable.RemoveAll(c.file(trashDir)); err != nil {
			return err
		}
		if err := os.Rename(c.file(removingDir), c.file(trashDir)); err != nil {
			return err
		}
	}
	return durable.RemoveAll(c.file(trashDir))
}

// fillAttic moves out of a checkout what is not in its saved commit, and was not put there by its set-up.
func (c Checkout) fillAttic(ctx context.Context) error {
	r, err := c.requireRecord(ctx)
	if err != nil {
		return err
	}
	scratch, cleanUp, err := scratchIndex(c.Dir, nil, time.Time{})
	if err != nil {
		return err
	}
	defer cleanUp()
	client, err := c.fileClient(ctx)
	if err != nil {
		return err
	}
	client = client.WithFiles(c.file(removingDir), scratch)
	if _, err := client.Run(ctx, "read-tree", r.saved.Commit); err != nil {
		return err
	}
	names, err := client.List(ctx, "ls-files", "-z", "--others", "--directory")
	if err != nil {
		return err
	}
	submodules, err := submodulesOf(ctx, client)
	if err != nil {
		return err
	}
	var readyAt time.Time // Without a finished set-up, everything counts as written since.
	if info, err := os.Stat(c.file(begunFile)); err == nil {
		readyAt = info.ModTime()
	}
	keep := []string{".git"}
	for _, sub := range submodules {
		keep = append(keep, sub.path)
	}
	for _, name := range names {
		if changedSince(filepath.Join(c.file(removingDir), name), readyAt) {
			keep = append(keep, name)
		}
	}
	keep = append(keep, hiddenRepositories(c.file(removingDir), setOf(names), setOf(keep))...)
	for _, name := range keep {
		if err := moveEntry(c.Dir, filepath.Join(removingDir, name), filepath.Join(atticDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// hiddenRepositories finds each .git in a directory that also has tracked files, which git never lists.
func hiddenRepositories(root string, untracked, kept map[string]bool) []string {
	var found []string
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // A checkout with a directory that cannot be read is never removed.
		}
		isGit := entry.Name() == ".git"
		if isGit && !kept[name] {
			found = append(found, name)
		}
		if entry.IsDir() && (isGit || untracked[name+"/"] || kept[name]) {
			return fs.SkipDir
		}
		return nil
	})
	return found
}

// changedSince reports whether anything at or below a path was written, or moved there, at or after a time.
func changedSince(path string, since time.Time) bool {
	changed := false
	_ = filepath.WalkDir(path, func(name string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		changed = err != nil || unix.Lstat(name, &stat) != nil || !time.Unix(stat.Ctim.Unix()).Before(since)
		if changed {
			return fs.SkipAll
		}
		return nil
	})
	return changed
}

// emptyAttic puts what is in the attic back in the checkout.
func (c Checkout) emptyAttic() error {
	if !exists(c.file(atticDir)) {
		return nil
	}
	if err := c.putBack("."); err != nil {
		return err
	}
	return durable.RemoveAll(c.file(atticDir))
}

func (c Checkout) putBack(dir string) error {
	entries, err := os.ReadDir(filepath.Join(c.file(atticDir), dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		from, to := filepath.Join(atticDir, name), filepath.Join(c.Folder, name)
		// A directory that both have is merged, unless it is a repository, which comes back whole.
		there, statErr := os.Lstat(c.file(to))
		isRepository := entry.Name() == ".git" || exists(c.file(filepath.Join(to, ".git")))
		if statErr == nil && there.IsDir() && entry.IsDir() && !isRepository {
			err = c.putBack(name)
		} else {
			err = moveEntry(c.Dir, from, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// moveEntry renames a file or a directory inside dir, in place of whatever has the new name. It
// follows no link out of dir, and does nothing if the entry has been moved already.
func moveEntry(dir, from, to string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Lstat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := root.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	if err := root.RemoveAll(to); err != nil {
		return err
	}
	err = root.Rename(from, to)
	if errors.Is(err, fs.ErrPermission) { // Moving needs the right to write both the entry and its directory.
		_, _ = root.Chmod(filepath.Dir(from), 0o700), root.Chmod(from, 0o700)
		err = root.Rename(from, to)
	}
	return err
}

// Purge deletes for good what Remove or Discard has kept. With all, that includes the task's other
// branches and stashes. It never deletes the branch, or a checkout that is on disk.
func (c Checkout) Purge(ctx context.Context, all bool) error {
	unlock, err := c.lock(ctx, lockFile)
	if err != nil {
		return err
	}
	defer unlock()
	if c.Exists() {
		return &KeptError{Reason: "it has been restored"}
	}
	if c.Repo.Exists() {
		r, err := c.readRecord(ctx)
		if err != nil {
			return err
		}
		var deletions []string
		for name := range r.all {
			if strings.HasPrefix(name, c.ref("")) && (all || !strings.HasPrefix(name, c.ref(otherRefs))) {
				deletions = append(deletions, "delete "+name)
			}
		}
		if err := c.updateRefs(ctx, deletions...); err != nil {
			return err
		}
	}
	return durable.RemoveAll(c.Dir)
}
