package checkout

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
)

// includeFile lists, as .gitignore does, the ignored files that a new checkout gets a copy of.
const includeFile = ".worktreeinclude"

// include copies the user's files that are both ignored and matched by includeFile.
func (c Checkout) include(ctx context.Context, to *os.Root) error {
	patterns := filepath.Join(c.Repo.Root, includeFile)
	if !exists(patterns) {
		return nil
	}
	user := c.Git.Checkout(c.Repo)
	matched, err := user.List(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+patterns)
	if err != nil || len(matched) == 0 {
		return err
	}
	for i, name := range matched {
		matched[i] = "./" + name // Or a leading colon would be taken for a pathspec's magic.
	}
	out, err := user.Feed(ctx, git.JoinNUL(matched), "check-ignore", "-z", "--stdin", "--no-index")
	if failure, ok := errors.AsType[*git.Error](err); err != nil && (!ok || failure.Code != 1) { // 1: none is ignored.
		return err
	}
	from, err := os.OpenRoot(c.Repo.Root)
	if err != nil {
		return err
	}
	defer from.Close()
	var copied []string
	for _, name := range git.SplitNUL(out) {
		name = strings.TrimPrefix(name, "./")
		if _, err := to.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			continue // The commit has a file of that name.
		}
		if err := copyEntry(from, to, name); err != nil {
			return err
		}
		copied = append(copied, name)
	}
	return durable.WriteFile(c.file(includedFile), []byte(git.JoinNUL(copied)))
}

// copyEntry copies a file, or a link as a link. One that leads back into the user's checkout is
// left out, since the task would change the user's files through it.
func copyEntry(from, to *os.Root, name string) error {
	info, err := from.Lstat(name)
	if err != nil {
		return err
	}
	if err := to.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := from.Readlink(name)
		if err != nil || strings.HasPrefix(target, from.Name()+"/") {
			return err
		}
		return to.Symlink(target, name)
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	source, err := from.Open(name)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source) // On Linux this shares the blocks, where the file system can.
	return errors.Join(err, target.Close())
}

// included returns the paths that include has copied. They are often secrets, and are never saved,
// even if the task stops ignoring them.
func (c Checkout) included() map[string]bool {
	list, _ := os.ReadFile(c.file(includedFile))
	return setOf(git.SplitNUL(string(list)))
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
