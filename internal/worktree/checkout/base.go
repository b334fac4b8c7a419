package checkout

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/external/git"
)

// The base is the commit that the work's change is measured from. A person or an agent may rebase the
// work or merge the target into it, and the target's commits must not then count as the task's.

// laterBase returns shared, the merge base of some work and its target, if base lacks that commit.
// Otherwise it returns base: a target that was amended or reset must not get its old commits back.
func laterBase(ctx context.Context, client git.Client, base, shared string) (string, error) {
	if shared == "" || shared == base {
		return base, nil
	}
	isOlder, err := client.IsAncestor(ctx, shared, base)
	if err != nil || isOlder {
		return base, err
	}
	return shared, nil
}

// sharedWithTarget returns the merge base of a commit and the target, or "" if there is none.
func (c Checkout) sharedWithTarget(ctx context.Context, client git.Client, commit string) (string, error) {
	if c.Target == "" {
		return "", nil
	}
	tip, err := client.Resolve(ctx, "refs/heads/"+c.Target)
	if tip == "" {
		return "", err
	}
	return client.MergeBase(ctx, commit, tip)
}

// baseOf returns the base for commit, which is about to be the saved work.
func (c Checkout) baseOf(ctx context.Context, r record, commit string) (string, error) {
	if commit == r.base.Commit {
		return commit, nil
	}
	shared, err := c.sharedWithTarget(ctx, c.store(), commit)
	if err != nil || shared == commit && commit == r.saved.Commit {
		return r.base.Commit, err // Work that was merged as it is keeps its base, which shows what landed.
	}
	return laterBase(ctx, c.store(), r.base.Commit, shared)
}

// baseOfBranch returns the base for the branch as the user has left it, even if that is on an older commit.
func (c Checkout) baseOfBranch(ctx context.Context, r record) (string, error) {
	var hadBase, hasBase bool
	var shared string
	err := together(
		func() (err error) {
			hadBase, err = c.store().IsAncestor(ctx, r.base.Commit, r.published.Commit)
			return err
		},
		func() (err error) {
			hasBase, err = c.store().IsAncestor(ctx, r.base.Commit, r.branch.Commit)
			return err
		},
		func() (err error) { shared, err = c.sharedWithTarget(ctx, c.store(), r.branch.Commit); return err },
	)
	if err != nil || hadBase && !hasBase {
		return cmp.Or(shared, r.base.Commit), err
	}
	return laterBase(ctx, c.store(), r.base.Commit, shared)
}

// liveBase returns the base for the commit that the task is on now or, if that cannot be read, the last one.
func (c Checkout) liveBase(ctx context.Context, r record) string {
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return r.base.Commit
	}
	defer root.Close()
	own := readClone(root, "")
	if own.head == "" || own.head == r.base.Commit {
		return r.base.Commit
	}
	client := c.store().WithObjects(filepath.Join(c.Path(), own.dir, "objects")).WithConfig("core.commitGraph=false")
	shared, _ := c.sharedWithTarget(ctx, client, own.head)
	base, _ := laterBase(ctx, c.store(), r.base.Commit, shared)
	return base
}

// isMerging reports whether the task's git has stopped in a merge or a rebase. The files are then a
// mixture of the target's and the task's, which no commit describes.
func (c Checkout) isMerging() bool {
	for _, name := range []string{"MERGE_HEAD", "rebase-merge", "rebase-apply"} {
		if exists(filepath.Join(c.Path(), ".git", name)) {
			return true
		}
	}
	return false
}
