package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/pace"
)

// The refs of a checkout in the user's repository, below refs/errand/NAME/. They are the record of
// its work, and keep git gc from taking any of it.
const (
	baseRef      = "base"
	savedRef     = "saved"
	publishedRef = "published" // where errand last put the branch
	pushedRef    = "pushed"    // what was last sent to a pull request
	earlierRefs  = "earlier/"  // saves that a later one replaced
	otherRefs    = "other/"    // the task's branches and stashes that are not part of the saved work
)

func (c Checkout) ref(name string) string { return "refs/errand/" + c.Name + "/" + name }

func (c Checkout) branchRef() string { return "refs/heads/" + c.Branch() }

// record is what the user's repository says of a checkout.
type record struct {
	base, saved, published, pushed, branch git.Ref
	all                                    map[string]git.Ref
	// branchBlocked says that there is a branch named errand, so that git allows none below that name.
	branchBlocked bool
}

func (c Checkout) readRecord(ctx context.Context) (record, error) {
	refs, err := c.store().Refs(ctx, c.ref(""), c.branchRef(), "refs/heads/erran[d]") // A pattern matches none below.
	r := record{
		base: refs[c.ref(baseRef)], saved: refs[c.ref(savedRef)], published: refs[c.ref(publishedRef)],
		pushed: refs[c.ref(pushedRef)], branch: refs[c.branchRef()], all: refs,
		branchBlocked: refs["refs/heads/errand"].Commit != "",
	}
	if r.saved.Commit == "" {
		r.saved = r.base
	}
	return r, err
}

// requireRecord is readRecord for a checkout that has been made.
func (c Checkout) requireRecord(ctx context.Context) (record, error) {
	r, err := c.readRecord(ctx)
	if err != nil || r.base.Commit != "" {
		return r, err
	}
	// Either somebody deleted the refs, or another repository has taken this one's place.
	start, _ := c.store().Resolve(ctx, c.Start+"^{commit}")
	if start == "" {
		return r, c.repositoryGone()
	}
	if err := c.updateRefs(ctx, update(c.ref(baseRef), start)); err != nil {
		return r, err
	}
	return c.readRecord(ctx)
}

// branchIsUsers reports whether the user has put commits of their own on the branch.
func (r record) branchIsUsers() bool {
	return r.branch.Commit != "" && r.branch.Commit != r.published.Commit && r.branch.Commit != r.saved.Commit
}

// saving returns the updates that make commit the saved work, and a note if the branch cannot follow.
func (c Checkout) saving(r record, commit string) (updates []string, note string) {
	if commit != r.saved.Commit {
		updates = append(updates, update(c.ref(savedRef), commit))
		if r.saved.Commit != r.base.Commit {
			updates = append(updates, update(c.ref(earlierRefs+r.saved.Commit), r.saved.Commit))
		}
	}
	elsewhere := "the branch " + c.Branch() + " %s, so the work is saved as " + c.ref(savedRef)
	switch {
	case r.branch.Commit == "" && commit == r.base.Commit:
		return updates, "" // An unchanged checkout leaves no branch behind.
	case r.branch.Commit == commit:
	case r.branchIsUsers():
		return updates, fmt.Sprintf(elsewhere, "has commits of yours")
	case r.branch.CheckedOut != "":
		return updates, fmt.Sprintf(elsewhere, "is checked out")
	case r.branch.Commit != "":
		updates = append(updates, update(c.branchRef(), commit)+" "+r.branch.Commit)
	case r.branchBlocked:
		return updates, fmt.Sprintf(elsewhere, "cannot exist beside your branch errand")
	default:
		updates = append(updates, "create "+c.branchRef()+" "+commit)
	}
	if r.published.Commit != commit {
		updates = append(updates, update(c.ref(publishedRef), commit))
	}
	return updates, ""
}

// rebasing returns the updates that make commit the base. The old one stays pinned, since the task's
// own branches may lead there.
func (c Checkout) rebasing(r record, commit string) []string {
	if commit == r.base.Commit {
		return nil
	}
	return []string{update(c.ref(baseRef), commit), update(c.ref(earlierRefs+"base-"+r.base.Commit), r.base.Commit)}
}

func update(ref, commit string) string { return "update " + ref + " " + commit }

// updateRefs makes all of the updates, or none.
func (c Checkout) updateRefs(ctx context.Context, updates ...string) error {
	if len(updates) == 0 {
		return nil
	}
	if slices.ContainsFunc(updates, func(update string) bool { return strings.HasPrefix(update, "delete ") }) {
		return c.Git.DeleteRefs(ctx, c.Repo, func() error { return c.sendUpdates(ctx, updates) })
	}
	return c.sendUpdates(ctx, updates)
}

func (c Checkout) sendUpdates(ctx context.Context, updates []string) error {
	run := func() error {
		_, err := c.store().Feed(ctx, strings.Join(updates, "\n")+"\n", "update-ref", "-m", "errand", "--stdin")
		return err
	}
	err := run()
	if err != nil && strings.Contains(err.Error(), ".lock") && c.breakStaleLocks(ctx) {
		return run()
	}
	return err
}

// breakStaleLocks removes the locks that a power cut left on this checkout's refs. git holds one
// for milliseconds, so one that outlasts a pause has no owner.
func (c Checkout) breakStaleLocks(ctx context.Context) (waited bool) {
	const pause = time.Second
	locks := map[string]fs.FileInfo{}
	note := func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil && strings.HasSuffix(path, ".lock") {
			locks[path] = info
		}
		return nil
	}
	_ = filepath.WalkDir(filepath.Join(c.Repo.CommonDir, c.ref("")), note)
	_ = note(filepath.Join(c.Repo.CommonDir, c.branchRef()+".lock"), nil, nil)
	if !pace.Sleep(ctx, pause) {
		return false
	}
	for path, before := range locks {
		if now, err := os.Lstat(path); err == nil && now.ModTime().Equal(before.ModTime()) {
			_ = os.Remove(path)
		}
	}
	return true
}
