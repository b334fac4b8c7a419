package worktree

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file carries the worktrees across a restore of the ledger.

// recordCopy is a worktree in the journal.
type recordCopy struct {
	Record    Record    `json:"worktree"`
	CreatedAt task.Time `json:"createdAt"`
	Tasks     []task.ID `json:"taskIds"`
}

var recordCopies = ledger.Copies[recordCopy]{
	Dir: "worktrees",
	Find: func(ctx context.Context, r ledger.Reader, name string) (recordCopy, bool, error) {
		record, err := get(ctx, r, name)
		if errors.Is(err, ledger.ErrNotFound) {
			return recordCopy{}, false, nil
		}
		ids, idsErr := sqldb.All(ctx, r, sqldb.OneText[task.ID],
			`SELECT task_id FROM worktree_tasks WHERE name = $1`, name)
		return recordCopy{record, record.CreatedAt, ids}, true, errors.Join(err, idsErr)
	},
}

// AfterRestore makes each worktree as it last was. It comes once the ledger has its tasks again.
func AfterRestore(ctx context.Context, tx *ledger.Tx, journal ledger.Journal) error {
	copies, err := recordCopies.Read(journal)
	if err != nil {
		return err
	}
	for _, last := range copies {
		if last.Record == nil {
			err = forget(ctx, tx, last.ID)
		} else {
			err = putBack(ctx, tx, last.ID, *last.Record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func putBack(ctx context.Context, tx *ledger.Tx, name string, last recordCopy) error {
	err := tx.Send(ctx, `INSERT INTO worktrees (name, state, node, created_at, record_json) VALUES ($1, $2, '', $3, $4)
		ON CONFLICT (name) DO UPDATE SET record_json = $4`,
		name, last.Record.state(), last.CreatedAt, sqldb.JSON(new(&last.Record)))
	if err != nil {
		return err
	}
	for _, id := range last.Tasks {
		err := tx.Send(ctx, `INSERT INTO worktree_tasks (task_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
			id, name)
		if err != nil {
			return err
		}
	}
	if err := restoreTurns(ctx, tx, name); err != nil {
		return err
	}
	lead, found, err := tx.FindTask(ctx, last.Record.Lead.ID)
	if err != nil {
		return err
	}
	_, err = update(ctx, tx, name, nil, func(r *Record) error {
		if found { // The restore may have given it up.
			r.Lead.Status = lead.Status
		}
		r.Stale = r.Stale || r.Busy != "" && lead.IsBuiltinAgent() && lead.StartedAt != 0
		return nil
	})
	return err
}

// restoreTurns has the active agents of a worktree take turns in it again.
func restoreTurns(ctx context.Context, tx *ledger.Tx, name string) error {
	tasks, err := tasksOf(ctx, tx, name)
	if err != nil {
		return err
	}
	for _, t := range tasks {
		if !t.Status.Active() || !t.HasAgent() || t.Worktree == nil {
			continue
		}
		err := needTurn(ctx, tx, t.ID, checkoutResource(t.Worktree.Path))
		if err == nil && t.Status == task.Running {
			err = hold(ctx, tx, t.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
