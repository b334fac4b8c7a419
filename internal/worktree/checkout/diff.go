package checkout

import (
	"context"
	"io"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/task"
)

// Diff is a change that can be listed or printed.
type Diff struct {
	client git.Client
	// From and To are commits or trees.
	From, To string
}

// Files lists the change.
func (d Diff) Files(ctx context.Context) ([]task.FileChange, error) {
	return d.client.Files(ctx, d.From, d.To)
}

// Patch writes the change as git apply takes it.
func (d Diff) Patch(ctx context.Context, w io.Writer) error {
	return d.client.Patch(ctx, w, d.From, d.To)
}

// TextPatch writes the change for a person to read.
func (d Diff) TextPatch(ctx context.Context, w io.Writer) error {
	return d.client.TextPatch(ctx, w, d.From, d.To)
}

// Matching returns those of some paths whose files, after the change, have a line that matches a pattern.
func (d Diff) Matching(ctx context.Context, pattern string, paths []string) ([]string, error) {
	return d.client.Matching(ctx, d.To, pattern, paths)
}

// Diff returns the change between two of the checkout's saved commits.
func (c Checkout) Diff(from, to string) (Diff, error) {
	return Diff{client: c.store(), From: from, To: to}, c.requireRepository()
}

// Live returns the change that is in the checkout now. It saves nothing, and may be called while the task works.
func (c Checkout) Live(ctx context.Context) (Diff, error) {
	if err := c.requireRepository(); err != nil {
		return Diff{}, err
	}
	r, err := c.requireRecord(ctx)
	if err != nil || !c.Exists() || exists(c.file(movingFile)) {
		return Diff{client: c.store(), From: r.base.Commit, To: r.saved.Commit}, err
	}
	files, err := c.snapshot(ctx, false, nil)
	if err != nil { // A file may have gone just as git came to read it.
		files, err = c.snapshot(ctx, false, nil)
	}
	return Diff{client: c.store(), From: c.liveBase(ctx, r), To: files.tree}, err
}
