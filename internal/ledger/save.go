package ledger

import (
	"context"
	"fmt"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// TxTask is a task that a transaction may change: set its fields, and then Save or Record it.
//
// A transaction has only one TxTask for each task, and nothing else can be saved. So when the end
// of one task changes another that a caller further up holds, that caller sees the change, and
// cannot undo it by saving an older copy.
type TxTask struct {
	task.Task
	stored task.Task // as its row has it
}

// Load returns the transaction's one copy of a task.
func (tx *Tx) Load(ctx context.Context, id task.ID) (*TxTask, error) {
	if t, ok := tx.loaded[id]; ok {
		return t, nil
	}
	stored, err := tx.Task(ctx, id)
	if err != nil {
		return nil, err
	}
	return tx.track(stored), nil
}

func (tx *Tx) track(stored task.Task) *TxTask {
	t := &TxTask{Task: stored, stored: stored}
	tx.loaded[t.ID] = t
	return t
}

// dropUnsaved takes back what was set and never saved, so that a later Save does not store it.
func (tx *Tx) dropUnsaved() {
	for _, t := range tx.loaded {
		t.Task = t.stored
	}
}

// MarkActive notes that the work moved at a time, and returns the time that it noted. That never
// goes back, whatever the clock does, so created <= started <= ended always holds.
func (t *TxTask) MarkActive(at task.Time) task.Time {
	t.LastEventAt = max(at, t.LastEventAt, t.StartedAt, t.CreatedAt)
	return t.LastEventAt
}

// Record is Save with an event in the task's history, and the notice that the event calls for.
func (tx *Tx) Record(ctx context.Context, t *TxTask, kind task.EventKind, message string) error {
	before := t.stored
	if err := tx.Save(ctx, t); err != nil {
		return err
	}
	event, err := tx.AddEvent(ctx, t.Task, kind, message)
	if err != nil {
		return err
	}
	return tx.enqueueNoticeFor(ctx, before, t, event)
}

// Save stores the fields of a task that have changed, if the state machine allows it.
func (tx *Tx) Save(ctx context.Context, t *TxTask) error {
	if tx.loaded[t.ID] != t {
		return fmt.Errorf("save task %s: it was not loaded by this transaction", t.ID.Short())
	}
	before := t.stored
	if before.Status != t.Status && !before.Status.CanBecome(t.Status) {
		return Conflict("task %s is %s, and cannot become %s", t.ID.Short(), before.Status, t.Status)
	}
	changed := tx.ledger.buffer.changes(before, t.Task)
	if len(changed) == 0 {
		return nil
	}
	if err := tx.Update(ctx, "task_runs", sqldb.Col("task_id", sqldb.Text(&t.ID)), changed); err != nil {
		return err
	}
	t.stored = t.Task
	for _, hook := range tx.opts.Hooks.Saved {
		if err := hook(ctx, tx, before, t); err != nil {
			return err
		}
	}
	return nil
}

// UpdateTasks runs an UPDATE of many tasks at once, with no events and no hooks. The statement must
// end in RETURNING and the task's id. Any of those tasks that is loaded is read again, and loses
// what was not saved.
func (tx *Tx) UpdateTasks(ctx context.Context, update string, args ...any) error {
	ids, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID], update, args...)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if t, ok := tx.loaded[id]; ok {
			if t.stored, err = tx.Task(ctx, id); err != nil {
				return err
			}
			t.Task = t.stored
		}
	}
	return nil
}
