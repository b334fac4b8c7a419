package session

import (
	"context"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// rememberReceived is longer than any chat service goes on redelivering a message.
const rememberReceived = 3 * 24 * time.Hour

// WasReceived reports whether a message has been stored or answered before.
func WasReceived(ctx context.Context, r ledger.Reader, messageID string) (bool, error) {
	n, err := r.Number(ctx, `SELECT COUNT(*) FROM heard WHERE message_id = $1`, messageID)
	return n > 0, err
}

// recordReceived remembers a message's id, and reports whether it is new. An empty id always is.
func recordReceived(ctx context.Context, tx *ledger.Tx, messageID string) (isNew bool, err error) {
	if messageID == "" {
		return true, nil
	}
	if err := tx.Send(ctx, `DELETE FROM heard WHERE at < $1`, tx.Now.Add(-rememberReceived)); err != nil {
		return false, err
	}
	n, err := tx.Exec(ctx, `INSERT INTO heard (message_id, at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, messageID,
		tx.Now)
	return n > 0, err
}

// MarkReceived notes that a message, whose id may be empty, has been dealt with.
func MarkReceived(ctx context.Context, l *ledger.Ledger, messageID string) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		_, err := recordReceived(ctx, tx, messageID)
		return err
	})
}

// LastReceived returns what follows prefix in the id of the last message that was received
// with it, and when that was, or "" if none is remembered.
func LastReceived(ctx context.Context, r ledger.Reader, prefix string) (string, task.Time, error) {
	type row struct {
		id string
		at task.Time
	}
	last, _, err := sqldb.First(ctx, r, func(h *row) []any { return []any{sqldb.Text(&h.id), sqldb.Number(&h.at)} },
		`SELECT message_id, at FROM heard WHERE substr(message_id, 1, length($1)) = $1
			ORDER BY at DESC, message_id DESC LIMIT 1`, prefix)
	return strings.TrimPrefix(last.id, prefix), last.at, err
}

// Reply is the answer to a command in a conversation.
type Reply struct {
	Text string `json:"text,omitempty"`
	// Refusal is set if the command was not carried out.
	Refusal *api.Error `json:"refusal,omitempty"`
}

// RunOnce runs a command, unless the message that holds it has come before. In that case it
// returns the reply of the first time. An empty messageID is always new.
//
// The command runs inside Ledger.InOneChange. That change also records the message, and queues
// the reply for replyTo if that is not nil.
func RunOnce(
	ctx context.Context, l *ledger.Ledger, messageID string, replyTo *task.Origin,
	run func(context.Context) (Reply, error),
) (Reply, error) {
	var reply Reply
	err := l.InOneChange(ctx, func(ctx context.Context) error {
		return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
			isNew, err := recordReceived(ctx, tx, messageID)
			if err != nil {
				return err
			}
			if !isNew {
				reply, err = storedReply(ctx, tx.Reader, messageID)
				return err
			}
			if reply, err = run(ctx); err != nil {
				return err
			}
			return storeReply(ctx, tx, messageID, replyTo, reply)
		})
	})
	if err != nil {
		return Reply{}, err
	}
	return reply, nil
}

func storeReply(ctx context.Context, tx *ledger.Tx, messageID string, replyTo *task.Origin, reply Reply) error {
	err := tx.Send(ctx, `UPDATE heard SET reply_json = $1 WHERE message_id = $2`, sqldb.JSON(new(&reply)), messageID)
	if err != nil || replyTo == nil {
		return err
	}
	return tx.EnqueueMessage(ctx, ledger.Content{To: *replyTo, Text: reply.Text, Plain: true}, nil)
}

func storedReply(ctx context.Context, r ledger.Reader, messageID string) (Reply, error) {
	reply, _, err := sqldb.First(ctx, r, func(p **Reply) []any { return []any{sqldb.JSON(p)} },
		`SELECT reply_json FROM heard WHERE message_id = $1`, messageID)
	if reply == nil {
		return Reply{}, err
	}
	return *reply, nil
}
