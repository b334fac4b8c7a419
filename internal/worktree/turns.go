package worktree

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// A resource is something that one task has to itself, from its first start to its end. The task's
// own descendants are let through, or one that waits for its child would wait for ever. Its text
// is also the key of the line in which others wait, and what they say that they wait for.
type resource string

func checkoutResource(root string) resource { return resource("the checkout " + root) }

func targetResource(gitDir, branch string) resource {
	return resource("the branch " + branch + " of " + strings.TrimSuffix(gitDir, "/.git"))
}

// mayTakeTurns spares most tasks a query.
func mayTakeTurns(t task.Task) bool { return t.Worktree != nil || t.IsProcess() && t.HasAgent() }

func needTurn(ctx context.Context, tx *ledger.Tx, id task.ID, r resource) error {
	return tx.Send(ctx, `INSERT INTO checkout_turns (task_id, resource) VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, r)
}

func resourcesOf(ctx context.Context, tx *ledger.Tx, id task.ID) ([]resource, error) {
	return sqldb.All(ctx, tx, sqldb.OneText[resource],
		`SELECT resource FROM checkout_turns WHERE task_id = $1 ORDER BY resource`, id)
}

func hold(ctx context.Context, tx *ledger.Tx, id task.ID) error {
	return tx.Send(ctx, `UPDATE checkout_turns SET held_on = $2 WHERE task_id = $1`, id, tx.Node())
}

// TakeTurn keeps a task from starting while another has its checkout or its target. A task takes
// all that it needs at once, so no two can wait for each other.
func TakeTurn(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, seq int64) (mayStart bool, err error) {
	if !mayTakeTurns(t.Task) {
		return true, nil
	}
	resources, err := resourcesOf(ctx, tx, t.ID)
	if len(resources) == 0 {
		return err == nil, err
	}
	for _, r := range resources {
		holder, err := blockerOf(ctx, tx, t.Task, r)
		if err != nil {
			return false, err
		}
		if holder == "" {
			continue
		}
		if err := tx.PauseBehind(ctx, t, string(r), "its turn in "+string(r), seq); err != nil {
			return false, err
		}
		// It may have been released as the next in another line.
		return false, passOn(ctx, tx, slices.DeleteFunc(resources, func(other resource) bool { return other == r }))
	}
	return true, hold(ctx, tx, t.ID)
}

// blockerOf returns a task that has the resource on this node, and is neither t nor above it.
func blockerOf(ctx context.Context, tx *ledger.Tx, t task.Task, r resource) (task.ID, error) {
	holders, err := sqldb.All(ctx, tx, sqldb.OneText[task.ID], `SELECT c.task_id FROM checkout_turns c
		JOIN task_runs t ON t.task_id = c.task_id
		WHERE c.resource = $1 AND c.held_on IS NOT NULL AND c.held_on = $2 AND t.status || '' IN ('queued', 'running')`,
		r, tx.Node())
	if err != nil || slices.Contains(holders, t.ID) {
		return "", err
	}
	for len(holders) > 0 && t.ParentTaskID != "" {
		holders = slices.DeleteFunc(holders, func(id task.ID) bool { return id == t.ParentTaskID })
		if t, err = tx.Task(ctx, t.ParentTaskID); errors.Is(err, ledger.ErrNotFound) {
			break
		} else if err != nil {
			return "", err
		}
	}
	if len(holders) == 0 {
		return "", nil
	}
	return holders[0], nil
}

// EndTurn gives up what an ended task had, or was next in line for.
func EndTurn(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if !mayTakeTurns(t.Task) {
		return nil
	}
	resources, err := resourcesOf(ctx, tx, t.ID)
	if len(resources) == 0 {
		return err
	}
	if err := tx.Send(ctx, `DELETE FROM checkout_turns WHERE task_id = $1`, t.ID); err != nil {
		return err
	}
	return passOn(ctx, tx, resources)
}

// passOn releases the first task in each line that can have its resource now. In a fleet a line
// has the tasks of every node with a checkout at that path, so there all are released to try again.
func passOn(ctx context.Context, tx *ledger.Tx, resources []resource) error {
	for _, r := range resources {
		waiting, err := tx.WaitingBehind(ctx, string(r))
		if err != nil {
			return err
		}
		for _, id := range waiting {
			t, err := tx.Load(ctx, id)
			if err != nil {
				return err
			}
			holder, err := blockerOf(ctx, tx, t.Task, r)
			if err != nil {
				return err
			}
			if holder != "" && tx.Node() == "" {
				continue
			}
			if err := tx.Release(ctx, t, 0); err != nil {
				return err
			}
			if tx.Node() == "" {
				break
			}
		}
	}
	return nil
}
