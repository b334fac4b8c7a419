package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

var _ admission.Checkouts = (*Worktrees)(nil)

// Place decides which git checkout a draft works in: a new worktree, one that exists, or the user's own.
func (w *Worktrees) Place(ctx context.Context, spec admission.Spec, d *admission.Draft) error {
	isBatch := d.Task.RunsNothing() && !d.Task.LeadsFlow() && !d.Task.IsJobRun() // Its members are placed one by one.
	if d.Task.IsToolCall() || d.Task.IsLanding() || isBatch || spec.Dir == "" && !spec.WantsWorktree() {
		return nil
	}
	if spec.Shared != nil && (!spec.WantsWorktree() || spec.Kind == task.KindSetup) {
		return w.placeStep(ctx, spec, d)
	}
	around, inside, err := w.around(ctx, string(spec.Dir))
	if err != nil {
		return err
	}
	wanted := spec.WantsWorktree()
	var repo git.Repository
	isCodingAgent := d.Task.IsProcess() && d.Task.HasAgent()
	if !wanted && !inside && isCodingAgent && !spec.ReadOnly {
		// Where git is missing or refuses, there is no checkout to speak of.
		repo, _, _ = git.New(d.Env()).Find(ctx, string(spec.Dir))
		wanted = repo.Root != "" && w.getsOneByDefault(spec, d.Task)
	}
	switch {
	case wanted:
		return w.placeNew(ctx, spec, d, around)
	case inside && spec.FromTool && d.Task.IsBuiltinAgent() && !w.worksIn(ctx, spec.Parent, around.Name):
		// Joining would open another task's files to the sub-agent's tools.
	case inside:
		d.Task.On = cmp.Or(around.Node, d.Task.On)
		return w.join(ctx, spec, d, around.view())
	case repo.Root != "":
		d.AlsoStore = append(d.AlsoStore, func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
			return needTurn(ctx, tx, t.ID, checkoutResource(repo.Root))
		})
	}
	return nil
}

// getsOneByDefault reports whether the config gives a worktree to a coding agent that may write.
func (w *Worktrees) getsOneByDefault(spec admission.Spec, t task.Task) bool {
	switch {
	case t.IsStep(): // The steps that follow expect its changes where they run.
		return false
	case spec.FromTool && t.Sandboxed: // The agent that asks may have written the repository's config.
		return false
	}
	return spec.Worktree == nil && w.Admission.Config().WorktreeByDefault()
}

// Holds reports whether a directory is among this machine's worktrees, though it may not be on disk.
func (w *Worktrees) Holds(dir string) bool {
	root, err := filepath.EvalSymlinks(w.Dir)
	_, inside := within(root, dir)
	_, insideLink := within(w.Dir, dir)
	return err == nil && (inside || insideLink)
}

func (w *Worktrees) worksIn(ctx context.Context, id task.ID, name string) bool {
	t, _, _ := w.Ledger.FindTask(ctx, id)
	return t.Worktree != nil && t.Worktree.Name == name
}

// around returns the worktree that a directory is in, if any.
func (w *Worktrees) around(ctx context.Context, dir string) (r Record, inside bool, err error) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	parts := strings.Split(dir, "/")
	for i := 1; i < len(parts); i++ {
		if parts[i-1] != filepath.Base(w.Dir) {
			continue
		}
		r, err := get(ctx, w.Ledger.Reader, parts[i])
		if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return Record{}, false, err
		}
		_, inside := within(r.Checkout.Path(), dir)
		if err == nil && r.isPlaced() && inside {
			return r, true, nil
		}
	}
	return Record{}, false, nil
}

// within returns the path of dir inside root.
func within(root, dir string) (relative string, inside bool) {
	relative, err := filepath.Rel(root, dir)
	return relative, err == nil && filepath.IsLocal(relative)
}

// placeStep puts a step in the worktree of its flow, which may not be stored yet.
func (w *Worktrees) placeStep(ctx context.Context, spec admission.Spec, d *admission.Draft) error {
	shared, dir := *spec.Shared, string(spec.Dir)
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	_, inside := within(shared.Path, dir)
	if !inside {
		relative, isUsers := within(shared.Repository, dir)
		if !isUsers {
			return nil
		}
		d.SetDir(filepath.Join(shared.Path, relative))
	}
	return w.join(ctx, spec, d, shared)
}

func (w *Worktrees) placeNew(ctx context.Context, spec admission.Spec, d *admission.Draft, around Record) error {
	r := Record{
		Name: d.Task.ID.Short(), Outcome: task.WorktreeUnchanged, Setup: d.Request.Setup,
		Title: describe.Title(d.Task, 200), Message: commitMessage(d.Task),
	}
	_, err := get(ctx, w.Ledger.Reader, r.Name)
	if err == nil { // Another task's id begins alike.
		r.Name = string(d.Task.ID)
	} else if !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	r.Checkout.Name = r.Name

	if !w.Admission.MayRunHere(d.Task.On) {
		if !d.Task.IsProcess() {
			return input.Invalid("a worktree for a flow or a built-in agent is made on the node that is asked; " +
				"leave the placement out, and ask the node that has the repository")
		}
	} else {
		// The repository may be one that an agent has written, so nothing that its config names may run yet.
		client := git.New(w.envOrDefault(d.Env())).WithEnv("GIT_ALLOW_PROTOCOL=none")
		dir, err := w.locate(ctx, &r, spec.Request, client, around)
		if err != nil {
			return input.Invalid("%v", w.Admission.Line(err.Error()))
		}
		sibling := spec.Sibling()
		switch {
		case spec.Base != "" || around.isPlaced():
		case spec.FromTool: // git status would run the repository's filters.
		case sibling == nil || sibling.Task.Worktree == nil || sibling.Task.Worktree.Repository != r.Checkout.Repo.Root:
			r.Lacks = leftOut(ctx, client, r.Checkout.Repo)
		case sibling.Task.Worktree.Note != "":
			r.Lacks = []string{sibling.Task.Worktree.Note}
		}
		d.Task.On = cmp.Or(r.Node, d.Task.On)
		d.Task.Dir = dir
		if d.Task.IsBuiltinAgent() { // It goes by its request.
			d.SetDir(dir)
		}
	}
	d.AlsoStore = append(d.AlsoStore, func(ctx context.Context, tx *ledger.Tx, _ *ledger.TxTask) error {
		return insert(ctx, tx, r)
	})
	return w.join(ctx, spec, d, r.view())
}

func (w *Worktrees) envOrDefault(env []string) []string {
	if len(env) == 0 {
		return w.Admission.Environ()
	}
	return env
}

// locate places a record on this machine, for the repository and the base of a request. It returns
// the directory in the checkout that matches the request's. around is the worktree that this is in, if any.
func (w *Worktrees) locate(
	ctx context.Context, r *Record, request task.Request, client git.Client, around Record,
) (dir string, err error) {
	if request.Dir == "" {
		return "", errors.New("a worktree needs a directory in a git repository; give one")
	}
	var origin checkout.Origin
	if around.isPlaced() {
		origin, err = w.originIn(ctx, around, request, client)
	} else {
		origin, err = checkout.Locate(ctx, client, string(request.Dir), strings.TrimSpace(request.Base))
	}
	if err != nil {
		return "", err
	}
	if request.Setup == "" { // A mistake there is to show now, and not after a wait in the queue.
		_, err := setupAt(ctx, client.Store(origin.Repo), origin.Commit)
		if err != nil && !errors.As(err, new(*git.Error)) { // A partial clone may have yet to fetch the file.
			return "", err
		}
	}
	if err := durable.MkdirAll(w.Dir); err != nil {
		return "", err
	}
	root, err := filepath.EvalSymlinks(w.Dir)
	if err != nil {
		return "", err
	}
	r.Node = w.Ledger.Node()
	r.Checkout = checkout.Checkout{
		Name: r.Name, Dir: filepath.Join(root, r.Name), Folder: checkout.FolderFor(origin.Repo),
		Repo: origin.Repo, Start: origin.Commit, Target: origin.Target, Confined: r.Checkout.Confined,
	}
	r.Saved = checkout.Saved{Base: origin.Commit, Commit: origin.Commit}
	dir = filepath.Join(r.Checkout.Path(), origin.Subdir)
	if plain.Text(dir) != dir {
		return "", fmt.Errorf("a worktree cannot be made for %q, whose name has a control character", request.Dir)
	}
	return dir, nil
}

// leftOut returns a note of the user's uncommitted edits, if there are any.
func leftOut(ctx context.Context, client git.Client, repo git.Repository) []string {
	edits, _ := checkout.Uncommitted(ctx, client, repo) // The work can start without knowing.
	if len(edits) == 0 {
		return nil
	}
	return []string{"the worktree starts without your uncommitted edits to " + git.Names(edits)}
}

// originIn is checkout.Locate for a directory in another worktree, whose own .git is not to be
// trusted. The new one starts from that one's work so far, and belongs to the user's repository too.
func (w *Worktrees) originIn(
	ctx context.Context, around Record, request task.Request, client git.Client,
) (checkout.Origin, error) {
	if err := w.requireHere(around); err != nil {
		return checkout.Origin{}, err
	}
	origin := checkout.Origin{Repo: around.Checkout.Repo, Target: around.Checkout.Target}
	subdir, inside := within(around.Checkout.Path(), string(request.Dir))
	if inside {
		origin.Subdir = subdir
	}
	if request.Base != "" {
		return checkout.LocateIn(ctx, client, origin, strings.TrimSpace(request.Base))
	}
	saved, err := w.checkoutOf(around).Save(ctx)
	origin.Commit = saved.Commit
	return origin, err
}

// join has a draft work in a worktree.
func (w *Worktrees) join(ctx context.Context, spec admission.Spec, d *admission.Draft, view task.Worktree) error {
	view.State = task.WorktreeActive
	d.Task.Worktree = &view
	if d.Task.IsBuiltinAgent() && spec.Sandbox == nil {
		settings := w.Admission.Config()
		agent, _ := settings.Agent(d.Task.AgentID)
		if settings.Confines(agent) {
			spec.Sandbox = new(true)
		}
	}
	takesTurns := d.Task.HasAgent() && (!spec.ReadOnly || d.Task.IsBuiltinAgent())
	d.AlsoStore = append(d.AlsoStore, func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		if takesTurns && view.Path != "" {
			if err := needTurn(ctx, tx, t.ID, checkoutResource(view.Path)); err != nil {
				return err
			}
		}
		return enter(ctx, tx, t, spec)
	})
	if d.Task.IsBuiltinAgent() {
		return w.addSetup(ctx, spec, d)
	}
	return nil
}

// enter makes a stored task one of its worktree's.
func enter(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, spec admission.Spec) error {
	name, isStep := t.Worktree.Name, spec.Shared != nil
	if err := addTask(ctx, tx, t.ID, name, nil); err != nil {
		return err
	}
	parent, _, err := tx.FindTask(ctx, t.ParentTaskID)
	if err != nil {
		return err
	}
	isChild := parent.Worktree != nil && parent.Worktree.Name == name
	_, err = update(ctx, tx, name, nil, func(r *Record) error {
		// A command that somebody runs in the checkout, such as a test, does not speak for the work.
		if r.Lead.ID == "" || !isStep && !isChild && !t.IsCommand() {
			r.Lead = Lead{ID: t.ID, Status: t.Status, IsAgent: t.HasAgent()}
		}
		if spec.IsSandboxed() {
			r.Sandbox = admission.InheritConfinement(spec.Confinement, r.Sandbox)
		}
		// A built-in agent may be allowed to write files and not to run anything.
		r.Checkout.Confined = r.Checkout.Confined || spec.IsSandboxed() || t.IsBuiltinAgent()
		if r.SendBack != nil && r.SendBack.TaskID == t.ID {
			r.SendBack = nil
		}
		if r.Outcome == task.WorktreeDiscarded {
			r.Outcome = task.WorktreeSaved
		}
		return nil
	})
	return err
}
