package checkout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/external/git"
)

// Landing is the order to put a checkout's work on a branch, as one commit.
type Landing struct {
	// Commit is the saved work that was approved.
	Commit  string `json:"commit"`
	Target  string `json:"target"`
	Message string `json:"message"`
	// PullRequest has the work pushed and proposed, and leaves the target alone.
	PullRequest bool `json:"pullRequest,omitempty"`
	// KeepConflicts has a conflict written to the checkout, for its agent to resolve.
	KeepConflicts bool `json:"keepConflicts,omitempty"`
}

// Rebased is the outcome of Rebase.
type Rebased struct {
	// Onto is the target's tip, and Commit its new child. The two are equal if the target has the work already.
	Onto   string `json:"onto"`
	Commit string `json:"commit,omitempty"`
	// Work is the change that is on the target once that has been moved to Commit.
	Work Saved `json:"work"`
	// Conflicts lists the files that could not be merged. There is then no Commit.
	Conflicts []string `json:"conflicts,omitempty"`
	// Unmarked is the text of the ConflictsFile, if the checkout has been given one.
	Unmarked string `json:"unmarked,omitempty"`
	// Moved says that the checkout has got files from the target.
	Moved bool `json:"moved,omitempty"`
}

// ErrChanged reports that the work is no longer the commit that was approved.
var ErrChanged = errors.New("the work has changed since it was shown")

// Rebase makes the commit that would land, and gives the checkout its files so that they can be checked.
// It does not touch the target.
func (c Checkout) Rebase(ctx context.Context, l Landing) (Rebased, error) {
	rebased, err := c.rebase(ctx, l)
	return rebased, explainFull(err, c.Dir, c.Repo.CommonDir)
}

func (c Checkout) rebase(ctx context.Context, l Landing) (Rebased, error) {
	unlock, err := c.begin(ctx)
	if err != nil {
		return Rebased{}, err
	}
	defer unlock()
	if _, err := c.open(ctx); err != nil {
		return Rebased{}, err
	}
	saved, err := c.approved(ctx, l)
	if err != nil {
		return Rebased{}, err
	}
	trial, err := c.Try(ctx, saved.Base, saved.Commit, l.Target)
	if err != nil {
		return Rebased{}, err
	}
	rebased := Rebased{Onto: trial.Onto, Conflicts: trial.Conflicts}
	var commit string
	tree := trial.Tree
	switch {
	case trial.Contained:
		rebased.Commit = trial.Onto
		rebased.Work = Saved{Base: saved.Base, Commit: saved.Commit, Tree: saved.Tree, Changes: saved.Changes}
		return rebased, nil
	case len(trial.Conflicts) == 0:
		commit, err = c.store().CommitAsUser(ctx, trial.Tree, l.Message, trial.Onto)
		rebased.Commit = commit
	case l.KeepConflicts:
		if tree, rebased.Unmarked, err = c.markConflicts(ctx, trial, saved.Commit); err != nil {
			return Rebased{}, err
		}
		commit, err = c.store().Commit(ctx, tree, "Rebase task "+c.Name+", with conflicts to resolve", trial.Onto)
	default:
		return rebased, nil
	}
	if err != nil {
		return Rebased{}, err
	}
	rebased.Work = Saved{Base: trial.Onto, Commit: commit, Tree: tree}
	if rebased.Work.Changes, err = c.count(ctx, trial.Onto, commit); err != nil {
		return Rebased{}, err
	}
	rebased.Moved = trial.Onto != saved.Base || saved.Base != c.Start
	return rebased, c.move(ctx, move{Base: trial.Onto, Commit: commit})
}

// approved saves the work, and fails unless it is what the landing names and is fit to land.
func (c Checkout) approved(ctx context.Context, l Landing) (Saved, error) {
	saved, err := c.save(ctx)
	if err != nil {
		return saved, err
	}
	if saved.Commit != l.Commit {
		return saved, fmt.Errorf("%w; read errand tasks diff %s, and land it again", ErrChanged, c.Name)
	}
	return saved, c.RequireResolved(ctx, saved)
}

// Redo is Rebase for a commit that Rebase made, after the target has moved on. Whatever the check
// left in the checkout is set aside with the earlier saves, and does not land.
func (c Checkout) Redo(ctx context.Context, l Landing, last Rebased) (Rebased, error) {
	if err := c.Reset(ctx, last); err != nil {
		return Rebased{}, explainFull(err, c.Dir, c.Repo.CommonDir)
	}
	l.Commit = last.Commit
	return c.Rebase(ctx, l)
}

// Reset gives the checkout the files of the commit that Rebase made once more, and keeps any others as an earlier save.
func (c Checkout) Reset(ctx context.Context, to Rebased) error {
	unlock, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	saved, err := c.save(ctx)
	if err != nil || saved.Commit == to.Commit {
		return err
	}
	return c.move(ctx, move{Base: to.Onto, Commit: to.Commit})
}

// MarkLanded makes the saved work the base of whatever follows it in the checkout, and deletes the branch.
func (c Checkout) MarkLanded(ctx context.Context, commit string) error {
	if err := c.moveBase(ctx, commit); err != nil {
		return err
	}
	return c.DeleteBranch(ctx)
}

func (c Checkout) moveBase(ctx context.Context, commit string) error {
	unlock, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := c.requireRecord(ctx)
	if err != nil || r.base.Commit == commit {
		return err
	}
	return c.updateRefs(ctx, c.rebasing(r, commit)...)
}

// Trial is what landing some work would do.
type Trial struct {
	git.Merge
	// Onto is the target's tip.
	Onto string
	// Contained says that the target has the change already, however it got there.
	Contained bool
}

// Try merges the change from base to commit with a branch, and touches no checkout.
func (c Checkout) Try(ctx context.Context, base, commit, target string) (Trial, error) {
	if err := c.requireRepository(); err != nil {
		return Trial{}, err
	}
	name := "refs/heads/" + target
	refs, err := c.store().Refs(ctx, name)
	if err != nil {
		return Trial{}, err
	}
	tip, ok := refs[name]
	if !ok {
		return Trial{}, fmt.Errorf("%s has no branch %s; name another with --onto", c.Repo.Root, target)
	}
	trial := Trial{Onto: tip.Commit}
	shared, err := c.store().MergeBase(ctx, commit, tip.Commit)
	// A later commit may have changed the same lines again, which a merge would take for a conflict.
	trial.Contained = shared == commit
	if err != nil || trial.Contained {
		return trial, err
	}
	if base, err = laterBase(ctx, c.store(), base, shared); err != nil { // This may not be the checkout's own target.
		return trial, err
	}
	trial.Merge, err = c.Git.Replay(ctx, c.Repo, base, commit, tip.Commit, target)
	trial.Contained = err == nil && len(trial.Conflicts) == 0 && trial.Tree == tip.Tree
	return trial, err
}

// Propose pushes the work as the checkout's branch and opens a draft pull request, unless one is
// open. It returns the pull request's address.
func (c Checkout) Propose(ctx context.Context, l Landing) (string, error) {
	unlock, err := c.begin(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := c.approved(ctx, l); err != nil {
		return "", err
	}
	r, err := c.requireRecord(ctx)
	if err != nil {
		return "", err
	}
	commit, err := c.commitToPush(ctx, r, l.Message)
	if err != nil {
		return "", err
	}
	if err := c.updateRefs(ctx, update(c.ref(pushedRef), commit)); err != nil {
		return "", err
	}
	title, body, _ := strings.Cut(l.Message, "\n")
	return c.Git.Propose(ctx, c.Repo, git.PullRequest{
		Commit: commit, Branch: c.Branch(), Target: l.Target, Title: title, Body: strings.TrimSpace(body),
	})
}

// commitToPush returns the saved work as a commit that follows the last one pushed, so that no push is forced.
func (c Checkout) commitToPush(ctx context.Context, r record, message string) (string, error) {
	if r.pushed.Commit == "" {
		return c.store().CommitAsUser(ctx, r.saved.Tree, message, r.base.Commit)
	}
	if r.pushed.Tree == r.saved.Tree {
		return r.pushed.Commit, nil
	}
	parents := []string{r.pushed.Commit}
	sameBase, err := c.store().IsAncestor(ctx, r.base.Commit, r.pushed.Commit)
	if err != nil {
		return "", err
	}
	if !sameBase {
		parents = append(parents, r.base.Commit)
	}
	return c.store().CommitAsUser(ctx, r.saved.Tree, message, parents...)
}
