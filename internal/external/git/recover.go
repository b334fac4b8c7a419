package git

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/proc"
)

// git does not clear up after a crash. Its locks stay and stop the user's own commands, and a merge
// leaves some files new and the rest old. So errand records each step that takes the user's locks
// before it begins, and clears up after one whose record it finds.

const (
	// stepFile is that record, in the repository's git directory.
	stepFile = "errand-step.json"
	// lockWindow is less than a reboot takes. So a lock that was made this soon after a step of an
	// earlier boot began has no owner.
	lockWindow = 10 * time.Second
	// timeGrain is how far a file's time can be behind the clock.
	timeGrain = time.Second
)

// step is a change to what the user has in a repository.
type step struct {
	BootID string    `json:"bootId"`
	Began  time.Time `json:"began"`
	// Branch, if set, moves From one commit To another. Root is where it is checked out, if it is.
	Branch string `json:"branch,omitempty"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Root   string `json:"root,omitempty"`
}

func (r Repository) stepPath() string { return filepath.Join(r.CommonDir, stepFile) }

// DeleteRefs runs a command that deletes refs, for which git locks the list of all packed ones.
func (c Client) DeleteRefs(ctx context.Context, repo Repository, run func() error) error {
	return c.takeStep(ctx, repo, step{}, run)
}

func (c Client) takeStep(ctx context.Context, repo Repository, s step, run func() error) error {
	defer repo.awaitTurn()()
	_ = c.clearUp(ctx, repo) // If what is left is in the way, git says so.
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.Began = time.Now()
	_ = s.record(repo) // On a full disk, a deletion must still be tried.
	err := run()
	const bySignal = -1
	wasCut := err != nil && ctx.Err() != nil || exitedWith(err, bySignal)
	if !wasCut {
		_ = os.Remove(repo.stepPath())
	}
	return err
}

func (s step) record(repo Repository) error {
	s.BootID = proc.BootID()
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return durable.WriteFile(repo.stepPath(), data)
}

// awaitTurn keeps errand's other processes from taking a step that is under way for one that has crashed.
func (r Repository) awaitTurn() (done func()) {
	dir, err := os.Open(r.CommonDir)
	if err != nil {
		return func() {} // git reports a missing repository.
	}
	for errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX), unix.EINTR) {
		continue
	}
	return func() { _ = dir.Close() }
}

// Recover clears up after a step of errand's that was cut short in the repository, if there was one.
func (c Client) Recover(ctx context.Context, repo Repository) error {
	defer repo.awaitTurn()()
	return c.clearUp(ctx, repo)
}

func (c Client) clearUp(ctx context.Context, repo Repository) error {
	info, err := os.Stat(repo.stepPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	data, readErr := os.ReadFile(repo.stepPath())
	var s step
	if err := errors.Join(err, readErr, json.Unmarshal(data, &s)); err != nil {
		return err
	}
	if s.BootID != proc.BootID() {
		c.removeLocks(ctx, repo, s, info.ModTime().Add(lockWindow))
	}
	if s.Root != "" {
		// Undoing takes locks too, and may itself be cut short.
		if err := errors.Join(s.record(repo), c.In(s.Root).undoMerge(ctx, s)); err != nil {
			return err
		}
	}
	return os.Remove(repo.stepPath())
}

// removeLocks removes those that a step takes, if they were made before a time.
func (c Client) removeLocks(ctx context.Context, repo Repository, s step, before time.Time) {
	dirs := []string{repo.CommonDir}
	if s.Root != "" {
		if own, err := c.In(s.Root).Run(ctx, "rev-parse", "--absolute-git-dir"); err == nil {
			dirs = append(dirs, own)
		}
	}
	for _, dir := range dirs {
		for _, name := range []string{
			"index.lock", "HEAD.lock", "ORIG_HEAD.lock", "AUTO_MERGE.lock", "packed-refs.lock", "packed-refs.new",
			"reftable/tables.list.lock", "refs/heads/" + s.Branch + ".lock",
		} {
			info, err := os.Lstat(filepath.Join(dir, name))
			if err == nil && info.ModTime().Before(before) {
				_ = os.Remove(filepath.Join(dir, name))
			}
		}
	}
}

// undoMerge takes back the files that a merge had written, if it did not get to move its branch.
// A file with anything else in it is the user's, and stays.
func (c Client) undoMerge(ctx context.Context, s step) error {
	head, err := c.Run(ctx, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
	if err != nil || head != s.From+"\nrefs/heads/"+s.Branch {
		return err
	}
	written, err := c.writtenBy(ctx, s)
	if err != nil {
		return err
	}
	added, err := c.Paths(ctx, s.From, s.To, "--diff-filter=A")
	if err != nil {
		return err
	}
	var remove, restore []string
	for _, name := range written {
		if slices.Contains(added, name) {
			remove = append(remove, name)
		} else {
			restore = append(restore, name)
		}
	}
	if _, err := c.Feed(ctx, JoinNUL(remove), "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return err
	}
	for _, name := range remove {
		_ = os.Remove(filepath.Join(s.Root, name)) // The merge may not have got to it.
	}
	if len(restore) > 0 {
		_, err = c.WithEnv("GIT_LITERAL_PATHSPECS=1").Feed(ctx, JoinNUL(restore),
			"checkout", "--quiet", s.From, "--pathspec-from-file=-", "--pathspec-file-nul")
	}
	return err
}

// writtenBy returns those of a merge's files that are as it would leave them. git replaces a file by
// deleting it, making an empty one, and writing that.
func (c Client) writtenBy(ctx context.Context, s step) ([]string, error) {
	scratch, err := os.MkdirTemp("", "errand-index")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	merged := c.WithFiles(s.Root, filepath.Join(scratch, "index"))
	if _, err := merged.Run(ctx, "read-tree", s.To); err != nil {
		return nil, err
	}
	if _, err := merged.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return nil, err
	}
	differing, diffErr := merged.List(ctx, "diff-files", "-z", "--name-only")
	deleted, deletedErr := c.Paths(ctx, s.From, s.To, "--diff-filter=D")
	changed, err := c.Paths(ctx, s.From, s.To)
	return slices.DeleteFunc(changed, func(name string) bool {
		info, err := os.Lstat(filepath.Join(s.Root, name))
		if err != nil {
			return !errors.Is(err, fs.ErrNotExist)
		}
		isUsers := info.Size() > 0 && slices.Contains(differing, name) || slices.Contains(deleted, name)
		return isUsers || info.IsDir() || info.ModTime().Before(s.Began.Add(-timeGrain))
	}), errors.Join(diffErr, deletedErr, err)
}
