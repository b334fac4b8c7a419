package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// With these set, every command goes to that gateway.
const (
	envURL   = "ERRAND_URL"
	envToken = "ERRAND_TOKEN"
)

// reader is what the commands that only read need. The client and the service both implement it.
type reader interface {
	Task(ctx context.Context, lookup string) (task.Task, error)
	Tasks(context.Context, api.TaskQuery) (api.TaskPage, error)
	History(ctx context.Context, lookup string) (api.History, error)
	Logs(ctx context.Context, lookup string, q api.LogQuery, each func(api.LogChunk) error) error
	Diff(ctx context.Context, lookup string, q api.DiffQuery) (api.Diff, error)
	Review(context.Context) (api.Review, error)
	Worktree(ctx context.Context, lookup string) (api.WorktreeInfo, error)
	Worktrees(context.Context) (api.WorktreeList, error)
	Flow(ctx context.Context, lookup string) (api.Flow, error)
	Flows(context.Context, api.FlowQuery) (api.FlowPage, error)
	Job(ctx context.Context, lookup string) (api.Job, error)
	Jobs(context.Context, api.JobQuery) (api.JobPage, error)
	JobRuns(ctx context.Context, lookup string, q api.RunQuery) (api.RunPage, error)
	CronStatus(context.Context) (api.CronStatus, error)
	Sessions(context.Context, api.SessionQuery) (api.SessionPage, error)
	Session(ctx context.Context, key string, q api.TranscriptQuery) (api.Transcript, error)
	Tokens(context.Context) (api.TokenList, error)
	Queues(context.Context) (api.QueueList, error)
	Nodes(context.Context) (api.NodeList, error)
	Audit(context.Context, api.AuditQuery) (api.Audit, error)
	Status(context.Context) (api.Status, error)
	Digest(context.Context, api.DigestQuery) (api.Digest, error)
	Maintenance(ctx context.Context, apply bool) (api.Maintenance, error)
}

func remoteURL() string { return strings.TrimSpace(os.Getenv(envURL)) }

// enclosingTask returns the task that this command runs inside of, if any. Work
// that has cleared its environment is still below its shim.
var enclosingTask = sync.OnceValue(findEnclosingTask)

func findEnclosingTask() task.ID {
	id := os.Getenv(rundir.EnvTaskID)
	if id != "" {
		return task.ID(id)
	}
	dir := shim.Enclosing()
	if dir == "" {
		return ""
	}
	root, _ := home.Find()
	if remoteURL() == "" && !sameFile(filepath.Dir(string(dir.Task())), root.Runs()) {
		return "" // A task of some other state root.
	}
	return task.ID(filepath.Base(string(dir.Task())))
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// client returns a client that starts the gateway whenever none runs.
func (a *App) client() (*client.Client, error) {
	within := client.WithinTask(enclosingTask())
	address := remoteURL()
	if address != "" {
		if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, fmt.Errorf("%s is not an HTTP address; write it in full, such as http://%s", envURL,
				config.DefaultListen)
		}
		token := strings.TrimSpace(os.Getenv(envToken))
		if token == "" {
			return nil, fmt.Errorf("%s is set and %s is not; set it to the content of that gateway's gateway.token",
				envURL, envToken)
		}
		return client.New(address, token, within), nil
	}
	root, _, _, err := a.findLocal()
	if err != nil {
		return nil, err
	}
	found := false // The client calls its locator one at a time.
	return client.New("", "", within, gateway.Trusting(root),
		client.WithLocator(func(ctx context.Context) (client.Endpoint, error) {
			ensure := a.ensureGateway
			if found {
				gateway.AwaitSuccessor(ctx, root)
				// Replace a gateway only once, or two waiting commands could replace each other's for ever.
				ensure = gateway.Ensure
			}
			found = true
			g, _, err := ensure(ctx, root)
			if err != nil {
				return client.Endpoint{}, err
			}
			token, err := root.Token()
			if errors.Is(err, os.ErrNotExist) {
				err = fmt.Errorf("%s is missing; errand gateway restart makes a new one", root.TokenFile())
			}
			return client.Endpoint{URL: g.URL, Token: token}, err
		})), nil
}

// ensureGateway is gateway.Ensure for a gateway that can give tasks the limits of this shell.
func (a *App) ensureGateway(ctx context.Context, root home.Root) (g api.Gateway, started bool, err error) {
	g, started, err = gateway.Ensure(ctx, root)
	// A gateway that a task started would inherit whatever confines the task, such as a sandbox.
	if err != nil || started || enclosingTask() != "" {
		return g, started, err
	}
	if err := gateway.ReplaceIfConfined(ctx, root, a.Version); err != nil {
		return g, false, err
	}
	next, _, err := gateway.Ensure(ctx, root)
	return next, next.PID != g.PID, err
}

// findLocal finds the state root, its settings and its gateway. A broken config is
// only a warning while a gateway runs, since that keeps its own settings. The settings
// are nil if they might name another ledger than that gateway's.
func (a *App) findLocal() (root home.Root, settings *config.Config, g api.Gateway, err error) {
	if root, err = home.Find(); err != nil {
		return root, nil, g, err
	}
	if g, err = gateway.Status(root); err != nil {
		return root, nil, g, err
	}
	settings, err = config.Load(root.Config(), root.EnvFile())
	if err != nil && g.Running {
		if !a.warned {
			a.note("%s", plain.Text(err.Error()))
			a.note("the gateway keeps its running settings until that is mended")
		}
		if root.IsNode() {
			return root, nil, g, nil // The defaults would name the wrong ledger.
		}
		return root, config.Default(), g, nil
	}
	if err == nil && gateway.OnAnotherLedger(root, settings) {
		if !a.warned {
			a.note("the database in errand.toml has changed; the gateway, and so this command, " +
				"uses the old ledger until errand gateway restart")
		}
		return root, nil, g, nil
	}
	return root, settings, g, err
}

var errLedgerUnknown = errors.New("errand.toml and the running gateway may not agree on the ledger; mend that first")

// open opens the ledger in this process.
func (a *App) open(ctx context.Context) (*service.Service, home.Root, error) {
	root, settings, g, err := a.findLocal()
	if err != nil {
		return nil, root, err
	}
	s, err := a.openLocal(ctx, root, settings, g)
	return s, root, err
}

// openLocal is open for a caller that has called findLocal.
func (a *App) openLocal(
	ctx context.Context, root home.Root, settings *config.Config, g api.Gateway,
) (*service.Service, error) {
	if settings == nil {
		return nil, errLedgerUnknown
	}
	s, err := gateway.Open(ctx, a.parts(root, settings))
	if err != nil {
		return nil, err
	}
	s.Gateway = g
	a.cleanups = append(a.cleanups, func() { _ = s.Ledger.Close() })
	return s, nil
}

func (a *App) parts(root home.Root, settings *config.Config) gateway.Parts {
	return gateway.Parts{
		Root: root, Config: func() *config.Config { return settings }, Now: a.Now,
		Log: slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

// reader opens the ledger directly, and starts nothing. With no gateway it first
// records what the shims have left.
func (a *App) reader(ctx context.Context) (reader, error) {
	if remoteURL() != "" {
		return a.client()
	}
	s, root, err := a.open(ctx)
	if errors.Is(err, errLedgerUnknown) {
		a.warned = true
		return a.client()
	}
	if err != nil {
		return nil, err
	}
	if s.Gateway.Running {
		applyConfigEdits(ctx, root)
		return s, nil
	}
	stuck, err := s.Engine.CatchUp(ctx)
	if err != nil {
		a.note("the latest outcomes could not be recorded, so this may be out of date: %v", err)
	}
	a.noteBacklog(ctx, s, root, stuck)
	return s, nil
}

// readAndPrint is the body of a command that reads one value, and prints it as JSON or text.
func readAndPrint[T any](ctx context.Context, a *App, read func(reader) (T, error), printText func(T) error) error {
	r, err := a.reader(ctx)
	if err != nil {
		return err
	}
	value, err := read(r)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.Stdout, value)
	}
	return printText(value)
}

// noteBacklog says which work is waiting for a gateway, after this process has read the ledger without one.
func (a *App) noteBacklog(ctx context.Context, s *service.Service, root home.Root, stuck int) {
	if wakeGateway(ctx, root) {
		return // One has started meanwhile.
	}
	nodes, _ := fleet.List(ctx, s.Ledger)
	if slices.ContainsFunc(nodes, func(n task.Node) bool { return n.State == task.NodeUp }) && stuck == 0 {
		return // The fleet's other nodes take the work.
	}
	backlog, _ := s.Ledger.Backlog(ctx) // The command's own read reports a failure.
	var waiting []string
	n := backlog.Tasks + stuck
	if n > 0 {
		waiting = append(waiting, plain.Count(n, "task", "tasks"))
	}
	if backlog.Notices > 0 {
		waiting = append(waiting, plain.Count(backlog.Notices, "delivery", "deliveries"))
	}
	hasJobs, _ := s.Cron.AnyEnabled(ctx)
	if hasJobs {
		waiting = append(waiting, "cron jobs")
	}
	if len(waiting) > 0 {
		a.note("no gateway is running, with %s waiting for one; run errand gateway start",
			strings.Join(waiting, " and "))
	}
}

// applyConfigEdits makes an edit of the config take effect, for a command that would
// otherwise send the gateway no request.
func applyConfigEdits(ctx context.Context, root home.Root) {
	if root.EditedSinceStart() {
		wakeGateway(ctx, root)
	}
}

// wakeGateway tells a running gateway that this process has changed the ledger or the config. The gateway's next sweep
// would notice too, so one that is slow to answer is not waited for.
func wakeGateway(ctx context.Context, root home.Root) (running bool) {
	g, _ := gateway.Status(root)
	if !g.Running {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if token, err := root.Token(); err == nil {
		_, _ = client.New(g.URL, token, gateway.Trusting(root)).Reload(ctx)
	}
	return true
}

func (a *App) now() task.Time { return task.TimeOf(a.Now()) }
