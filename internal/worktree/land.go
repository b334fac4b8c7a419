package worktree

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// minCommitPrefix is how much of a commit's id names it.
const minCommitPrefix = 7

// Land stores a task that lands a worktree's work. If that work is landing or has landed, it returns
// the task that does or did so. parent is the task that asks, if one does.
func (w *Worktrees) Land(ctx context.Context, parent task.ID, lookup string, in api.Land) (task.Task, error) {
	err := cmp.Or(input.CheckSize("the message", len(in.Message), input.MaxText),
		input.CheckSize("the branch", len(in.Onto), input.MaxName))
	if err != nil {
		return task.Task{}, err
	}
	r, err := w.find(ctx, lookup)
	if err != nil {
		return task.Task{}, err
	}
	defer w.Admission.Lock(task.ID("landing of " + r.Name))()
	if earlier, found, err := w.Ledger.Existing(ctx, in.TaskID, ""); found && earlier.IsLanding() || err != nil {
		return earlier, err
	}
	if r, err = get(ctx, w.Ledger.Reader, r.Name); err == nil {
		r, err = w.current(ctx, r)
	}
	if err != nil {
		return task.Task{}, err
	}
	if earlier, found, err := w.sameLanding(ctx, r, in); found || err != nil {
		return earlier, err
	}
	if err := cmp.Or(w.checkResolved(ctx, r), checkLandable(r, in)); err != nil {
		return task.Task{}, err
	}
	d, err := w.draftLanding(ctx, parent, r, in)
	if err != nil {
		return task.Task{}, err
	}
	return w.Admission.Admit(ctx, d)
}

// sameLanding returns the landing that a request repeats, if it is under way or has succeeded.
func (w *Worktrees) sameLanding(ctx context.Context, r Record, in api.Land) (task.Task, bool, error) {
	t, found, err := w.Ledger.FindTask(ctx, r.Landing)
	if !found {
		return t, false, err
	}
	order, err := landingOf(ctx, w.Ledger.Reader, t.ID)
	if err != nil {
		return t, false, err
	}
	same := order.PullRequest == in.PullRequest && order.Target == targetOf(r, in) &&
		(isCommit(order.Commit, in.Commit) || isCommit(r.Saved.Commit, in.Commit))
	done := t.Status == task.Succeeded && r.state() == task.WorktreeLanded
	return t, same && (done || t.Status.Active()), nil
}

func targetOf(r Record, in api.Land) string {
	return cmp.Or(strings.TrimPrefix(strings.TrimSpace(in.Onto), "refs/heads/"), r.Checkout.Target)
}

// isCommit reports whether a caller who names a commit, or none, means this one.
func isCommit(commit, named string) bool {
	named = strings.ToLower(strings.TrimSpace(named))
	return named == "" || len(named) >= minCommitPrefix && strings.HasPrefix(commit, named)
}

// checkSeen refuses an action on work that is under way, or is not what its caller saw.
func checkSeen(r Record, commit string) error {
	switch {
	case r.state() == task.WorktreeLanding:
		return input.Conflict("errand tasks wait "+r.Landing.Short(), "the work of task %s is being landed", r.Name)
	case r.state() == task.WorktreeActive:
		return input.Conflict("errand tasks", "a task is still at work in worktree %s; wait for it, or cancel it",
			r.Name)
	case !isCommit(r.Saved.Commit, commit):
		return input.Conflict("errand tasks diff "+r.Name,
			"the work of task %s has changed since it was shown: it is now commit %.8s", r.Name, r.Saved.Commit)
	}
	return nil
}

// checkResolved refuses work in which conflicts are left, since not even force can land it.
func (w *Worktrees) checkResolved(ctx context.Context, r Record) error {
	if r.state() != task.WorktreeSaved || !w.isHere(r) {
		return nil
	}
	return w.conflict(ctx, w.checkoutOf(r).RequireResolved(ctx, r.Saved))
}

func checkLandable(r Record, in api.Land) error {
	if err := checkSeen(r, in.Commit); err != nil {
		return err
	}
	id, force := r.Name, "errand tasks land --force "+r.Name
	switch {
	case r.Outcome == task.WorktreeLanded:
		return input.Conflict("", "the work of task %s has landed already", id)
	case r.Outcome == task.WorktreeDiscarded:
		return input.Conflict("errand worktrees restore "+id, "the work of task %s was discarded", id)
	case r.Outcome == task.WorktreeUnsaved:
		return input.Conflict("", "the work of task %s cannot land: %s", id, r.Trouble)
	case r.Saved.Changes.Files == 0:
		return input.Conflict("", "task %s has no changes to land", id)
	case targetOf(r, in) == "":
		return input.Conflict("errand tasks land --onto BRANCH "+id, "task %s came from no branch; name one to land on",
			id)
	case in.Force:
	case r.Lead.Status != task.Succeeded:
		return input.Conflict(force, "task %s did not succeed (%s), so its work lands only with --force",
			r.Lead.ID.Short(), describe.Status(r.Lead.Status))
	case len(r.Saved.Unsaved) > 0:
		return input.Conflict(force, "a part of the work of task %s would not land: %s", id,
			plain.Line(strings.Join(r.Saved.Unsaved, "; ")))
	}
	return nil
}

func (w *Worktrees) draftLanding(ctx context.Context, parent task.ID, r Record, in api.Land) (*admission.Draft, error) {
	order := checkout.Landing{
		Commit: r.Saved.Commit, Target: targetOf(r, in), PullRequest: in.PullRequest, KeepConflicts: r.Lead.IsAgent,
		Message: cmp.Or(strings.TrimSpace(in.Message), r.Message+"\n\nErrand-Task: "+r.Name),
	}
	spec, err := w.landingSpec(ctx, r, in)
	if err != nil {
		return nil, err
	}
	verb := "land"
	if in.PullRequest {
		verb, spec.Check = "propose", ""
	}
	spec.Common, spec.Parent, spec.Kind, spec.SourceID = in.Common, parent, task.KindLand, r.Name
	spec.Label = cmp.Or(in.Label, plain.Fit(verb+" "+r.Name+": "+r.Title, 120))
	spec.On = r.Node
	// It never runs.
	spec.Command = []task.OSString{task.OSString(verb + " " + r.Checkout.Branch() + " on " + order.Target)}
	d, err := w.Admission.Work(ctx, spec)
	if err != nil {
		return nil, err
	}
	order.Message = plain.Text(d.Hide(order.Message))
	d.Task.Worktree = new(r.view())
	d.AlsoStore = append(d.AlsoStore, func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		return storeLanding(ctx, tx, t.ID, r.Name, order)
	})
	return d, nil
}

// landingSpec returns the part of a landing that comes from the work's tasks: its check, and where
// and in which environment that runs.
func (w *Worktrees) landingSpec(ctx context.Context, r Record, in api.Land) (admission.Spec, error) {
	var spec admission.Spec
	spec.Dir, spec.Env = task.OSString(r.Checkout.Path()), in.Env
	if r.Check != nil {
		spec.Check = r.Check.Command
	}
	source, found, err := w.Ledger.FindTask(ctx, cmp.Or(r.CheckedBy, r.Lead.ID))
	if err != nil {
		return spec, err
	}
	if found {
		// If its environment is no longer known, the caller's has to do.
		if earlier, err := w.Admission.Repeat(ctx, "", source, api.Rerun{}); err == nil {
			spec = earlier.Following(source)
			spec.Check, spec.TimeoutMs = earlier.Check, earlier.TimeoutMs
		}
	}
	if r.Sandbox.IsSandboxed() {
		spec.Confinement = r.Sandbox
	}
	if strings.Contains(spec.Check, secret.Mask) && len(spec.Secrets) == 0 && !in.PullRequest {
		return spec, input.Conflict("", "the check of task %s has a secret in it, which was deleted with the task; "+
			"merge the branch %s by hand", r.Name, r.Checkout.Branch())
	}
	switch {
	case in.Env == nil:
	case in.PullRequest:
		spec.Env = in.Env
	case spec.Env != nil: // What signs a commit belongs to today's session, and not to last night's.
		session := proc.Select(task.Strings(in.Env), []string{"SSH_AUTH_SOCK", "GNUPGHOME"})
		spec.Env = task.OSStrings(proc.Override(task.Strings(spec.Env), session))
	}
	return spec, nil
}

func storeLanding(ctx context.Context, tx *ledger.Tx, id task.ID, name string, order checkout.Landing) error {
	if err := addTask(ctx, tx, id, name, &order); err != nil {
		return err
	}
	r, err := update(ctx, tx, name, nil, func(r *Record) error {
		err := checkLandable(*r, api.Land{Commit: order.Commit, Onto: order.Target, Force: true})
		r.Landing = id
		return err
	})
	if err == nil && !order.PullRequest {
		err = needTurn(ctx, tx, id, targetResource(r.Checkout.Repo.CommonDir, order.Target))
	}
	return cmp.Or(err, needTurn(ctx, tx, id, checkoutResource(r.Checkout.Path())))
}
