package service

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// joinSession gives a follow-up what the latest task of its kept agent had, so that the agent, the
// check and the record agree: the directory, unless move is set, and the variables that were given
// by name. It returns the follow-up's environment.
func (s *Service) joinSession(ctx context.Context, request *task.Request, env []string, move bool) ([]string, error) {
	agent, err := process.FindAgent(s.Config(), request.Agent)
	if err != nil {
		return nil, invalid("%v", err)
	}
	key := keptAgent(agent.Name, plain.Line(request.Session)).Key
	latest, found, err := s.Ledger.LatestInSession(ctx, key, task.RunnerProcess)
	if !found {
		return env, err
	}
	earlier, err := s.Ledger.Request(ctx, latest.ID)
	if err != nil {
		return nil, err
	}
	if !move {
		request.Dir = earlier.Dir
	}
	earlierEnv, err := s.Files.Env(ctx, latest.ID)
	inherited := proc.Select(earlierEnv, without(earlier.PassEnv, request.PassEnv))
	for _, entry := range inherited {
		name, _, _ := strings.Cut(entry, "=")
		request.PassEnv = append(request.PassEnv, name)
	}
	return proc.Override(env, inherited), err
}
