package worktree

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// A built-in agent runs in the gateway, and has no shim to make its checkout or to run the set-up. So
// it gets a child that does nothing else. The child is stored with it, and waits until the agent may start.

func setupID(agent task.ID) task.ID { return input.DerivedID("set up " + string(agent)) }

func (w *Worktrees) addSetup(ctx context.Context, spec admission.Spec, d *admission.Draft) error {
	view := *d.Task.Worktree
	child := spec.Child("set up worktree " + view.Name)
	child.Common = api.Common{TaskID: setupID(d.Task.ID), Label: child.Label, On: d.Task.On, Notify: task.Silent}
	child.Kind, child.Shared, child.Setup = task.KindSetup, &view, spec.Setup
	child.Command, child.Dir = []task.OSString{"true\n"}, task.OSString(view.Path)
	_, inside := within(view.Path, d.Task.Dir)
	if inside {
		child.Dir = task.OSString(d.Task.Dir)
	}
	setup, err := w.Admission.Work(ctx, child)
	if err != nil {
		return err
	}
	d.Children = append(d.Children, setup)
	d.AlsoStore = append(d.AlsoStore, func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		setup.Task.ParentTaskID, setup.Task.Lane, setup.Task.OwnerKey = t.ID, t.Lane, t.OwnerKey
		stored, err := tx.Create(ctx, setup.Admission)
		if err != nil {
			return err
		}
		return tx.Pause(ctx, stored, "the turn of task "+t.ID.Short(), 0)
	})
	return nil
}

// AwaitSetup has a built-in agent that is about to start wait for its worktree to be made ready.
func AwaitSetup(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, _ int64) (mayStart bool, err error) {
	setup, err := activeSetupOf(ctx, tx, t.Task)
	if setup == nil {
		return err == nil, err
	}
	if err := tx.Pause(ctx, t, "the set-up of its worktree, task "+setup.ID.Short(), 0); err != nil {
		return false, err
	}
	if setup.PausedAt == 0 {
		return false, nil
	}
	return false, tx.Release(ctx, setup, 0)
}

// activeSetupOf returns nil unless t is a built-in agent whose set-up has not ended.
func activeSetupOf(ctx context.Context, tx *ledger.Tx, t task.Task) (*ledger.TxTask, error) {
	if t.Worktree == nil || !t.IsBuiltinAgent() {
		return nil, nil
	}
	setup, found, err := tx.FindTask(ctx, setupID(t.ID))
	if !found || !setup.Status.Active() {
		return nil, err
	}
	return tx.Load(ctx, setup.ID)
}

// FollowSetup starts or fails a built-in agent when its set-up ends, and drops the set-up of one that never starts.
func FollowSetup(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	unused, err := activeSetupOf(ctx, tx, t.Task)
	if unused != nil && unused.Status == task.Queued {
		return tx.Skip(ctx, unused, "task "+t.ID.Short()+" did not start")
	}
	if err != nil || t.Kind != task.KindSetup || t.Worktree == nil {
		return err
	}
	agent, err := tx.Load(ctx, t.ParentTaskID)
	switch {
	case err != nil || agent.Status != task.Queued || agent.CancelRequestedAt != 0:
		return err
	case t.Status == task.Succeeded:
		return tx.Release(ctx, agent, 0)
	}
	return tx.Finish(ctx, agent, task.Ending{Status: task.Failed, Error: t.Error})
}
