package followup

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxUnread is how many replies may wait for a coding agent.
const maxUnread = 100

// ErrEnded is the answer to a reply for a task that can read none any more.
var ErrEnded = errors.New("the task has ended")

// Reply is a message for the agent of an active task.
type Reply struct {
	// ID is the sender's. Only the first reply that has it counts.
	ID string
	// Text has its secrets masked.
	Text string
}

// Add stores a reply for an active task, and returns that task. It returns ErrEnded for one that has ended or is
// being cancelled. If the reply's id was used before, Add changes nothing, and returns the task that got it then.
func Add(ctx context.Context, l *ledger.Ledger, id task.ID, reply Reply) (task.Task, error) {
	return ledger.WriteResult(ctx, l, func(ctx context.Context, tx *ledger.Tx) (task.Task, error) {
		earlier, repeated, err := sqldb.First(ctx, tx, sqldb.OneText[task.ID],
			`SELECT task_id FROM task_replies WHERE reply_id = $1`, reply.ID)
		if err != nil {
			return task.Task{}, err
		}
		if repeated {
			return tx.Task(ctx, earlier)
		}
		t, err := tx.Load(ctx, id)
		if err != nil {
			return task.Task{}, err
		}
		if !t.Status.Active() || t.CancelRequestedAt != 0 {
			return task.Task{}, ErrEnded
		}
		err = store(ctx, tx, t.Task, reply)
		return t.Task, err
	})
}

func store(ctx context.Context, tx *ledger.Tx, t task.Task, reply Reply) error {
	waiting, err := Unread(ctx, tx.Reader, t)
	if err != nil {
		return err
	}
	if len(waiting) >= maxUnread {
		return ledger.Conflict("task %s has %d replies waiting, which is the limit; let it catch up",
			t.ID.Short(), maxUnread)
	}
	if _, err := tx.AddEvent(ctx, t, task.EventReplied, plain.Fit(reply.Text, 300)); err != nil {
		return err
	}
	unread := t.IsCodingAgent() // A built-in agent has its inbox.
	err = tx.Send(ctx, `INSERT INTO task_replies (reply_id, task_id, seq, text, unread) VALUES ($1, $2, $3, $4, $5)`,
		reply.ID, t.ID, tx.LastID(), sqldb.Text(&reply.Text), sqldb.Bool(&unread))
	if err != nil || unread {
		return err
	}
	return session.Tell(ctx, tx, t, reply.Text, session.Steering)
}

// Unread returns the replies that a coding agent has yet to answer, oldest first.
func Unread(ctx context.Context, r ledger.Reader, t task.Task) ([]Reply, error) {
	if !t.IsCodingAgent() {
		return nil, nil
	}
	return sqldb.All(ctx, r, func(r *Reply) []any { return []any{sqldb.Text(&r.ID), sqldb.Text(&r.Text)} },
		`SELECT reply_id, text FROM task_replies WHERE task_id = $1 AND unread = 1 ORDER BY seq`, t.ID)
}

func markRead(ctx context.Context, tx *ledger.Tx, ids []string) error {
	for _, id := range ids {
		if err := tx.Send(ctx, `UPDATE task_replies SET unread = 0 WHERE reply_id = $1`, id); err != nil {
			return err
		}
	}
	return nil
}

// DeleteReplies is the ledger's hook for a task that is pruned.
func DeleteReplies(ctx context.Context, tx *ledger.Tx, t ledger.PrunedTask) error {
	if t.ChildSessionKey == "" {
		return nil
	}
	return tx.Send(ctx, `DELETE FROM task_replies WHERE task_id = $1`, t.ID)
}
