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

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/task"
)

// InPlace records what a task changes in the user's own checkout. It writes nothing to the user's
// repository: the snapshots are in Dir, and go when that does.
type InPlace struct {
	Dir  string         `json:"dir"`
	Repo git.Repository `json:"repo"`
	// Confined and Git are as in Checkout.
	Confined bool       `json:"confined,omitempty"`
	Git      git.Client `json:"-"`
}

// ErrNoSnapshot reports that the files were not recorded, before the task's work or after it.
var ErrNoSnapshot = errors.New("no snapshot of its files was taken")

// The most that a snapshot takes of files that git neither tracks nor ignores. A home directory
// that is a repository of a few dotfiles has far more.
const (
	maxUntrackedFiles = 10_000
	maxUntrackedBytes = 256 << 20
)

const (
	beforeFile = "before"
	afterFile  = "after"
	// lastLandingFile names the latest landing that the first snapshot has, and is empty if there was none.
	lastLandingFile = "last-landing"
	// ownFile has the two trees between which the task's own change lies.
	ownFile = "own"
)

// Begin takes the snapshot from before the work, unless an earlier attempt has.
func (p InPlace) Begin(ctx context.Context) error {
	if exists(filepath.Join(p.Dir, beforeFile)) {
		return removeFile(filepath.Join(p.Dir, afterFile))
	}
	if err := os.MkdirAll(filepath.Join(p.Dir, "objects"), 0o700); err != nil {
		return err
	}
	tree, landings, err := p.snapshotWithLandings(ctx)
	if err != nil {
		return err
	}
	if err := p.write(lastLandingFile, cmp.Or(landings...)); err != nil {
		return err
	}
	return p.write(beforeFile, tree)
}

// End takes the snapshot from after the work, unless that has been done, and returns the size of the change.
func (p InPlace) End(ctx context.Context) (task.Changes, error) {
	if !exists(filepath.Join(p.Dir, beforeFile)) {
		return task.Changes{}, ErrNoSnapshot
	}
	if !exists(filepath.Join(p.Dir, afterFile)) {
		if err := p.recordEnd(ctx); err != nil {
			return task.Changes{}, err
		}
	}
	diff, err := p.Diff(ctx, false)
	if err != nil {
		return task.Changes{}, err
	}
	files, err := diff.Files(ctx)
	return git.Total(files), err
}

// TreeAfter returns git's id for the files as End found them, or "" if it has not.
func (p InPlace) TreeAfter() string {
	tree, _ := os.ReadFile(filepath.Join(p.Dir, afterFile))
	return string(tree)
}

// Diff returns the task's change up to its end or, if it is active and has none, up to now.
func (p InPlace) Diff(ctx context.Context, active bool) (Diff, error) {
	if !exists(filepath.Join(p.Dir, beforeFile)) {
		return Diff{}, ErrNoSnapshot
	}
	if !p.Repo.Exists() {
		return Diff{}, fmt.Errorf("the repository %s %w", p.Repo.Root, ErrRepositoryGone)
	}
	if active && p.TreeAfter() == "" {
		diff, _, err := p.changeSoFar(ctx)
		return diff, err
	}
	own, err := os.ReadFile(filepath.Join(p.Dir, ownFile))
	if err != nil || p.TreeAfter() == "" {
		return Diff{}, ErrNoSnapshot
	}
	from, to, _ := strings.Cut(string(own), " ")
	return p.between(from, to), nil
}

func (p InPlace) between(from, to string) Diff {
	return Diff{client: p.withOwnObjects(p.Git.Store(p.Repo)), From: from, To: to}
}

func (p InPlace) withOwnObjects(client git.Client) git.Client {
	return client.WithEnv("GIT_OBJECT_DIRECTORY=" + filepath.Join(p.Dir, "objects")).WithObjects(p.Repo.Objects()).
		WithConfig("core.fsync=none").     // These are a view of work that is elsewhere.
		WithEnv("GIT_ALLOW_PROTOCOL=none") // A fetch would run whatever the config names for it.
}

func (p InPlace) recordEnd(ctx context.Context) error {
	own, tree, err := p.changeSoFar(ctx)
	if err != nil {
		return err
	}
	if err := p.write(ownFile, own.From+" "+own.To); err != nil {
		return err
	}
	return p.write(afterFile, tree)
}

func (p InPlace) write(name, text string) error {
	return durable.WriteFile(filepath.Join(p.Dir, name), []byte(text))
}

func (p InPlace) snapshot(ctx context.Context) (tree string, err error) {
	index, written, err := readIndex(filepath.Join(p.Repo.GitDir, "index"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	scratch, cleanUp, err := scratchIndex(p.Dir, index, written)
	if err != nil {
		return "", err
	}
	defer cleanUp()
	client, err := withSafeFilters(ctx, p.withOwnObjects(p.Git.Checkout(p.Repo)), p.Confined)
	if err != nil {
		return "", err
	}
	client = client.WithFiles(p.Repo.Root, scratch)
	s, err := scanFiles(ctx, client, p.Repo.Root)
	if err != nil {
		return "", err
	}
	if len(s.added) > maxUntrackedFiles || s.addedBytes > maxUntrackedBytes {
		return "", fmt.Errorf("%s has over 10,000 files or 256 MiB that git neither tracks nor ignores", p.Repo.Root)
	}
	files, err := s.write(ctx, client, p.Repo.Root)
	return files.tree, err
}
