package admission

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// parallelSaves is how many children's files are written at once, so that they share the disk's flushes.
const parallelSaves = 16

// Admit stores a draft: first its files, then its row. When it returns, the task survives any crash.
// If a task has the draft's id or key already, and is the same work, Admit returns that one instead.
func (a *Admitter) Admit(ctx context.Context, d *Draft) (task.Task, error) {
	defer a.Lock(d.Task.ID)()
	earlier, found, err := a.Ledger.Existing(ctx, d.Task.ID, d.Task.Key)
	if err != nil {
		return task.Task{}, err
	}
	if found {
		return earlier, a.checkSameWork(ctx, d, earlier)
	}
	if err := a.SaveFiles(ctx, d); err != nil {
		a.DiscardFiles(ctx, d)
		return task.Task{}, err
	}
	seam.At(seam.FilesStored)
	t, err := a.Ledger.Admit(ctx, d.Admission)
	seam.At(seam.Admitted)
	if t.ID == d.Task.ID {
		return t, err
	}
	a.DiscardFiles(ctx, d)
	if err != nil {
		return t, err
	}
	return t, a.checkSameWork(ctx, d, t) // Another caller with the same key came first.
}

// Lock holds off other requests with the same id, which would write, and remove, the same files.
func (a *Admitter) Lock(id task.ID) (unlock func()) {
	mine := make(chan struct{})
	for {
		theirs, taken := a.locks.LoadOrStore(id, mine)
		if !taken {
			return func() {
				a.locks.Delete(id)
				close(mine)
			}
		}
		<-theirs.(chan struct{})
	}
}

// SaveFiles stores what a draft and its children keep outside the ledger: the environment, and the
// request if it holds a secret. A caller that stores the row itself, and not with Admit, calls it first.
func (a *Admitter) SaveFiles(ctx context.Context, d *Draft) error {
	var children errgroup.Group
	children.SetLimit(parallelSaves)
	for _, child := range d.Children {
		if !child.sharesFilesWith(d) {
			children.Go(func() error { return a.SaveFiles(ctx, child) })
		}
	}
	if err := children.Wait(); err != nil {
		return err
	}

	private := d.privateParts()
	if !d.Task.IsProcess() && !d.Task.LeadsBatch() && d.env == nil && private == nil {
		return nil
	}
	forOtherNodes := append([]string{rundir.EnvNamed}, d.private.Request.PassEnv...)
	err := errors.Join(
		a.Files.Save(d.Task.ID, d.env, private),
		a.Files.Send(ctx, d.Task.ID, d.env, forOtherNodes, private))
	if err == nil && !d.Task.InBatch() {
		err = a.Files.SaveStdin(ctx, d.Task.ID, d.stdin)
	}
	if err == nil {
		err = a.savePayload(ctx, d)
	}
	if err == nil && d.Task.LeadsBatch() {
		err = a.saveMembers(ctx, d)
	}
	if err == nil && d.Task.IsProcess() && d.reader != nil {
		err = a.Files.AddReader(ctx, d.Task.ID, *d.reader)
	}
	return err
}

// privateParts returns what the ledger has only masked, or nil if its copy is whole.
func (d *Draft) privateParts() *rundir.Private {
	if !d.showsMask() {
		return nil
	}
	d.private.Secrets = task.OSStrings(d.secrets.FoundIn(d.private.Text()))
	return &d.private
}

// showsMask reports whether the ledger's copy has a mask in it. Such a copy is never used as it stands,
// even if the caller typed the mask.
func (d *Draft) showsMask() bool {
	var stored rundir.Private
	if d.Request != nil {
		stored.Request = *d.Request
	}
	if d.Task.Origin != nil {
		stored.Webhook = d.Task.Origin.To
	}
	return strings.Contains(stored.Text(), secret.Mask)
}

// DiscardFiles deletes the files of a draft that is not to run, and of its children. It spares those of
// a task that is in the ledger, in case a commit that reported a failure went through.
func (a *Admitter) DiscardFiles(ctx context.Context, d *Draft) {
	_ = a.Files.Tidy(context.WithoutCancel(ctx), d.Task.ID) // A sweep deletes whatever stays.
	for _, child := range d.Children {
		a.DiscardFiles(ctx, child)
	}
}
