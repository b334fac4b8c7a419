package followup

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// maxLaterTasks is how many of a conversation's later tasks Following looks at.
const maxLaterTasks = 50

// Following returns the tasks that were made of replies to t after it had ended, oldest first.
func Following(ctx context.Context, r ledger.Reader, t task.Task) (followUps []task.Task, err error) {
	if !Applies(t) || t.Status.Active() || t.IsConversationTask() {
		return nil, nil
	}
	later, err := r.SelectTasks(ctx, `WHERE t.child_session_key = $1 AND t.created_at >= $2 AND t.task_id <> $3
		ORDER BY t.created_at, t.created_order LIMIT $4`, t.ChildSessionKey, t.CreatedAt, t.ID, maxLaterTasks)
	for _, candidate := range later {
		notes, err := r.RequestNotes(ctx, candidate.ID)
		if err != nil {
			return nil, err
		}
		if notes.RepliesTo == t.ID {
			followUps = append(followUps, candidate)
		}
	}
	return followUps, err
}
