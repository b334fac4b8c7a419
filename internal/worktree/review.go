package worktree

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

const (
	// parallelGit is how many worktrees a review looks at at once.
	parallelGit = 4
	// maxPairs is how many pairs of changes to the same file one review merges.
	maxPairs = 300
)

// List returns every worktree, oldest first.
func (w *Worktrees) List(ctx context.Context) (api.WorktreeList, error) {
	records, err := selectRecords(ctx, w.Ledger.Reader, "")
	list := api.WorktreeList{Worktrees: []api.WorktreeInfo{}}
	for _, r := range records {
		list.Worktrees = append(list.Worktrees, r.listed())
	}
	return list, err
}

// Find returns the worktree of a task, or the one with this name.
func (w *Worktrees) Find(ctx context.Context, lookup string) (api.WorktreeInfo, error) {
	r, err := w.find(ctx, lookup)
	return r.listed(), err
}

func (w *Worktrees) waiting(ctx context.Context) ([]Record, error) {
	return selectRecords(ctx, w.Ledger.Reader, `WHERE state IN ($1, $2)`, task.WorktreeSaved, task.WorktreeUnsaved)
}

// reviewed is a worktree, and what landing it would do.
type reviewed struct {
	Record
	item  api.ReviewItem
	trial checkout.Trial
	// paths are those that it changes. They are known only if it merges with its target.
	paths []string
	// unresolved are those in which an earlier landing has left conflicts.
	unresolved []string
}

// Review returns the work that waits for a person, with its conflicts.
func (w *Worktrees) Review(ctx context.Context) (api.Review, error) {
	records, err := w.waiting(ctx)
	if err != nil {
		return api.Review{}, err
	}
	all := make([]reviewed, len(records))
	var group errgroup.Group
	group.SetLimit(parallelGit)
	for i, r := range records {
		group.Go(func() (err error) {
			all[i], err = w.review(ctx, r)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return api.Review{}, err
	}
	all = slices.DeleteFunc(all, func(r reviewed) bool { return r.isSettled() || r.Busy != "" })
	w.comparePairs(ctx, all)
	review := api.Review{Waiting: []api.ReviewItem{}}
	for _, r := range all {
		review.Waiting = append(review.Waiting, r.item)
	}
	return review, ctx.Err()
}

func (w *Worktrees) review(ctx context.Context, r Record) (reviewed, error) {
	r, err := w.current(ctx, r)
	if err != nil {
		return reviewed{}, err
	}
	out := reviewed{Record: r, item: api.ReviewItem{WorktreeInfo: r.listed()}}
	c := w.checkoutOf(r)
	switch {
	case r.isSettled():
	case !w.isHere(r):
		out.item.Problem = "it is on the node " + r.Node
	case r.Outcome == task.WorktreeUnsaved:
		out.item.Problem = r.Trouble
	case c.Target == "":
		out.item.Problem = "it came from no branch; land it with --onto"
	default:
		var left checkout.Unresolved
		if out.trial, err = c.Try(ctx, r.Saved.Base, r.Saved.Commit, c.Target); err == nil {
			left, err = c.Unresolved(ctx, r.Saved)
		}
		out.unresolved = slices.Concat(left.Marked, left.Listed)
		conflicts := slices.Concat(out.trial.Conflicts, out.unresolved)
		slices.Sort(conflicts)
		out.item.Conflicts = slices.Compact(conflicts)
		if err == nil && len(conflicts) == 0 && !out.trial.Contained {
			out.paths, err = c.Git.Store(c.Repo).Paths(ctx, out.trial.Onto, out.trial.Tree)
		}
		if err != nil {
			out.item.Problem = w.Admission.Line(err.Error())
		}
	}
	return out, nil
}

// comparePairs finds the changes that each merge with their target, and not with each other.
func (w *Worktrees) comparePairs(ctx context.Context, all []reviewed) {
	merged := 0
	for i := range all {
		for j := range i {
			a, b := &all[j], &all[i]
			if !overlap(a, b) {
				continue
			}
			merged++
			if merged > maxPairs {
				b.item.Problem = "too many changes wait for it to be compared with all of them"
				break
			}
			c := w.checkoutOf(b.Record)
			merge, err := c.Git.Replay(ctx, c.Repo, b.trial.Onto, b.trial.Tree, a.trial.Tree, c.Target)
			if err != nil {
				b.item.Problem = w.Admission.Line(err.Error())
			} else if len(merge.Conflicts) > 0 {
				a.item.ConflictsWith = append(a.item.ConflictsWith, b.Name)
				b.item.ConflictsWith = append(b.item.ConflictsWith, a.Name)
			}
		}
	}
}

// overlap reports whether two changes for one target touch the same file.
func overlap(a, b *reviewed) bool {
	return a.Checkout.Repo.CommonDir == b.Checkout.Repo.CommonDir && a.Checkout.Target == b.Checkout.Target &&
		slices.ContainsFunc(a.paths, func(path string) bool {
			_, found := slices.BinarySearch(b.paths, path) // git lists paths in the order of their bytes.
			return found
		})
}
