package worktree

import (
	"context"
	"errors"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// Diff returns what a task has changed. For one with a worktree, that is all of the work there.
// owner is the task whose secrets the patch may show.
func (w *Worktrees) Diff(ctx context.Context, lookup string, q api.DiffQuery) (out api.Diff, owner task.ID, err error) {
	diff, commit, owner, err := w.findDiff(ctx, lookup)
	if err != nil {
		return out, "", err
	}
	out.Commit = commit
	if out.Files, err = diff.Files(ctx); err != nil {
		return out, "", w.conflict(ctx, err)
	}
	out.Files, out.Changes = append([]task.FileChange{}, out.Files...), git.Total(out.Files)
	if q.Stat || len(out.Files) == 0 {
		return out, owner, nil
	}
	var patch boundedText
	err = diff.Patch(ctx, &patch)
	if patch.full {
		return out, "", input.Conflict("errand tasks diff --stat "+lookup,
			"the patch is over the limit of 64 MiB; read it with git, in the task's checkout or on its branch")
	}
	out.Patch = task.OSString(patch.text.String())
	return out, owner, w.conflict(ctx, err)
}

// findDiff returns a task's change, with its commit if it is saved work.
func (w *Worktrees) findDiff(
	ctx context.Context, lookup string,
) (diff checkout.Diff, commit string, owner task.ID, err error) {
	t, err := w.Admission.FindTask(ctx, lookup)
	if err == nil && t.Worktree == nil {
		diff, err = w.diffInPlace(ctx, t)
		return diff, "", t.ID, w.conflict(ctx, err)
	}
	r, err := w.find(ctx, lookup)
	if err != nil {
		return diff, "", "", err
	}
	diff, commit, err = w.diffOf(ctx, r)
	return diff, commit, r.Lead.ID, w.conflict(ctx, err)
}

func (w *Worktrees) diffOf(ctx context.Context, r Record) (diff checkout.Diff, commit string, err error) {
	if err := w.requireHere(r); err != nil {
		return diff, "", err
	}
	if r, err = w.current(ctx, r); err != nil {
		return diff, "", err
	}
	if r.isLive() {
		diff, err = w.checkoutOf(r).Live(ctx)
		return diff, "", err
	}
	diff, err = w.checkoutOf(r).Diff(r.Saved.Base, r.Saved.Commit)
	return diff, r.Saved.Commit, err
}

func (w *Worktrees) diffInPlace(ctx context.Context, t task.Task) (checkout.Diff, error) {
	id := t.ID.Short()
	snapshots, err := w.snapshotsOf(t)
	switch {
	case !t.IsOn(w.Ledger.Node()):
		return checkout.Diff{}, input.Conflict("", "task %s ran on the node %s; ask that node, as with ERRAND_URL",
			id, t.Node)
	case err != nil && t.Status == task.Queued:
		return checkout.Diff{}, input.Conflict("", "task %s has not started, so it has changed nothing", id)
	case err != nil:
		return checkout.Diff{}, input.Conflict("", "task %s has no diff; errand keeps one for a task with --worktree, "+
			"and for a coding agent that may write in a git checkout", id)
	}
	diff, err := snapshots.Diff(ctx, t.Status.Active())
	if errors.Is(err, checkout.ErrNoSnapshot) {
		return diff, input.Conflict("errand tasks logs "+id, "task %s has no diff, as %v", id, err)
	}
	return diff, err
}

// conflict turns a failure of git into the refusal of a request, since its cause is the user's to mend.
func (w *Worktrees) conflict(ctx context.Context, err error) error {
	if _, isRefusal := errors.AsType[*api.Error](err); isRefusal || err == nil || ctx.Err() != nil {
		return err
	}
	return input.Conflict("", "%s", w.Admission.Line(err.Error()))
}

// boundedText collects up to api.MaxPatch bytes.
type boundedText struct {
	text strings.Builder
	full bool
}

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > api.MaxPatch {
		b.full = true
		return 0, errors.New("the patch is too large")
	}
	return b.text.Write(p)
}
