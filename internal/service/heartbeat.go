package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/session/wake"
	"github.com/errand-run/errand/internal/util/durable"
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

// LastHeartbeat returns the latest heartbeat of any agent, whose At is zero if there is
// none. One that found nothing to do has left no record.
func (s *Service) LastHeartbeat(ctx context.Context) (last wake.Heartbeat, err error) {
	if err := Authorize(ctx, ReadSessions); err != nil {
		return wake.Heartbeat{}, err
	}
	for _, id := range s.Config().AgentIDs() {
		latest, err := wake.LastHeartbeat(ctx, s.Ledger.Reader, id)
		if err != nil {
			return last, explain(err)
		}
		if latest.At > last.At {
			last = latest
		}
	}
	return last, nil
}
