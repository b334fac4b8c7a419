package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// A task is removed in two steps. One change gives it the cleanup time removedAt, which decides the
// matter. It is then pruned like any other, at once or, after a crash, by the next sweep.
const removedAt task.Time = 1

// RemoveOptions say who removes tasks, and how much goes with them.
type RemoveOptions struct {
	// Caller is the task that asks, if one does. It may remove the tasks that it started.
	Caller task.ID
	// WholeBatches has a batch's own task take its members along. Otherwise it stays while they do.
	WholeBatches bool
	// KeepUndelivered spares a task whose result errand has given up sending, since nobody has seen it.
	KeepUndelivered bool
}

// Removal is what came of the removal of one task.
type Removal struct {
	// Parts are the steps or members that go with it, and were not named themselves.
	Parts []task.ID
	// Refusal says why it stays, or is nil.
	Refusal error
}

// Remove makes ended tasks due for pruning, but for those that something still needs. It returns a
// Removal for each id. PruneRemoved then deletes them.
func (tx *Tx) Remove(ctx context.Context, ids []task.ID, opts RemoveOptions) ([]Removal, error) {
	tasks := make([]*TxTask, len(ids))
	named := map[task.ID]bool{}
	for i, id := range ids {
		var err error
		if tasks[i], err = tx.Load(ctx, id); err != nil {
			return nil, err
		}
		named[id] = true
	}
	// A flow needs its steps, so it goes first. A batch is needed by its members, so it goes last.
	rounds := []func(task.Task) bool{
		task.Task.LeadsFlow,
		func(t task.Task) bool { return !t.LeadsFlow() && !t.LeadsBatch() },
		task.Task.LeadsBatch,
	}
	results := make([]Removal, len(ids))
	for _, inRound := range rounds {
		for i, t := range tasks {
			if !inRound(t.Task) {
				continue
			}
			parts, err := tx.removeWithParts(ctx, t, opts)
			if errors.Is(err, ErrConflict) {
				results[i].Refusal = err
			} else if err != nil {
				return nil, err
			}
			results[i].Parts = slices.DeleteFunc(parts, func(id task.ID) bool { return named[id] })
		}
	}
	return results, nil
}

func (tx *Tx) removeWithParts(ctx context.Context, t *TxTask, opts RemoveOptions) (removed []task.ID, err error) {
	if err := tx.checkRemoval(ctx, t, opts.Caller); err != nil {
		return nil, err
	}
	if opts.KeepUndelivered && t.Delivery == task.DeliveryFailed && !t.IsImported() {
		return nil, Conflict("the result of task %s was never delivered; errand tasks resend %[1]s sends it again, "+
			"and errand tasks dismiss %[1]s gives it up", t.ID.Short())
	}
	if !t.LeadsBatch() {
		if err := tx.markRemoved(ctx, t); err != nil {
			return nil, err
		}
	}
	parts, err := tx.parts(ctx, t.Task)
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		if part.CleanupAfter == removedAt || t.LeadsBatch() && !opts.WholeBatches {
			continue
		}
		_, err := tx.removeWithParts(ctx, part, opts)
		if err == nil {
			removed = append(removed, part.ID)
		} else if !errors.Is(err, ErrConflict) {
			return nil, err
		}
	}
	if !t.LeadsBatch() {
		return removed, nil
	}
	stays := slices.IndexFunc(parts, func(part *TxTask) bool { return part.CleanupAfter != removedAt })
	if stays >= 0 {
		return removed, Conflict("batch %s keeps the environment of task %s, which stays",
			t.ID.Short(), parts[stays].ID.Short())
	}
	return removed, tx.markRemoved(ctx, t)
}

func (tx *Tx) markRemoved(ctx context.Context, t *TxTask) error {
	t.CleanupAfter = removedAt
	if err := tx.Save(ctx, t); err != nil {
		return err
	}
	// A result that errand has given up on must not be sent again now.
	if err := tx.DropNotices(ctx, t.ID); err != nil {
		return err
	}
	return tx.runHooks(ctx, tx.opts.Hooks.Removed, t)
}

// checkRemoval refuses, with an ErrConflict, a task that is active or that something still needs.
func (tx *Tx) checkRemoval(ctx context.Context, t *TxTask, caller task.ID) error {
	id := t.ID.Short()
	switch {
	case !t.Status.Known():
		return unknownStatus(t.Task)
	case t.Status.Active():
		return Conflict("task %s is still %s; cancel it first, or wait for its end", id, t.Status)
	}
	var follower, notice task.ID
	_, _, err := sqldb.First(ctx, tx,
		func(*struct{}) []any { return []any{sqldb.OptText(&follower), sqldb.OptText(&notice)} },
		`SELECT (SELECT task_id FROM task_needs WHERE needed_id = $1 LIMIT 1),
			(SELECT task_id FROM task_outbox WHERE task_id = $2 AND failed = 0 LIMIT 1)`, t.ID, t.ID)
	switch {
	case err != nil:
		return err
	case follower != "":
		return Conflict("task %s is needed by task %s, which follows it and has not ended", id, follower.Short())
	case notice != "":
		return Conflict("the result of task %s has not been delivered yet; errand tasks dismiss %[1]s gives it up", id)
	}
	if err := tx.checkNoActiveKin(ctx, t, caller); err != nil {
		return err
	}
	return tx.runHooks(ctx, tx.opts.Hooks.CheckRemoval, t)
}

// checkNoActiveKin refuses a task that an active one above or below it, or its rerun, relies on.
func (tx *Tx) checkNoActiveKin(ctx context.Context, t *TxTask, caller task.ID) error {
	id := t.ID.Short()
	below, err := tx.activeBelow(ctx, t.ID)
	if err != nil {
		return err
	}
	if len(below) > 0 { // A cancel and a budget reach those through it.
		return Conflict("task %s started task %s, which has not ended", id, below[0].Short())
	}
	if t.ParentTaskID != "" && t.ParentTaskID != caller && !t.InBatch() {
		parent, _, err := tx.FindTask(ctx, t.ParentTaskID)
		if err != nil {
			return err
		}
		if parent.Status.Active() {
			return Conflict("task %s was started by task %s, which has not ended and may still read its result",
				id, parent.ID.Short())
		}
	}
	if tx.Node() == "" {
		return nil
	}
	// In a fleet a rerun may have no copy of the environment. See RequestNotes.Repeats.
	latest, err := tx.LatestRerun(ctx, t.Task)
	if err == nil && latest.Status.Active() {
		return Conflict("task %s keeps the environment of its rerun, task %s, which has not ended",
			id, latest.ID.Short())
	}
	return err
}

// PruneRemoved prunes those of some tasks that Remove has made due, and that are still there.
func (l *Ledger) PruneRemoved(ctx context.Context, ids []task.ID, removeFiles func(task.ID) error) error {
	// They are looked up, since a caller may have given a new task the id of one that is gone.
	due, err := sqldb.All(ctx, l, sqldb.OneText[task.ID],
		`SELECT task_id FROM task_runs WHERE cleanup_after = $1`, removedAt)
	if err != nil {
		return err
	}
	wanted := map[task.ID]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	due = slices.DeleteFunc(due, func(id task.ID) bool { return !wanted[id] })
	return l.DoChores(ctx, Chores{Prune: due}, removeFiles)
}
