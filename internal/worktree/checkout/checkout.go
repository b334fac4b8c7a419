// Package checkout gives a task a git checkout of its own, saves its work in the user's repository,
// lands it, and removes it. It knows nothing of the ledger. Every step may be repeated after a crash.
//
// A checkout is a clone that borrows the user's objects. Its .git belongs to the task, which may
// be confined and hostile, so git is never run on it once the task has begun. errand reads the
// task's files with the user's git directory and an index of its own, and the task's refs as text.
package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/pace"
)

// Checkout names a task's checkout, which need not exist.
type Checkout struct {
	// Name tells it from the repository's other checkouts, and is part of its refs.
	Name string `json:"name"`
	// Dir holds the checkout and errand's records of it. Only Path may be open to a confined task.
	Dir string `json:"dir"`
	// Folder is the name of the checkout inside Dir.
	Folder string         `json:"folder"`
	Repo   git.Repository `json:"repo"`
	// Start is the commit that the checkout is first made from, and Target the branch that it came from, if any.
	Start  string `json:"start"`
	Target string `json:"target,omitempty"`
	// Confined says that the work is not trusted. The user's own filters are then off too, but for
	// git-lfs: they run among the task's files, and may be scripts there.
	Confined bool `json:"confined,omitempty"`

	// Git runs git for the user.
	Git git.Client `json:"-"`
	// InUse, if set, is asked under the checkout's lock whether a task needs it, before it is removed.
	InUse func() bool `json:"-"`
}

// The names in Dir.
const (
	indexFile      = ".index"       // the files as errand last wrote them
	givenIndexFile = ".index.given" // the copy of that index which the clone got
	givenRefsFile  = ".refs.given"  // the refs that the clone got
	includedFile   = ".included"    // the paths that .worktreeinclude had copied
	readyFile      = ".ready"       // written when the set-up has passed
	begunFile      = ".begun"       // written when it first passed
	movingFile     = ".moving"      // a rebase that has begun
	atticDir       = ".attic"       // what a removed checkout had that git cannot give back
	wholeDir       = ".whole"       // a discarded checkout that could not be saved
	replacedDir    = ".replaced"    // ignored files that were in the way of a rebase
	makingDir      = ".making"      // a checkout that is not complete yet
	removingDir    = ".removing"    // a saved checkout whose attic is being filled
	trashDir       = ".trash"       // a checkout that is being deleted
	lockFile       = ".lock"
	setUpLockFile  = ".setup.lock"
)

// FolderFor returns the Folder for a checkout of repo. Tools take a project's name from its
// directory, so it is the user's own, less a leading dot, which marks errand's records.
func FolderFor(repo git.Repository) string {
	name := strings.TrimLeft(filepath.Base(repo.Root), "./")
	if name == "" {
		return "checkout"
	}
	return name
}

// Path returns the root of the checkout.
func (c Checkout) Path() string { return c.file(c.Folder) }

// Branch returns the branch that the work is saved to.
func (c Checkout) Branch() string { return "errand/" + c.Name }

// Exists reports whether the checkout is on disk.
func (c Checkout) Exists() bool { return exists(c.Path()) }

func (c Checkout) file(name string) string { return filepath.Join(c.Dir, name) }

func (c Checkout) store() git.Client { return c.Git.Store(c.Repo) }

// fileClient returns a client that reads and writes the task's files as the user's git would, once
// it is told where they are with WithFiles.
func (c Checkout) fileClient(ctx context.Context) (git.Client, error) {
	client := c.store().WithConfig("core.sparseCheckout=false", "index.sparse=false")
	return withSafeFilters(ctx, client, c.Confined)
}

// withSafeFilters turns off the filters that cannot run, or must not.
func withSafeFilters(ctx context.Context, client git.Client, confined bool) (git.Client, error) {
	var off []string
	if !client.Has("git-lfs") {
		off = append(off, "filter.lfs")
	}
	if confined {
		client = client.WithConfig("filter.lfs.clean=git-lfs clean -- %f", "filter.lfs.smudge=git-lfs smudge -- %f",
			"filter.lfs.process=git-lfs filter-process")
		config, err := client.Config(ctx)
		if err != nil {
			return client, err
		}
		for _, setting := range config {
			driver := strings.TrimSuffix(setting.Key, filepath.Ext(setting.Key))
			if strings.HasPrefix(driver, "filter.") && driver != "filter.lfs" {
				off = append(off, driver)
			}
		}
	}
	for _, driver := range off {
		client = client.WithConfig(driver+".clean=", driver+".smudge=", driver+".process=", driver+".required=false")
	}
	return client, nil
}

// ErrRepositoryGone reports that the user's repository is not where it was.
var ErrRepositoryGone = errors.New("has moved, or was deleted")

func (c Checkout) requireRepository() error {
	if c.Repo.Exists() {
		return nil
	}
	return c.repositoryGone()
}

func (c Checkout) repositoryGone() error {
	return fmt.Errorf("the repository %s %w; if it has moved, run this in it: errand worktrees restore %s",
		c.Repo.Root, ErrRepositoryGone, c.Name)
}

// begin waits for errand's other processes to finish with the checkout, and completes a rebase that
// a crash cut short.
func (c Checkout) begin(ctx context.Context) (unlock func(), err error) {
	if err := c.requireRepository(); err != nil {
		return nil, err
	}
	unlock, err = c.lock(ctx, lockFile)
	if err != nil {
		return nil, err
	}
	if err := c.resumeMove(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (c Checkout) lock(ctx context.Context, name string) (unlock func(), err error) {
	if err := durable.MkdirAll(c.Dir); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(c.file(name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return func() { _ = f.Close() }, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.Join(&fs.PathError{Op: "lock", Path: f.Name(), Err: err}, f.Close())
		}
		if !pace.Sleep(ctx, 20*time.Millisecond) {
			return nil, errors.Join(context.Cause(ctx), f.Close())
		}
	}
}

// explainFull names the cause of an error if one of the directories is on a full disk, as git often does not.
func explainFull(err error, dirs ...string) error {
	const nearlyFull = 1 << 20
	if err == nil {
		return nil
	}
	for _, dir := range dirs {
		var disk unix.Statfs_t
		if unix.Statfs(dir, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < nearlyFull {
			return fmt.Errorf("the disk that has %s is full; free some space (%w)", dir, err)
		}
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// removeFile deletes a file that may be gone already.
func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// together runs the functions at once, and returns the error of the first that failed.
func together(steps ...func() error) error {
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step() })
	}
	running.Wait()
	return cmp.Or(errs...)
}
