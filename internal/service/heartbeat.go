package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// AgentState is how a built-in agent stands.
type AgentState struct {
	ID       string
	Sessions int
	// Heartbeat is the period of its heartbeats, or zero if it gets none now.
	Heartbeat time.Duration
}

// AgentStates describes each built-in agent.
func (s *Service) AgentStates(ctx context.Context) (states []AgentState, err error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return nil, err
	}
	settings := s.Config()
	for _, id := range settings.AgentIDs() {
		state := AgentState{ID: id}
		a, _ := settings.Agent(id)
		if a.Model != "" && !s.Root.HeartbeatsOff() {
			state.Heartbeat = a.HeartbeatEvery.Duration
		}
		if state.Sessions, err = session.Count(ctx, s.Ledger.Reader, id); err != nil {
			return nil, explain(err)
		}
		states = append(states, state)
	}
	return states, nil
}

// SetHeartbeats switches all agents' heartbeats on or off. That outlasts a restart.
func (s *Service) SetHeartbeats(ctx context.Context, on bool) error {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return err
	}
	if !on {
		return explain(durable.WriteFile(s.Root.HeartbeatSwitch(),
			[]byte("No agent gets a heartbeat while this file exists.\n")))
	}
	if err := os.Remove(s.Root.HeartbeatSwitch()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return explain(err)
	}
	s.Ledger.Wake(ledger.TopicSettings) // One may be overdue.
	return explain(durable.Sync(string(s.Root)))
}

// Heartbeat is a heartbeat that gave an agent a turn.
type Heartbeat struct {
	At, EndedAt task.Time
	// Status is running, succeeded or failed.
	Status task.Status
	// Text is the agent's answer, which is empty if it kept silent, or why the turn failed.
	Text string
}

// LastHeartbeat returns the latest heartbeat of any agent, whose At is zero if there is
// none. One that found nothing to do has left no record.
func (s *Service) LastHeartbeat(ctx context.Context) (last Heartbeat, err error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return Heartbeat{}, err
	}
	for _, id := range s.Config().AgentIDs() {
		// In this order, a session that seems idle has all of its turn's messages.
		stored, _, sessionErr := session.Find(ctx, s.Ledger.Reader, sessionkey.Main(id))
		messages, err := session.SinceHeartbeat(ctx, s.Ledger.Reader, sessionkey.Main(id), api.MaxPage)
		if err = errors.Join(sessionErr, err); err != nil {
			return last, explain(err)
		}
		if len(messages) > 0 && messages[0].At > last.At {
			last = heartbeatOf(messages, stored.Busy || messages[0].Seq > stored.LastSeq)
		}
	}
	return last, nil
}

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
