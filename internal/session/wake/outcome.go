package wake

import (
	"context"
	"errors"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// Heartbeat is a heartbeat that gave an agent a turn.
type Heartbeat struct {
	At, EndedAt task.Time
	// Status is running, succeeded or failed.
	Status task.Status
	// Text is the agent's answer, which is empty if it kept silent, or why the turn failed.
	Text string
}

// LastHeartbeat returns an agent's latest heartbeat, whose At is zero if it has had none.
func LastHeartbeat(ctx context.Context, r ledger.Reader, agentID string) (Heartbeat, error) {
	// In this order, a session that seems idle has all of its turn's messages.
	s, _, sessionErr := session.Find(ctx, r, sessionkey.Main(agentID))
	messages, err := session.SinceHeartbeat(ctx, r, sessionkey.Main(agentID), api.MaxPage)
	if err = errors.Join(sessionErr, err); err != nil || len(messages) == 0 {
		return Heartbeat{}, err
	}
	return heartbeatOf(messages, s.Busy || messages[0].Seq > s.LastSeq), nil
}

// heartbeatOf reads how a heartbeat went from its message and those that follow.
func heartbeatOf(messages []task.Message, busy bool) Heartbeat {
	beat := Heartbeat{At: messages[0].At, Status: task.Failed, Text: "the turn was stopped before it had an answer"}
	answering := false
	for _, m := range messages {
		switch {
		case m.Role == task.RoleNotice && m.Failed:
			return Heartbeat{beat.At, m.At, task.Failed, m.Text}
		case m.Role == task.RoleAssistant && len(m.Calls) == 0:
			return Heartbeat{beat.At, m.At, task.Succeeded, agent.ReadReply(m.Text).Text}
		case m.Role == task.RoleAssistant:
			answering = true
		case m.Role == task.RoleUser && answering: // Another turn has begun.
			return beat
		}
	}
	if busy {
		beat.Status, beat.Text = task.Running, ""
	}
	return beat
}
