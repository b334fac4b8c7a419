package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// Chores is the bookkeeping that is due. Finding it changes nothing, and reads
// no ended record that has nothing due.
type Chores struct {
	// Stamp are ended tasks that lack a cleanup time; Prune are past theirs.
	Stamp, Prune []task.ID
	// Others are what Hooks.Chores found.
	Others []Chore
}

// Chore is a feature's bookkeeping on one of its own records.
type Chore struct {
	Kind   api.FindingKind
	Action api.Action
	ID     string
	Do     func(context.Context, *Tx) error
}

// IDs returns the records of one kind that Others has an action for.
func (c Chores) IDs(kind api.FindingKind, action api.Action) (ids []string) {
	for _, chore := range c.Others {
		if chore.Kind == kind && chore.Action == action {
			ids = append(ids, chore.ID)
		}
	}
	return ids
}

const (
	// HasEndedSQL has a concatenation to keep a planner from the index on status, through which it
	// would read every ended task.
	HasEndedSQL = `t.status || '' IN ('succeeded', 'failed', 'timed_out', 'cancelled', 'lost')`
	// notNeeded selects the tasks that have no unsent notice, and whose result no active task needs.
	notNeeded = `NOT EXISTS (SELECT 1 FROM task_outbox o WHERE o.task_id = t.task_id AND o.failed = 0)
		AND NOT EXISTS (SELECT 1 FROM task_needs n WHERE n.needed_id = t.task_id)`
)

// Chores returns what is due now.
func (l *Ledger) Chores(ctx context.Context) (c Chores, err error) {
	now, keep := l.Now(), l.Retention()
	c.Prune, err = sqldb.All(ctx, l, sqldb.OneText[task.ID], `
		SELECT t.task_id FROM task_runs t WHERE t.cleanup_after <= $1 AND `+HasEndedSQL+` AND `+notNeeded+`
		UNION ALL SELECT t.task_id FROM task_runs t
		WHERE t.status = 'lost' AND t.ended_at <= $2 AND t.cleanup_after + 0 > $1
		AND (t.delivery_status <> 'failed' OR t.runner = 'imported') AND `+notNeeded, now, now.Add(-keep.Lost))
	if err != nil {
		return c, err
	}
	unstamped, err := l.SelectTasks(ctx, `WHERE t.cleanup_after IS NULL AND `+HasEndedSQL)
	if err != nil {
		return c, err
	}
	for _, t := range unstamped {
		if keep.CleanupTime(t) <= now && (t.Delivery != task.DeliveryPending || t.IsImported()) {
			c.Prune = append(c.Prune, t.ID)
		} else {
			c.Stamp = append(c.Stamp, t.ID)
		}
	}

	for _, find := range l.opts.Hooks.Chores {
		found, err := find(ctx, l)
		if err != nil {
			return c, err
		}
		c.Others = append(c.Others, found...)
	}
	return c, nil
}

// choresPerCommit keeps each transaction short, so that a submission which
// arrives meanwhile waits a few milliseconds at most.
const choresPerCommit = 50

// DoChores does what Chores found. removeFiles is called for each task before
// its rows go, so that a crash between the two leaves no file without a row.
func (l *Ledger) DoChores(ctx context.Context, c Chores, removeFiles func(task.ID) error) error {
	var errs []error
	for batch := range slices.Chunk(c.Prune, choresPerCommit) {
		batch = slices.DeleteFunc(slices.Clone(batch), func(id task.ID) bool {
			err := removeFiles(id)
			errs = append(errs, err)
			return err != nil
		})
		seam.At(seam.FilesPruned)
		if err := inBatches(ctx, l, batch, (*Tx).prune); err != nil {
			return err
		}
		seam.At(seam.RowsPruned)
	}
	return errors.Join(append(errs,
		inBatches(ctx, l, c.Stamp, (*Tx).stamp),
		inBatches(ctx, l, c.Others, (*Tx).doChore))...)
}

func inBatches[T any](ctx context.Context, l *Ledger, items []T, do func(*Tx, context.Context, T) error) error {
	for batch := range slices.Chunk(items, choresPerCommit) {
		err := l.Write(ctx, func(ctx context.Context, tx *Tx) error {
			for _, item := range batch {
				// Another process may have pruned the record since it was found.
				if err := do(tx, ctx, item); err != nil && !errors.Is(err, ErrNotFound) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) prune(ctx context.Context, id task.ID) error {
	outcome := task.Task{ID: id}
	fields := func(t *PrunedTask) []any {
		return []any{
			sqldb.Text(&t.ID), sqldb.Text(&t.Runtime), sqldb.Text(&t.Runner), sqldb.OptText(&t.ChildSessionKey),
			sqldb.Text(&outcome.Status), sqldb.OptNumber(&outcome.DismissedAt),
			sqldb.OptText(&outcome.RerunAs), sqldb.OptText(&outcome.DeletedRerunStatus),
		}
	}
	// Its result may have been enqueued again since it was found.
	t, pruned, err := sqldb.First(ctx, tx, fields, `DELETE FROM task_runs AS t
		WHERE t.task_id = $1 AND `+notNeeded+`
		RETURNING task_id, runtime, runner, child_session_key,
			status, dismissed_at, rerun_as, deleted_rerun_status`, id)
	if !pruned {
		return err
	}
	delete(tx.loaded, id)
	if err := tx.handOnRerun(ctx, outcome); err != nil {
		return err
	}
	for _, hook := range tx.opts.Hooks.Pruned {
		if err := hook(ctx, tx, t); err != nil {
			return err
		}
	}
	for _, table := range []string{
		"task_events", "task_outbox", "task_approvals", "task_delivery_state", "task_queue", "task_posts",
	} {
		if err := tx.Send(ctx, `DELETE FROM `+table+` WHERE task_id = $1`, id); err != nil {
			return err
		}
	}
	return tx.Send(ctx, `DELETE FROM outbox_holds WHERE held_until < $1`, tx.Now)
}

func (tx *Tx) stamp(ctx context.Context, id task.ID) error {
	t, err := tx.Load(ctx, id)
	if err != nil {
		return err
	}
	t.CleanupAfter = tx.Retention().CleanupTime(t.Task)
	return tx.Save(ctx, t)
}

func (tx *Tx) doChore(ctx context.Context, chore Chore) error { return chore.Do(ctx, tx) }
