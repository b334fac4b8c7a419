package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

var _ process.Checkouts = (*Worktrees)(nil)

// Prepare tells an attempt's shim which checkout it works in.
func (w *Worktrees) Prepare(ctx context.Context, t task.Task, request task.Request, spec *rundir.Spec) error {
	if t.Worktree == nil {
		if t.HasAgent() && !request.ReadOnly || w.checksForRetry(ctx, t) {
			spec.InPlace = w.inPlace(ctx, t, string(request.Dir))
		}
		if spec.Sandbox == nil || !t.IsToolCall() {
			return nil
		}
		r, inside, err := w.around(ctx, string(request.Dir)) // A built-in agent's commands run in its worktree.
		if inside {
			openToSandbox(spec.Sandbox, r.Checkout)
		}
		return err
	}
	client := git.New(w.envOf(t.ID))
	r, err := w.claim(ctx, &t, request, client)
	if err != nil {
		return err
	}
	spec.Dir = task.OSString(t.Dir)
	if spec.Sandbox != nil {
		openToSandbox(spec.Sandbox, r.Checkout)
	}
	spec.Worktree = &rundir.WorktreeSpec{Checkout: r.Checkout, Setup: cmp.Or(request.Setup, r.Setup)}
	if request.Setup == "" && strings.Contains(r.Setup, secret.Mask) {
		spec.Worktree.Setup, err = w.unmaskedSetup(ctx, r)
	}
	if err != nil {
		return &engine.Refusal{Reason: err.Error()}
	}
	if spec.Worktree.Setup == "" && r.Checkout.Repo.Exists() { // The shim reports a missing repository.
		if spec.Worktree.Setup, err = setupAt(ctx, client.Store(r.Checkout.Repo), r.Checkout.Start); err != nil {
			return w.refusal(ctx, err)
		}
	}
	if t.IsLanding() {
		spec.Worktree.Landing, err = landingOf(ctx, w.Ledger.Reader, t.ID)
	}
	if errors.Is(err, ledger.ErrDamaged) {
		return w.refusal(ctx, err)
	}
	return err
}

// openToSandbox lets confined work write its checkout, and read the objects that this borrows.
func openToSandbox(policy *sandbox.Policy, c checkout.Checkout) {
	policy.Checkout = c.Path()
	policy.Read = append(slices.Clip(policy.Read), c.Repo.Objects())
	policy.Write = slices.DeleteFunc(slices.Clone(policy.Write), func(path string) bool { return path == c.Path() })
}

// checksForRetry reports whether t is the check of a built-in agent that has retries. Those stop early if the
// files stay the same, so the check takes the snapshot for which the agent has no shim.
func (w *Worktrees) checksForRetry(ctx context.Context, t task.Task) bool {
	if !t.IsAgentsCheck() {
		return false
	}
	agent, _, _ := w.Ledger.FindTask(ctx, t.ParentTaskID) // Without a snapshot, the retries go on.
	return agent.MaxAttempts > 1
}

// refusal makes an error fail the attempt, unless it comes from the gateway's stopping.
func (w *Worktrees) refusal(ctx context.Context, err error) error {
	return cmp.Or(ctx.Err(), error(&engine.Refusal{Reason: w.Admission.Line(err.Error())}))
}

// claim returns a task's worktree, which it first places on this machine if it is on none.
func (w *Worktrees) claim(ctx context.Context, t *task.Task, request task.Request, client git.Client) (Record, error) {
	r, err := get(ctx, w.Ledger.Reader, t.Worktree.Name)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return r, w.refusal(ctx, err)
	case err == nil && w.isHere(r) && r.Removed: // The shim is about to restore it.
		return w.markRestored(ctx, r.Name)
	case err != nil || w.isHere(r):
		return r, err
	case r.isPlaced():
		return r, &engine.Refusal{Reason: "its worktree is on the node " + r.Node + ", which cannot take it"}
	}
	if t.Dir, err = w.locate(ctx, &r, request, client, Record{}); err != nil {
		return r, w.refusal(ctx, err)
	}
	if request.Base == "" {
		r.Lacks = leftOut(ctx, client, r.Checkout.Repo)
	}
	_, err = w.Ledger.ChangeTask(ctx, t.ID, func(ctx context.Context, tx *ledger.Tx, stored *ledger.TxTask) error {
		stored.Dir = t.Dir
		_, err := update(ctx, tx, r.Name, nil, func(now *Record) error {
			now.Node, now.Checkout, now.Saved, now.Lacks = r.Node, r.Checkout, r.Saved, r.Lacks
			return nil
		})
		if err = cmp.Or(err, needTurn(ctx, tx, t.ID, checkoutResource(r.Checkout.Path()))); err != nil {
			return err
		}
		return hold(ctx, tx, t.ID)
	})
	return r, err
}

func (w *Worktrees) markRestored(ctx context.Context, name string) (Record, error) {
	return w.change(ctx, name, func(r *Record) error {
		r.Removed = false
		return nil
	})
}

// unmaskedSetup finds a set-up that has a secret in it among the files of the worktree's tasks.
func (w *Worktrees) unmaskedSetup(ctx context.Context, r Record) (string, error) {
	ids, err := taskIDsOf(ctx, w.Ledger.Reader, r.Name)
	for _, id := range ids {
		request, err := w.requestOf(ctx, id)
		if err == nil && request.Setup != "" {
			return request.Setup, nil
		}
	}
	return "", cmp.Or(err, errors.New("its set-up has a secret in it, which was deleted with the task that gave it"))
}

// requestOf returns a task's request with its secrets.
func (w *Worktrees) requestOf(ctx context.Context, id task.ID) (task.Request, error) {
	t, err := w.Ledger.Task(ctx, id)
	if err != nil {
		return task.Request{}, err
	}
	private, err := w.Admission.Files.Private(ctx, t)
	return private.Request, err
}

// inPlace returns the snapshots of a task that works in dir, or nil if that is in no git checkout.
func (w *Worktrees) inPlace(ctx context.Context, t task.Task, dir string) *checkout.InPlace {
	client := git.New(w.envOf(t.ID))
	repo, _, err := client.Find(ctx, dir)
	if err != nil {
		return nil
	}
	return &checkout.InPlace{
		Dir:      rundir.Of(w.Admission.Files.Runs, t.ID).Snapshots(),
		Repo:     repo,
		Confined: t.Sandboxed,
	}
}

// Recorder returns the hook that stores what an attempt's shim has reported, with the attempt's end.
func (w *Worktrees) Recorder(exit rundir.Exit, clean func(string) string) ledger.Hook {
	work := exit.Work
	return func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		if t.Worktree == nil {
			t.Changes = work.InPlace
			return nil
		}
		_, err := update(ctx, tx, t.Worktree.Name, t, func(r *Record) error {
			for _, lack := range work.Lacks {
				if !slices.Contains(r.Lacks, clean(lack)) {
					r.Lacks = append(r.Lacks, clean(lack))
				}
			}
			if work.Landed != nil {
				r.recordLanding(*work.Landed)
			}
			if work.Saved != nil {
				r.recordSave(*work.Saved)
			} else {
				r.recordFailure("its work is not saved: " + clean(work.Error))
			}
			if work.PullRequest != "" {
				r.Outcome, r.PullRequest = task.WorktreeProposed, clean(work.PullRequest)
			}
			// A landing may meet conflicts after its check, if the target has moved meanwhile.
			if t.Check != nil && isResult(exit.Check) && len(work.Conflicts) == 0 {
				r.recordCheck(task.Check{Command: t.Check.Command, Status: exit.Check})
			}
			if t.IsLanding() {
				r.LandingTree = r.Saved.Tree
			}
			if t.IsLanding() && t.CancelRequestedAt == 0 && r.Lead.IsAgent {
				r.SendBack = sendBackFor(t.Task, exit)
			}
			return nil
		})
		if errors.Is(err, ledger.ErrNotFound) {
			return nil // A damaged record must not keep the task from ending.
		}
		return err
	}
}

// Salvage saves the work of an attempt whose shim has died, once its processes are gone.
func (w *Worktrees) Salvage(ctx context.Context, t task.Task) error {
	if t.Worktree != nil {
		r, err := get(ctx, w.Ledger.Reader, t.Worktree.Name)
		if err != nil || !w.isHere(r) {
			return err
		}
		c := w.checkoutOf(r)
		recoverErr := c.Git.Recover(ctx, c.Repo) // A landing may have been cut short in the user's checkout.
		_, err = w.refresh(ctx, r)
		return errors.Join(recoverErr, err)
	}
	snapshots, err := w.snapshotsOf(t)
	if err != nil {
		return nil //nolint:nilerr // It worked in no checkout.
	}
	changes, err := snapshots.End(ctx)
	if errors.Is(err, checkout.ErrNoSnapshot) {
		return nil
	} else if err != nil {
		return fmt.Errorf("take the snapshot of %s: %w", t.Dir, err)
	}
	_, err = w.Ledger.ChangeTask(ctx, t.ID, func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		t.Changes = &changes
		return tx.Save(ctx, t)
	})
	return err
}

// snapshotsOf returns the snapshots of a task that has worked in place on this machine.
func (w *Worktrees) snapshotsOf(t task.Task) (checkout.InPlace, error) {
	spec, err := rundir.Of(w.Admission.Files.Runs, t.ID).Attempt(1).Spec()
	if err != nil || spec.InPlace == nil {
		return checkout.InPlace{}, cmp.Or(err, os.ErrNotExist)
	}
	spec.InPlace.Git = git.New(w.envOf(t.ID))
	return *spec.InPlace, nil
}
