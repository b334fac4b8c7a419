package session

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// WakeLimit returns how many times in a row an agent may be woken by work that it started itself.
// Without it, an agent that starts a task whenever one ends would run for ever. A nil WakeLimit
// allows any number.
//
// Each item, turn and task carries a depth: the number of such wakes since a person last spoke.
type WakeLimit func(agentID string) int

// WakeLimitFrom returns the limit that max_wakes sets.
func WakeLimitFrom(settings func() *config.Config) WakeLimit {
	return func(agentID string) int {
		a, _ := settings().Agent(agentID) // One that is gone has the defaults.
		return a.MaxWakes
	}
}

// Exceeded reports whether a wake at this depth is more than the agent may cause itself.
func (limit WakeLimit) Exceeded(agentID string, depth int) bool {
	return limit != nil && depth > limit(agentID)
}

// urgency returns AtOnce for an item that may wake a session, and Quiet for one past the limit.
func (limit WakeLimit) urgency(s Session, item Item) Urgency {
	if limit.Exceeded(s.AgentID, item.Depth) {
		return Quiet
	}
	return AtOnce
}

// Announce tells the owner of a session, if it exists, that its agent has exceeded the limit. That
// is said once until a person speaks. It goes to route or, if that is nil, to the session's last.
func (limit WakeLimit) Announce(ctx context.Context, tx *ledger.Tx, key string, route *task.Route) error {
	s, found, err := Find(ctx, tx.Reader, key)
	if !found {
		return err
	}
	return limit.announce(ctx, tx, &s, route)
}

func (limit WakeLimit) announce(ctx context.Context, tx *ledger.Tx, s *Session, route *task.Route) error {
	if s.LimitAnnounced {
		return nil
	}
	s.LimitAnnounced = true
	text := "The agent has been woken " + plain.Count(limit(s.AgentID), "time", "times") +
		" in a row by work that it started itself, so errand has stopped waking it. " +
		"The results are kept. Write to it to go on, or see /tasks."
	route = cmp.Or(route, s.LastRoute)
	if route != nil {
		if err := tx.EnqueueMessage(ctx, ledger.Content{To: route.Origin, Text: text, Plain: true}, nil); err != nil {
			return err
		}
	}
	return appendNotice(ctx, tx, s, task.Message{Text: text})
}

// notWokenNote is the note on a task that would have caused a wake at this depth.
func notWokenNote(depth int) string {
	return "its agent was not woken, having been woken " + plain.Count(depth-1, "time", "times") +
		" in a row by its own work (max_wakes)"
}
