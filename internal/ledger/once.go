package ledger

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Reply is the answer to a command in a conversation.
type Reply struct {
	Text string `json:"text,omitempty"`
	// Refusal is set if the command was not carried out.
	Refusal *api.Error `json:"refusal,omitempty"`
}

// sharedTx is a transaction that all changes made with its context become a part of.
type sharedTx struct {
	tx          *Tx
	afterCommit []func()
}

type sharedTxKey struct{}

// InOneChange makes all the changes that run makes with its context commit together. It holds
// the write lock meanwhile, so run must be quick. What run reads does not show its own changes.
// If run fails, none of them is kept.
func (l *Ledger) InOneChange(ctx context.Context, run func(context.Context) error) error {
	var shared sharedTx
	runCtx := context.WithValue(context.WithoutCancel(ctx), sharedTxKey{}, &shared)
	err := l.Write(ctx, func(_ context.Context, tx *Tx) error {
		shared.tx = tx
		return run(runCtx)
	})
	if err != nil {
		return err
	}
	for _, do := range shared.afterCommit {
		AfterCommit(ctx, do)
	}
	return nil
}

// AfterCommit starts do in a goroutine once the changes made with ctx are stored. Outside
// InOneChange, that is at once.
func AfterCommit(ctx context.Context, do func()) {
	shared, ok := ctx.Value(sharedTxKey{}).(*sharedTx)
	if !ok {
		go do()
		return
	}
	shared.afterCommit = append(shared.afterCommit, do)
}

// Once runs a command, unless the message that holds it has come before. In that case it
// returns the reply of the first time. An empty messageID is always new.
//
// The command runs as InOneChange has it. That change also records the message, and owes
// the reply to replyTo if that is not nil.
func (l *Ledger) Once(
	ctx context.Context, messageID string, replyTo *task.Origin, run func(context.Context) (Reply, error),
) (Reply, error) {
	var reply Reply
	err := l.InOneChange(ctx, func(ctx context.Context) error {
		return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
			isNew, err := tx.hear(ctx, messageID)
			if err != nil {
				return err
			}
			if !isNew {
				reply, err = tx.storedReply(ctx, messageID)
				return err
			}
			if reply, err = run(ctx); err != nil {
				return err
			}
			return tx.storeReply(ctx, messageID, replyTo, reply)
		})
	})
	if err != nil {
		return Reply{}, err
	}
	return reply, nil
}

func (tx *Tx) storeReply(ctx context.Context, messageID string, replyTo *task.Origin, reply Reply) error {
	err := tx.Send(ctx, `UPDATE heard SET reply_json = $1 WHERE message_id = $2`, sqldb.JSON(new(&reply)), messageID)
	if err != nil || replyTo == nil {
		return err
	}
	return tx.EnqueueMessage(ctx, Content{To: *replyTo, Text: reply.Text, Plain: true}, nil)
}

func (r Reader) storedReply(ctx context.Context, messageID string) (Reply, error) {
	reply, _, err := sqldb.First(ctx, r, func(p **Reply) []any { return []any{sqldb.JSON(p)} },
		`SELECT reply_json FROM heard WHERE message_id = $1`, messageID)
	if reply == nil {
		return Reply{}, err
	}
	return *reply, nil
}
