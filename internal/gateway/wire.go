// Package gateway wires errand's parts together, runs them as the one gateway of
// a state root, and starts and stops that gateway from other processes.
package gateway

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/browser"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/home"
	"github.com/errand-run/errand/internal/hub"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/proc"
	"github.com/errand-run/errand/internal/rundir"
	"github.com/errand-run/errand/internal/runner/generate"
	"github.com/errand-run/errand/internal/runner/imported"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/runner/remote"
	"github.com/errand-run/errand/internal/runner/turn"
	"github.com/errand-run/errand/internal/secret"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// Parts says what a service is to be made of.
type Parts struct {
	Root   home.Root
	Config func() *config.Config
	Log    *slog.Logger
	// Now is the clock. The default is time.Now.
	Now func() time.Time

	inGateway bool
}

// Open returns a service over the state root, with nothing running. That is all
// that a command needs to read. The caller closes the service's Ledger.
func Open(ctx context.Context, p Parts) (*service.Service, error) {
	s, _, err := assemble(ctx, p)
	return s, err
}

// assemble also returns what stops the work that runs inside a gateway.
func assemble(ctx context.Context, p Parts) (s *service.Service, stopWork func(), err error) {
	if err := p.Root.Create(); err != nil {
		return nil, nil, err
	}
	generated := p.Root.Secrets()
	s = &service.Service{
		Root: p.Root, Config: p.Config, Chats: &hub.Hub{Config: p.Config, Log: p.Log},
		Files:   &process.Store{Runs: p.Root.Runs(), Media: p.Root.Media(), Sessions: p.Root.Sessions()},
		Secrets: func() secret.Set { return slices.Concat(generated, p.Config().Secrets()) },
		Environ: func() []string { return ownEnviron(p.Config()) },
	}
	var jobs *generate.Runner
	s.Ledger, err = ledger.Open(ctx, p.Root.Ledger(), ledger.Options{
		Now: p.Now, Log: p.Log,
		Retention: func() task.Retention { return p.Config().Retention() },
		MaxWakes: func(id string) int {
			a, _ := p.Config().Agent(id) // One that is gone has the defaults.
			return a.MaxWakes
		},
		Ended: func(t task.Task) {
			if jobs.Release(t.ID); s.Agents != nil {
				s.Agents.Release(t)
			}
			s.ReleaseJob(t)
			if err := s.Files.Release(t); err != nil {
				p.Log.Warn("cannot delete an ended task's environment", "task", t.ID, "error", err)
			}
		},
	})
	if err != nil {
		return nil, nil, err
	}
	s.Files.Ledger, s.Leases = s.Ledger, remote.New(s.Ledger)
	jobs = generate.New(generate.Options{Ledger: s.Ledger, Dir: p.Root.Media(), Config: p.Config, Secrets: s.Secrets, Log: p.Log, InGateway: p.inGateway})
	if p.inGateway {
		s.Agents = agent.New(agent.Options{
			Ledger: s.Ledger, Root: p.Root, Config: p.Config, Secrets: s.Secrets, Work: s, Log: p.Log, Tools: []agent.Tool{s.CronTool()},
			Browser: browser.New(browser.Options{Dir: p.Root.Browser(), Env: s.Environ}),
		})
	}
	s.Engine = engine.New(engine.Options{
		Ledger: s.Ledger, Files: s.Files, Sessions: s.Files, Config: p.Config, Log: p.Log,
		Runners: map[task.Runner]engine.Runner{
			task.RunnerProcess:  &process.Runner{Store: s.Files, Config: p.Config, Secrets: s.Secrets, Log: p.Log},
			task.RunnerAgent:    turn.Runner{Ledger: s.Ledger, Agents: s.Agents},
			task.RunnerMedia:    jobs,
			task.RunnerRemote:   s.Leases,
			task.RunnerImported: imported.Runner{InGateway: p.inGateway, Run: s.Ledger.RunTasks},
		},
	})
	return s, func() { s.Agents.Close(); jobs.Close() }, nil
}

// ownEnviron is what the gateway hands on of its own environment.
func ownEnviron(settings *config.Config) []string {
	return withoutMarks(proc.Setenv(settings.WithoutSecrets(os.Environ()), proc.EnvRole, ""))
}

// withoutMarks removes what would make a process a part of some task, and end with it.
func withoutMarks(env []string) []string {
	return proc.Setenv(proc.Setenv(env, rundir.EnvTaskID, ""), rundir.EnvSession, "")
}
