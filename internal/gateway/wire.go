// Package gateway wires errand's parts together, runs them as the one gateway of
// a state root, and starts and stops that gateway from other processes.
package gateway

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/home"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/proc"
	"github.com/errand-run/errand/internal/rundir"
	"github.com/errand-run/errand/internal/runner/imported"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/runner/remote"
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
	if err := p.Root.Create(); err != nil {
		return nil, err
	}
	files := &process.Store{Runs: p.Root.Runs()}
	l, err := ledger.Open(ctx, p.Root.Ledger(), ledger.Options{
		Now: p.Now, Log: p.Log,
		Retention: func() task.Retention { return p.Config().Retention() },
		Ended: func(t task.Task) {
			if err := files.Release(t); err != nil {
				p.Log.Warn("cannot delete an ended task's environment", "task", t.ID, "error", err)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	generated := p.Root.Secrets()
	secrets := func() secret.Set { return slices.Concat(generated, p.Config().Secrets()) }
	files.Ledger = l
	leases := remote.New(l)
	return &service.Service{
		Ledger: l, Files: files, Leases: leases, Config: p.Config, Secrets: secrets,
		Environ: func() []string { return ownEnviron(p.Config()) },
		Engine: engine.New(engine.Options{
			Ledger: l, Files: files, Config: p.Config, Log: p.Log,
			Runners: map[task.Runner]engine.Runner{
				task.RunnerProcess:  &process.Runner{Store: files, Config: p.Config, Secrets: secrets, Log: p.Log},
				task.RunnerRemote:   leases,
				task.RunnerImported: imported.Runner{InGateway: p.inGateway, Run: l.RunTasks},
			},
		}),
	}, nil
}

// ownEnviron is what the gateway hands on of its own environment.
func ownEnviron(settings *config.Config) []string {
	env := settings.WithoutSecrets(os.Environ())
	return proc.Setenv(proc.Setenv(env, proc.EnvRole, ""), rundir.EnvTaskID, "")
}
