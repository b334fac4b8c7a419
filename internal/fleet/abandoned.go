package fleet

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// AbandonedAttempts returns the attempts that were given up while this node was away, each as its
// task with that attempt's number. Their processes may still run here, and must be stopped.
func AbandonedAttempts(ctx context.Context, r ledger.Reader) ([]task.Task, error) {
	attempts, err := sqldb.All(ctx, r, func(t *task.Task) []any {
		return []any{sqldb.Text(&t.ID), sqldb.Number(&t.Attempt)}
	},
		`SELECT task_id, attempt FROM node_strays WHERE node = $1`, r.Node())
	for i, abandoned := range attempts {
		t, err := r.Task(ctx, abandoned.ID)
		if errors.Is(err, ledger.ErrNotFound) { // It was pruned, and its process may run all the same.
			t = task.Task{ID: abandoned.ID, Runner: task.RunnerProcess, Status: task.Lost}
		} else if err != nil {
			return nil, err
		}
		t.Attempt, t.Node = abandoned.Attempt, r.Node()
		attempts[i] = t
	}
	return attempts, err
}

// HasAbandonedAttempt reports whether a task is among AbandonedAttempts.
func HasAbandonedAttempt(ctx context.Context, r ledger.Reader, id task.ID) (bool, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM node_strays WHERE node = $1 AND task_id = $2`, r.Node(), id)
	return n > 0, err
}

// SettleAbandoned notes that nothing runs for an abandoned attempt any more. Its outcome, if it has
// one, goes into the task's history and changes nothing.
func SettleAbandoned(ctx context.Context, l *ledger.Ledger, abandoned task.Task, end *task.Ending) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		n, err := tx.Exec(ctx, `DELETE FROM node_strays WHERE node = $1 AND task_id = $2 AND attempt = $3`, l.Node(),
			abandoned.ID, abandoned.Attempt)
		if n == 0 || end == nil {
			return err
		}
		found, err := tx.SelectTasks(ctx, `WHERE t.task_id = $1`, abandoned.ID)
		if len(found) == 0 {
			return err
		}
		found[0].Attempt = abandoned.Attempt
		outcome := ledger.DescribeEnding(*end)
		if end.Status == task.Cancelled {
			outcome = "it was still running, and was stopped"
		}
		_, err = tx.AddEvent(ctx, found[0], task.EventLateResult,
			outcome+" (from the node "+l.Node()+", on its return)")
		return err
	})
}
