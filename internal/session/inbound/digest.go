package inbound

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/task"
)

// makeDigest carries out /digest. A group gets only its own tasks, and a private chat none of another chat.
func (h *Handler) makeDigest(ctx context.Context, m Message, args []string) (string, error) {
	var q digest.Query
	if len(args) > 0 {
		agent, _ := h.Config().Agent(m.To.AgentID)
		since, err := schedule.ParsePast(strings.Join(args, " "), agent.Timezone.Name(), h.Ledger.Now().Time())
		if err != nil {
			return "", input.Invalid("Write /digest, or /digest with a time such as 12h: %v", err)
		}
		q.Since = task.TimeOf(since)
	}
	switch {
	case m.To.Route == nil:
	case m.To.Route.Group:
		q.SessionKey = m.To.Key
	default:
		q.Audience = &digest.Audience{Chat: m.To.Route.Origin}
	}
	return h.Digest(ctx, q)
}
