package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

// Share lets every node of a fleet read files that were made here. One that is not there,
// or is over the limit, is left for whoever reads it to report.
func (s *Store) Share(ctx context.Context, paths []string, limit int64) (err error) {
	if !s.inFleet() {
		return nil
	}
	for _, path := range paths {
		f, openErr := sandbox.Open(path)
		if openErr != nil {
			continue
		}
		if info, statErr := f.Stat(); statErr == nil && info.Mode().IsRegular() && info.Size() <= limit {
			err = errors.Join(err, fleet.CopyFile(ctx, s.Ledger, path, f))
		}
		_ = f.Close()
	}
	return err
}

// Fetch returns where this node can read a file that any node has shared. The same path may
// name some other file here, so the fleet's copy comes first.
func (s *Store) Fetch(ctx context.Context, path string) (string, error) {
	if !s.inFleet() {
		return path, nil
	}
	sum, err := fleet.FileSum(ctx, s.Ledger.Reader, path)
	if sum == "" {
		return path, err
	}
	dir := filepath.Join(s.Copies, filepath.Base(sum))
	local := filepath.Join(dir, filepath.Base(path))
	if _, err := os.Stat(local); err == nil {
		return local, os.Chtimes(dir, time.Now(), time.Now())
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(dir, ".part")
	if err != nil {
		return "", err
	}
	defer os.Remove(f.Name())
	if err := errors.Join(fleet.ReadFile(ctx, s.Ledger.Reader, path, sum, f), f.Sync(), f.Close()); err != nil {
		return "", err
	}
	return local, os.Rename(f.Name(), local)
}

// keepFetched is how long a fetched file stays on this node after its last use.
const keepFetched = time.Hour

// Forget deletes this node's files of tasks that another node has pruned, and what it has
// fetched and no longer uses. Only what is past the retention goes, in case the ledger is
// the wrong one.
func (s *Store) Forget(ctx context.Context, retention time.Duration) error {
	fetched, err := olderThan(s.Copies, keepFetched)
	for _, name := range fetched {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.Copies, name)))
	}
	runs, runsErr := olderThan(s.Runs, retention)
	media, mediaErr := olderThan(s.Media, retention)
	for _, name := range slices.Concat(runs, media) {
		id := task.ID(name)
		active, _ := s.taskDir(id).HasEnv()
		if active && s.mayRun(id) {
			continue
		}
		if _, findErr := s.Ledger.Task(ctx, id); errors.Is(findErr, ledger.ErrNotFound) {
			err = errors.Join(err, s.Remove(id))
		} else if findErr != nil {
			return findErr
		}
	}
	return errors.Join(err, runsErr, mediaErr, s.forgetSessions(ctx))
}

// mayRun reports whether any of a task's shims is alive.
func (s *Store) mayRun(id task.ID) bool {
	attempts, _ := filepath.Glob(filepath.Join(string(s.taskDir(id)), "[0-9]*"))
	return slices.ContainsFunc(attempts, func(dir string) bool {
		held, err := rundir.Dir(dir).Held()
		return held || err != nil
	})
}

func olderThan(dir string, age time.Duration) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
