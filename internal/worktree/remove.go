package worktree

import (
	"cmp"
	"context"
	"errors"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// Discard removes a worktree and its branch, in a way that Restore undoes for keepRestorable. The
// intention is stored first, so upkeep finishes it after a crash, or on the node that has the checkout.
func (w *Worktrees) Discard(ctx context.Context, lookup string, in api.Discard) (api.WorktreeInfo, error) {
	r, err := w.find(ctx, lookup)
	if err == nil {
		r, err = w.current(ctx, r)
	}
	if err != nil || r.state() == task.WorktreeDiscarded && r.Removed {
		return r.listed(), err
	}
	w.tending.Lock()
	defer w.tending.Unlock()
	var was task.WorktreeState
	r, err = w.change(ctx, r.Name, func(r *Record) error {
		if r.state() == task.WorktreeLanded {
			return input.Conflict("", "the work of task %s has landed, so there is nothing to discard; "+
				"git revert undoes it", r.Name)
		}
		err := checkSeen(*r, in.Commit)
		was, r.Outcome = r.Outcome, task.WorktreeDiscarded
		r.Removed = false // Its branch is still there, even if its files are not.
		return err
	})
	if err != nil || !w.isHere(r) {
		return r.listed(), err
	}
	removed, err := w.remove(ctx, r)
	if kept, ok := errors.AsType[*checkout.KeptError](err); ok {
		_, err = w.change(ctx, r.Name, func(r *Record) error {
			if r.Outcome == task.WorktreeDiscarded {
				r.Outcome = was
			}
			return nil
		})
		return r.listed(), cmp.Or(err, input.Conflict("",
			"worktree %s cannot be discarded while %s; end that, or have it change directory", r.Name, kept.Reason))
	}
	return removed.listed(), w.conflict(ctx, err)
}

// remove takes an idle checkout off the disk, and deletes its branch if its work was landed or discarded.
func (w *Worktrees) remove(ctx context.Context, r Record) (Record, error) {
	if err := w.closeKeptAgents(ctx, r); err != nil {
		return r, err
	}
	c := w.checkoutOf(r)
	// A task that is admitted after this check waits for the checkout's lock, and then restores it.
	c.InUse = func() bool {
		now, err := get(ctx, w.Ledger.Reader, r.Name)
		return err != nil || now.Busy != ""
	}
	saved := r.Saved
	var err error
	if r.Outcome == task.WorktreeDiscarded {
		err = c.Discard(ctx)
	} else {
		saved, err = c.Remove(ctx)
	}
	if err == nil && r.Outcome == task.WorktreeLanded && saved.Changes.Files == 0 {
		err = c.DeleteBranch(ctx)
	}
	if err != nil {
		return r, err
	}
	return w.change(ctx, r.Name, func(now *Record) error {
		if now.Busy == "" && now.Outcome != task.WorktreeDiscarded {
			now.recordSave(saved)
		}
		now.Removed, now.Trouble = !c.Exists(), ""
		return nil
	})
}

// closeKeptAgents stops the coding agents that idle in a worktree. A follow-up starts one again.
func (w *Worktrees) closeKeptAgents(ctx context.Context, r Record) error {
	keys, err := sqldb.All(ctx, w.Ledger, sqldb.OneText[string], `SELECT DISTINCT t.child_session_key
		FROM worktree_tasks w JOIN task_runs t ON t.task_id = w.task_id
		WHERE w.name = $1 AND t.runner = $2 AND t.child_session_key IS NOT NULL`, r.Name, task.RunnerProcess)
	for _, key := range keys {
		latest, _, findErr := w.Ledger.LatestInSession(ctx, key, task.RunnerProcess)
		if latest.Status.Terminal() && latest.Worktree != nil && latest.Worktree.Name == r.Name {
			findErr = w.Admission.Files.CloseSession(key)
		}
		err = errors.Join(err, findErr)
	}
	return err
}

// Restore brings a worktree back to the disk and, if it was discarded, to the review.
func (w *Worktrees) Restore(ctx context.Context, lookup string, in api.RestoreWorktree) (api.WorktreeInfo, error) {
	r, err := w.find(ctx, lookup)
	if err == nil {
		err = w.requireHere(r)
	}
	if err != nil {
		return api.WorktreeInfo{}, err
	}
	w.tending.Lock()
	defer w.tending.Unlock()
	c := w.checkoutOf(r)
	if !c.IsIn(ctx, c.Repo) && in.Dir != "" {
		if repo, _, err := c.Git.Find(ctx, string(in.Dir)); err == nil && c.IsIn(ctx, repo) {
			c.Repo = repo
		}
	}
	if _, err := c.Open(ctx); err != nil {
		return api.WorktreeInfo{}, w.conflict(ctx, err)
	}
	now := w.Ledger.Now()
	r, err = w.change(ctx, r.Name, func(r *Record) error {
		if r.Outcome == task.WorktreeDiscarded {
			r.Outcome = task.WorktreeSaved
		}
		r.Checkout.Repo, r.Removed, r.Trouble = c.Repo, false, ""
		r.RestoredAt = now
		return nil
	})
	if err == nil {
		r, err = w.current(ctx, r)
	}
	return r.listed(), err
}
