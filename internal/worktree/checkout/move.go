package checkout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/seam"
)

// move is the intention to give a checkout the files of another commit, and another base.
type move struct {
	Base   string `json:"base"`
	Commit string `json:"commit"`
}

// move replaces the files of a checkout that has just been saved. The intention is stored first,
// because files that are half replaced must never be saved as the task's work.
func (c Checkout) move(ctx context.Context, to move) error {
	if err := c.updateRefs(ctx, update(c.ref(earlierRefs+to.Commit), to.Commit)); err != nil {
		return err
	}
	intention, err := json.Marshal(to)
	if err != nil {
		return err
	}
	if err := durable.WriteFile(c.file(movingFile), intention); err != nil {
		return err
	}
	return c.resumeMove(ctx)
}

// resumeMove carries out the move that has been stored, if there is one.
func (c Checkout) resumeMove(ctx context.Context) error {
	intention, err := os.ReadFile(c.file(movingFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var to move
	if err == nil {
		err = json.Unmarshal(intention, &to)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", c.file(movingFile), err)
	}
	r, err := c.requireRecord(ctx)
	if err != nil {
		return err
	}
	if c.Exists() {
		_, err = c.snapshot(ctx, true, func(client git.Client, files snapshot) error {
			return c.replaceFiles(ctx, client, r, files.tree, to.Commit)
		})
		if err != nil {
			return err
		}
		seam.At(seam.CheckoutMoved)
		if err := c.pointClone(to.Base, to.Commit); err != nil {
			return err
		}
	}
	updates, _ := c.saving(r, to.Commit)
	if err := c.updateRefs(ctx, append(updates, c.rebasing(r, to.Base)...)...); err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return err
	}
	return os.Remove(c.file(movingFile))
}

// replaceFiles turns the files, which the client's index holds as tree, into those of commit.
func (c Checkout) replaceFiles(ctx context.Context, client git.Client, r record, tree, commit string) error {
	if tree != r.saved.Tree { // Somebody may have edited them since a crash.
		found, err := c.store().Commit(ctx, tree, "Save the files that a rebase found", r.saved.Commit)
		if err != nil {
			return err
		}
		if err := c.updateRefs(ctx, update(c.ref(earlierRefs+found), found)); err != nil {
			return err
		}
	}
	// What is on disk where the commit adds a file is in no tree, so it is set aside.
	added, err := c.store().Paths(ctx, tree, commit, "--diff-filter=A")
	if err != nil {
		return err
	}
	for _, name := range added {
		if err := c.setAside(ctx, client, name); err != nil {
			return err
		}
	}
	if _, err := client.Run(ctx, "read-tree", "--reset", "-u", commit); err != nil {
		return err
	}
	return os.Rename(client.IndexFile(), c.file(indexFile))
}

// setAside moves an untracked file that is in the way of name to errand's own directory.
func (c Checkout) setAside(ctx context.Context, client git.Client, name string) error {
	if isGone(c.Path(), name) && !exists(filepath.Join(c.Path(), name)) {
		return nil
	}
	inTheWay, err := client.WithEnv("GIT_LITERAL_PATHSPECS=1").List(ctx, "ls-files", "-z", "--others", "--", name)
	if err != nil {
		return err
	}
	for _, file := range inTheWay {
		if err := moveEntry(c.Dir, filepath.Join(c.Folder, file), filepath.Join(replacedDir, file)); err != nil {
			return err
		}
	}
	return nil
}
