package worktree

import (
	"context"
	"reflect"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/worktree/checkout"
	"github.com/errand-run/errand/task"
)

// Topic is woken when a worktree changes.
const Topic ledger.Topic = "worktrees"

// topicDue is woken when upkeep has something to do at once.
const topicDue ledger.Topic = "worktrees-due"

// row is a record as it is scanned.
type row struct {
	name, node string
	createdAt  task.Time
	record     *Record
}

func selectRecords(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]Record, error) {
	rows, err := sqldb.All(ctx, r, func(row *row) []any {
		return []any{
			sqldb.Text(&row.name), sqldb.Text(&row.node), sqldb.Number(&row.createdAt), sqldb.JSON(&row.record),
		}
	}, `SELECT name, node, created_at, record_json FROM worktrees `+rest+` ORDER BY created_at, name`, args...)
	var records []Record
	for _, row := range rows {
		if row.record != nil { // A damaged row hides no other, and upkeep leaves its files alone.
			row.record.Name, row.record.Node, row.record.CreatedAt = row.name, row.node, row.createdAt
			records = append(records, *row.record)
		}
	}
	return records, err
}

func get(ctx context.Context, r ledger.Reader, name string) (Record, error) {
	records, err := selectRecords(ctx, r, `WHERE name = $1`, name)
	if err != nil {
		return Record{}, err
	}
	if len(records) == 0 {
		return Record{}, ledger.NotFound("there is no worktree %s", name)
	}
	return records[0], nil
}

// byPrefix returns the worktrees that a part of a name, a branch's name or a whole task id may mean.
func byPrefix(ctx context.Context, r ledger.Reader, lookup string) ([]Record, error) {
	lookup = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(lookup)), "errand/")
	if lookup == "" || strings.Trim(lookup, "0123456789abcdef-") != "" {
		return nil, nil
	}
	return selectRecords(ctx, r, `WHERE name LIKE $1 OR name IN (SELECT name FROM worktree_tasks
		WHERE task_id LIKE $1)`,
		lookup+"%")
}

func insert(ctx context.Context, tx *ledger.Tx, r Record) error {
	r.DecidedAt = tx.Now
	return tx.Send(ctx, `INSERT INTO worktrees (name, state, node, created_at, record_json)
		VALUES ($1, $2, $3, $4, $5)`,
		r.Name, r.state(), r.Node, tx.Now, sqldb.JSON(new(&r)))
}

// update edits a record, and has its tasks show the result. changing, if not nil, is a task that the
// caller is about to store, and whose row may be out of date.
func update(
	ctx context.Context, tx *ledger.Tx, name string, changing *ledger.TxTask, edit func(*Record) error,
) (Record, error) {
	r, err := get(ctx, tx.Reader, name)
	if err != nil {
		return r, err
	}
	before := r
	if err := edit(&r); err != nil {
		return r, err
	}
	tasks, err := tasksOf(ctx, tx, name)
	if err != nil {
		return r, err
	}
	r.Busy = ""
	for _, t := range tasks {
		switch {
		case !t.Status.Active():
		case t.IsLanding():
			r.Busy = task.WorktreeLanding
		case r.Busy == "":
			r.Busy = task.WorktreeActive
		}
	}
	if r.Outcome != before.Outcome || r.Busy != before.Busy || r.Saved.Commit != before.Saved.Commit {
		r.DecidedAt, r.NotBefore = tx.Now, 0
	}
	due := r.dueAt()
	err = tx.Send(ctx, `UPDATE worktrees SET state = $2, node = $3, due_at = $4, record_json = $5 WHERE name = $1`,
		name, r.state(), r.Node, sqldb.OptNumber(&due), sqldb.JSON(new(&r)))
	if err != nil {
		return r, err
	}
	recordCopies.Update(ctx, tx, name)
	tx.WakeOnCommit(Topic)
	if due != 0 && due <= tx.Now {
		tx.WakeOnCommit(topicDue)
	}
	if r.Outcome != before.Outcome && (r.Outcome == task.WorktreeLanded || r.Outcome == task.WorktreeDiscarded) {
		if err := dismissFailures(ctx, tx, tasks, "its work was "+string(r.Outcome)); err != nil {
			return r, err
		}
	}
	return r, show(ctx, tx, r, tasks, changing)
}

// dismissFailures takes the failures on the way to a landing or a discard off the list of what needs a person.
func dismissFailures(ctx context.Context, tx *ledger.Tx, tasks []*ledger.TxTask, why string) error {
	for _, t := range tasks {
		if !t.Status.Failure() || t.IsSettled() {
			continue
		}
		t.DismissedAt = tx.Now
		if err := tx.Record(ctx, t, task.EventDismissed, why); err != nil {
			return err
		}
	}
	return nil
}

// show copies a record to its tasks. Those that have ended get an event when its state changes.
func show(ctx context.Context, tx *ledger.Tx, r Record, tasks []*ledger.TxTask, changing *ledger.TxTask) error {
	view, changes := r.view(), r.changes()
	for _, t := range tasks {
		was := t.Worktree
		if reflect.DeepEqual(was, &view) && reflect.DeepEqual(t.Changes, changes) {
			continue
		}
		t.Worktree, t.Changes = &view, changes
		if t == changing {
			continue
		}
		if err := tx.Save(ctx, t); err != nil {
			return err
		}
		if t.ID == r.Lead.ID && t.Status.Terminal() && (was == nil || was.State != view.State) {
			if _, err := tx.AddEvent(ctx, t.Task, task.EventWorktree, string(view.State)); err != nil {
				return err
			}
		}
	}
	return nil
}

// tasksOf returns a worktree's tasks that have not been pruned.
func tasksOf(ctx context.Context, tx *ledger.Tx, name string) ([]*ledger.TxTask, error) {
	ids, err := taskIDsOf(ctx, tx.Reader, name)
	tasks := make([]*ledger.TxTask, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		tasks[i], err = tx.Load(ctx, ids[i])
	}
	return tasks, err
}

func taskIDsOf(ctx context.Context, r ledger.Reader, name string) ([]task.ID, error) {
	return sqldb.All(ctx, r, sqldb.OneText[task.ID], `SELECT w.task_id FROM worktree_tasks w
		JOIN task_runs t ON t.task_id = w.task_id WHERE w.name = $1`, name)
}

// addTask makes a task one of a worktree's. Its row stays when the task is pruned, so that its id still finds the work.
func addTask(ctx context.Context, tx *ledger.Tx, id task.ID, name string, landing *checkout.Landing) error {
	return tx.Send(ctx, `INSERT INTO worktree_tasks (task_id, name, landing_json) VALUES ($1, $2, $3)
		ON CONFLICT (task_id) DO UPDATE SET name = excluded.name, landing_json = excluded.landing_json`,
		id, name, sqldb.JSON(&landing))
}

func landingOf(ctx context.Context, r ledger.Reader, id task.ID) (*checkout.Landing, error) {
	landing, _, err := sqldb.First(ctx, r, func(l **checkout.Landing) []any { return []any{sqldb.JSON(l)} },
		`SELECT landing_json FROM worktree_tasks WHERE task_id = $1`, id)
	if landing == nil && err == nil {
		err = sqldb.Errorf(ledger.ErrDamaged, "the ledger does not say what task %s is to land", id.Short())
	}
	return landing, err
}

func forget(ctx context.Context, tx *ledger.Tx, name string) error {
	if err := tx.Send(ctx, `DELETE FROM review_comments WHERE work = $1`, name); err != nil {
		return err
	}
	if err := tx.Send(ctx, `DELETE FROM worktree_tasks WHERE name = $1`, name); err != nil {
		return err
	}
	recordCopies.Update(ctx, tx, name)
	tx.WakeOnCommit(Topic)
	return tx.Send(ctx, `DELETE FROM worktrees WHERE name = $1`, name)
}
