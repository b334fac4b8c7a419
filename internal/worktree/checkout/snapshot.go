package checkout

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/external/git"
)

// MaxNewFile is the size of the largest new file that is saved. A larger one stays in the checkout.
const MaxNewFile = 100 << 20

// nestedRepository follows the path of one, to say why it is not saved.
const nestedRepository = " is a git repository of its own"

// snapshot is a directory's files as a git tree.
type snapshot struct {
	tree string
	// unsaved says what the tree lacks that is not ignored.
	unsaved []string
}

// scan is what differs between a directory and an index.
type scan struct {
	changed, added []string
	addedBytes     int64
	// dropped are files in the index that the tree is not to have, though they are on disk.
	dropped []string
	unsaved []string
}

// scratchIndex copies an index to a new file in dir. git takes a missing file for an empty index.
func scratchIndex(dir string, index []byte, written time.Time) (file string, cleanUp func(), err error) {
	scratch, err := os.MkdirTemp(dir, ".scratch")
	if err != nil {
		return "", nil, err
	}
	file = filepath.Join(scratch, "index")
	cleanUp = func() { _ = os.RemoveAll(scratch) }
	if len(index) > 0 {
		if err := writeIndex(file, index, written); err != nil {
			cleanUp()
			return "", nil, err
		}
	}
	return file, cleanUp, nil
}

// scanFiles compares dir with the client's index. Neither this nor write uses git add or git status,
// because those run git inside each submodule, with that submodule's config.
func scanFiles(ctx context.Context, client git.Client, dir string) (scan, error) {
	var s scan
	var others bytes.Buffer
	var warnings string
	err := together(
		func() (err error) {
			s.changed, err = client.List(ctx, "diff-files", "-z", "--name-only", "--ignore-submodules=dirty")
			return err
		},
		func() (err error) {
			warnings, err = client.Stream(ctx, nil, &others, "ls-files", "-z", "--others", "--exclude-standard")
			return err
		},
	)
	if err != nil {
		return s, err
	}
	for line := range strings.Lines(warnings) {
		_, rest, ok := strings.Cut(line, "could not open directory '")
		if ok {
			name, _, _ := strings.Cut(rest, "': ")
			s.unsaved = append(s.unsaved, name+" cannot be read")
		}
	}
	for _, name := range git.SplitNUL(others.String()) {
		info, err := os.Lstat(filepath.Join(dir, name))
		switch {
		case err != nil: // It has just been deleted.
		case info.IsDir():
			s.unsaved = append(s.unsaved, strings.TrimSuffix(name, "/")+nestedRepository)
		case info.Size() > MaxNewFile:
			s.unsaved = append(s.unsaved, fmt.Sprintf("%s is larger than %d MiB", name, MaxNewFile>>20))
		case info.Mode().IsRegular() && unix.Access(filepath.Join(dir, name), unix.R_OK) != nil:
			s.unsaved = append(s.unsaved, name+" cannot be read")
		default:
			s.added = append(s.added, name)
			s.addedBytes += info.Size()
		}
	}
	return s, nil
}

// write brings the client's index up to date with the scan, and stores it as a tree.
func (s scan) write(ctx context.Context, client git.Client, dir string) (snapshot, error) {
	dropped := slices.Clone(s.dropped)
	isDropped := setOf(dropped)
	var updated []string
	for _, name := range s.changed {
		switch {
		case isDropped[name]:
		case isGone(dir, name):
			dropped = append(dropped, name)
		default:
			updated = append(updated, name)
		}
	}
	updated = append(updated, s.added...)
	if len(dropped) > 0 {
		if _, err := client.Feed(ctx, git.JoinNUL(dropped), "update-index", "--force-remove", "-z",
			"--stdin"); err != nil {
			return snapshot{}, err
		}
	}
	if len(updated) > 0 {
		warnings, err := client.Stream(ctx, strings.NewReader(git.JoinNUL(updated)), nil,
			"update-index", "--add", "--remove", "--replace", "-z", "--stdin")
		if err != nil {
			return snapshot{}, err
		}
		for line := range strings.Lines(warnings) {
			name, ok := strings.CutPrefix(strings.TrimSpace(line), "Ignoring path ")
			if ok {
				s.unsaved = append(s.unsaved, name+" has a name that git refuses")
			}
		}
	}
	tree, err := client.Run(ctx, "write-tree")
	return snapshot{tree: tree, unsaved: s.unsaved}, err
}

// isGone reports whether a tracked path no longer holds anything that git can track under that name.
func isGone(dir, name string) bool {
	for parent := filepath.Dir(name); parent != "."; parent = filepath.Dir(parent) {
		if info, err := os.Lstat(filepath.Join(dir, parent)); err == nil && !info.IsDir() {
			return true
		}
	}
	info, err := os.Lstat(filepath.Join(dir, name))
	switch {
	case err != nil:
		return os.IsNotExist(err)
	case info.IsDir():
		return !exists(filepath.Join(dir, name, ".git"))
	}
	return !info.Mode().IsRegular() && info.Mode()&os.ModeSymlink == 0
}
