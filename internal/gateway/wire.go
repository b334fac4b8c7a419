// Package gateway wires errand's parts together, runs them as the one gateway of
// a state root, and starts and stops that gateway from other processes.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/delivery/hub"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/external/browser"
	"github.com/errand-run/errand/internal/external/mcpclient"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/gateway/backup"
	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/generate"
	"github.com/errand-run/errand/internal/runner/imported"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/runner/remote"
	"github.com/errand-run/errand/internal/runner/turn"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree"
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
	// restoring, if set, is the ledger to open in place of the root's own. Its changes touch no other file.
	restoring string
}

// Open returns a service over the state root, with nothing running. That is all
// that a command needs to read. The caller closes the service's Ledger.
func Open(ctx context.Context, p Parts) (*service.Service, error) {
	w, err := assemble(ctx, p, p.Config().DatabaseURL())
	if err == nil {
		w.ProbeGateway = func(ctx context.Context) api.Gateway { return Probe(ctx, p.Root, w.Gateway) }
	}
	return w.Service, err
}

// wiring is a service, with the parts of it that only this package needs.
type wiring struct {
	*service.Service
	node      *fleet.Node // nil outside a fleet
	processes *process.Runner
	media     *generate.Runner
}

// has reports whether a duty is this gateway's.
func (w *wiring) has(duty string) bool { return w.node == nil || w.node.Has(duty) }

// stopWork stops what runs inside a gateway.
func (w *wiring) stopWork() {
	w.Agents.Close()
	w.media.Close()
}

// assemble wires a service to the database at a URL or, without one, to the root's SQLite ledger.
func assemble(ctx context.Context, p Parts, database string) (w *wiring, err error) {
	w = &wiring{}
	if err := p.Root.Create(); err != nil {
		return w, err
	}
	generated := p.Root.Secrets()
	s := &service.Service{
		Root: p.Root, Config: p.Config, Log: p.Log, Chats: &hub.Hub{Config: p.Config, Log: p.Log},
		Files:   &process.Store{Runs: p.Root.Runs(), Media: p.Root.Media(), Sessions: p.Root.Sessions()},
		Secrets: func() secret.Set { return slices.Concat(generated, p.Config().Secrets()) },
		Environ: func() []string { return defaultEnviron(p.Root, p.Config()) },
		CheckConfig: func() *config.Problem {
			_, err := config.Load(p.Root.Config(), p.Root.EnvFile())
			return config.ProblemOf(err)
		},
	}
	opts := ledger.Options{
		Hooks: hooks.All(hooks.Settings{MaxWakes: session.WakeLimitFrom(p.Config)}),
		Now:   p.Now, Log: p.Log, ShortLived: !p.inGateway,
		Retention: func() task.Retention { return p.Config().Retention() },
		WithOutput: func(ctx context.Context, needs []task.Need) []task.Need {
			return w.processes.WithOutput(ctx, needs)
		},
		Ended: func(t task.Task) {
			w.media.Release(t.ID)
			if s.Agents != nil {
				s.Agents.CloseTabs(t)
			}
			s.Cron.DeleteFinishedOneShot(t)
			if err := s.Files.Release(t); err != nil {
				p.Log.Warn("cannot tidy an ended task's directory", "task", t.ID, "error", err)
			}
		},
	}
	work := engine.Options{Files: s.Files, Sessions: s.Files, Config: p.Config, Log: p.Log}
	sandboxes := &process.Sandboxes{StateRoot: string(p.Root)}
	if p.restoring != "" {
		opts.Ended = nil
		s.Ledger, err = ledger.Open(ctx, p.restoring, opts)
	} else if database == "" {
		backup.AddJournal(&opts.Hooks, p.Root.Runs())
		opts.Journal = ledger.Journal(p.Root.Journal())
		s.Ledger, err = ledger.Open(ctx, p.Root.Ledger(), opts)
	} else if w.node, err = fleet.Open(ctx, fleet.Options{
		Root: p.Root, URL: database, Config: p.Config, Ledger: opts, Log: p.Log,
		CanConfine: sandboxes.Available(ctx) == nil,
	}); err == nil {
		s.Ledger, s.Files.Vault, s.Files.Copies, s.Files.Environ = w.node.Ledger, w.node, p.Root.Copies(), s.Environ
		work.Queue, work.Share = w.node, w.share
	}
	if err != nil {
		return w, err
	}
	w.Service = s
	w.processes = &process.Runner{
		Store:     s.Files,
		Config:    p.Config,
		Secrets:   s.Secrets,
		Sandboxes: sandboxes,
		Log:       p.Log,
	}
	s.Files.Ledger, s.Leases = s.Ledger, remote.New(s.Ledger)
	s.Admission = &admission.Admitter{
		Ledger: s.Ledger, Files: s.Files, Config: p.Config, Secrets: s.Secrets, Environ: s.Environ,
		Sandboxes: sandboxes, ResolveOrigin: s.Chats.Resolve, FindFlow: flow.Flows{Ledger: s.Ledger}.Find,
	}
	s.Cron = &cron.Jobs{
		Ledger: s.Ledger, Admission: s.Admission, Config: p.Config, Root: p.Root,
		MaxWakes:   session.WakeLimitFrom(p.Config),
		DraftFlow:  flow.Flows{Ledger: s.Ledger, Admission: s.Admission}.Draft,
		DirectChat: hub.Person, KnownChats: s.Past, Digest: s.DigestText, GatewayRuns: s.AnyGatewayRuns,
		Refresh: func(ctx context.Context, runs []task.Task) error { return s.Engine.Settle(ctx, runs) },
	}
	s.Checkouts = &worktree.Worktrees{Ledger: s.Ledger, Admission: s.Admission, Dir: p.Root.Worktrees(), Log: p.Log}
	s.Admission.Checkouts, w.processes.Checkouts = s.Checkouts, s.Checkouts
	w.media = generate.New(generate.Options{
		Ledger:    s.Ledger,
		Dir:       p.Root.Media(),
		Config:    p.Config,
		Secrets:   s.Secrets,
		Log:       p.Log,
		InGateway: p.inGateway,
	})
	if p.inGateway {
		s.Agents = agent.New(agent.Options{
			Ledger: s.Ledger, Root: p.Root, Config: p.Config, Secrets: s.Secrets, Work: s, Log: p.Log,
			Tools: []agent.Tool{s.Cron.Tool()},
			MCP: &mcpclient.Pool{
				Servers: func() map[string]mcpclient.Settings { return mcpServers(p.Root, p.Config()) },
				Log:     p.Log,
			},
			Browser: browser.New(browser.Options{
				Dir: p.Root.Browser(), Env: s.Environ,
				AllowedHosts: func() []config.HostRule { return p.Config().Browser.AllowHosts },
			}),
		})
	}
	work.Ledger, work.Runners = s.Ledger, map[task.Runner]engine.Runner{
		task.RunnerProcess:  w.processes,
		task.RunnerAgent:    turn.Runner{Ledger: s.Ledger, Agents: s.Agents},
		task.RunnerMedia:    w.media,
		task.RunnerRemote:   s.Leases,
		task.RunnerImported: imported.Runner{InGateway: p.inGateway, Run: s.Ledger.RunTasks},
	}
	s.Engine = engine.New(work)
	warnIfEmptied(ctx, s, p.Log)
	return w, nil
}

// share gives the fleet an attempt's files and logs.
func (w *wiring) share(ctx context.Context, t task.Task, end task.Ending) error {
	if t.IsProcess() {
		return errors.Join(w.processes.ShareOutputs(ctx, t, end.Outputs), w.processes.CopyLogs(ctx, t))
	}
	return w.Share(ctx, end.Files)
}
