package session

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// LatestSummary returns the newest message that stands for those before it, or the zero Message.
// A model is given its Summary, and only the messages after number Covers.
func LatestSummary(ctx context.Context, r ledger.Reader, key string) (task.Message, error) {
	found, err := selectMessages(ctx, r, `covers_seq IS NOT NULL ORDER BY seq DESC LIMIT 1`, key)
	if len(found) == 0 {
		return task.Message{}, err
	}
	return found[0], nil
}

// StartAfresh has a conversation's agent forget all that was said, and ends its chat turn. The
// transcript stays for people to read. Its tasks go on, and report with no agent.
func StartAfresh(ctx context.Context, l *ledger.Ledger, ref ledger.SessionRef) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, err := open(ctx, tx, ref)
		if err != nil {
			return err
		}
		if s.TaskID != "" {
			return ledger.Conflict("task %s is working in this conversation; wait for it, or /stop it",
				s.TaskID.Short())
		}
		if s.Busy {
			tx.WakeOnCommit(TopicStop(s.Key))
			if err := release(ctx, tx, &s, false); err != nil {
				return err
			}
		}
		// Outcomes that people have been told of already were only kept as background for the agent.
		err = tx.Send(ctx, `DELETE FROM session_inbox WHERE session_key = $1 AND urgency <= $2
			AND about_task_id IN (SELECT task_id FROM task_runs
			WHERE requester_session_key = $1 AND delivery_status <> $3)`,
			s.Key, IfWaiting, task.DeliverySessionQueued)
		if err != nil {
			return err
		}
		s.FreshAt, s.Yielded = tx.Now, false
		divider := task.Message{Text: "A new conversation begins here.", Covers: s.LastSeq + 1}
		return appendNotice(ctx, tx, &s, divider)
	})
}

// SetModel chooses the model for a conversation's turns. An empty one is the agent's own.
func SetModel(ctx context.Context, l *ledger.Ledger, ref ledger.SessionRef, model string) error {
	return l.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		s, err := open(ctx, tx, ref)
		if err != nil {
			return err
		}
		s.Model = model
		return save(ctx, tx, &s)
	})
}
