// Package worktree gives tasks git checkouts of their own, and sees their work through review to
// a landing or a discard. It holds the rules and the tables; package checkout does the git.
//
// A task works in a worktree if it asked for one, or if its directory is inside one. That is how
// follow-ups, children and a flow's steps come to share one. The user's repository has the work, and
// the ledger has what is to become of it.
package worktree

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// Worktrees are those of one ledger.
type Worktrees struct {
	Ledger    *ledger.Ledger
	Admission *admission.Admitter
	// Dir holds this machine's checkouts.
	Dir string
	Log *slog.Logger

	tending  sync.Mutex
	readings readings
}

// find returns the worktree of the task that a lookup names or, since worktrees outlive their tasks,
// the one that it names itself.
func (w *Worktrees) find(ctx context.Context, lookup string) (Record, error) {
	t, err := w.Admission.FindTask(ctx, lookup)
	if err != nil {
		named, _ := byPrefix(ctx, w.Ledger.Reader, lookup)
		if len(named) == 1 {
			return named[0], nil
		}
		return Record{}, err
	}
	return w.of(ctx, t)
}

func (w *Worktrees) of(ctx context.Context, t task.Task) (Record, error) {
	if t.Worktree == nil && t.Changes != nil {
		return Record{}, input.Conflict("errand tasks diff "+t.ID.Short(),
			"task %s has no worktree: it worked in %s, where its changes are already", t.ID.Short(), t.Dir)
	}
	if t.Worktree == nil {
		return Record{}, input.Conflict("", "task %s has no worktree; --worktree gives a task one", t.ID.Short())
	}
	r, err := get(ctx, w.Ledger.Reader, t.Worktree.Name)
	if errors.Is(err, ledger.ErrNotFound) {
		return r, input.NotFound("errand worktrees", "the worktree of task %s has been deleted for good", t.ID.Short())
	}
	return r, err
}

// isHere reports whether a worktree is on this machine.
func (w *Worktrees) isHere(r Record) bool { return r.isPlaced() && r.Node == w.Ledger.Node() }

// requireHere refuses what only the machine with the checkout can do.
func (w *Worktrees) requireHere(r Record) error {
	switch {
	case !r.isPlaced():
		return input.Conflict("", "worktree %s has not been made, as its task has not started", r.Name)
	case !w.isHere(r):
		return input.Conflict("", "worktree %s is on the node %s; ask that node, as with ERRAND_URL", r.Name, r.Node)
	}
	return nil
}

// envOf returns the environment that a task ran in or, if that is not kept here, the gateway's default.
func (w *Worktrees) envOf(id task.ID) []string {
	env, _, _ := w.Admission.Files.KeptEnv(id)
	if len(env) == 0 {
		return w.Admission.Environ()
	}
	return env
}

// checkoutOf returns a record's checkout, with git set up as it is for its tasks.
func (w *Worktrees) checkoutOf(r Record) checkout.Checkout {
	c := r.Checkout
	c.Git = git.New(w.envOf(r.Lead.ID))
	return c
}

// change applies a change to a record in a transaction of its own.
func (w *Worktrees) change(ctx context.Context, name string, edit func(*Record) error) (Record, error) {
	return ledger.WriteResult(ctx, w.Ledger, func(ctx context.Context, tx *ledger.Tx) (Record, error) {
		return update(ctx, tx, name, nil, edit)
	})
}

// refresh saves what is in the checkout now, which a person may have edited, and notices work that
// has reached its target by other means. It returns the record as it then is.
func (w *Worktrees) refresh(ctx context.Context, r Record) (Record, error) {
	c := w.checkoutOf(r)
	saved, saveErr := c.Save(ctx)
	if ctx.Err() != nil {
		return r, ctx.Err()
	}
	landed := false
	if saveErr == nil && saved.Changes.Files > 0 && len(saved.Unsaved) == 0 && r.Checkout.Target != "" {
		trial, err := c.Try(ctx, saved.Base, saved.Commit, r.Checkout.Target)
		landed = err == nil && trial.Contained && c.MarkLanded(ctx, saved.Commit) == nil
	}
	edit := func(now *Record) error {
		switch {
		case now.Saved.Commit != r.Saved.Commit: // A later save has been recorded meanwhile.
		case saveErr != nil:
			now.recordFailure(w.Admission.Line(saveErr.Error()))
		case landed:
			now.recordLanding(saved)
		default:
			now.recordSave(saved)
		}
		now.Stale = false
		return nil
	}
	edited := r
	if err := edit(&edited); err != nil || edited.sameAs(r) {
		return r, err
	}
	return w.change(ctx, r.Name, edit)
}

// current is refresh for a worktree that no task works in, and that is on this machine.
func (w *Worktrees) current(ctx context.Context, r Record) (Record, error) {
	if r.Busy != "" || !w.isHere(r) || r.Outcome == task.WorktreeDiscarded {
		return r, nil
	}
	return w.refresh(ctx, r)
}
