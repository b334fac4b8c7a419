package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"reflect"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// The log is one file of up to this size and one older file.
	logMegabytes = 5
	// verifyUpTo is the largest ledger that is read through at each start. A larger
	// one would delay the start; doctor checks any size.
	verifyUpTo = 8 << 20
	// drainTime is how long requests get to finish when the gateway stops.
	drainTime = 2 * time.Second
)

// Options are what Run needs.
type Options struct {
	Root    home.Root
	Version string
	// Service says that a service manager runs the gateway.
	Service bool
	// Console, if set, gets a copy of the log.
	Console io.Writer
	// Ready is called once the gateway takes requests.
	Ready func()
}

// Run is the gateway. It returns when ctx ends, and leaves running work running.
func Run(ctx context.Context, opts Options) error {
	leaveShellBehind()
	root := opts.Root
	settings, err := config.NewSource(root.Config(), root.EnvFile())
	if err = cmp.Or(err, root.Create()); err != nil {
		return err
	}
	lock, err := root.LockGateway()
	if errors.Is(err, home.ErrGatewayRunning) {
		return fmt.Errorf("%w for %s; see errand gateway status", err, root)
	}
	if err != nil {
		return err
	}
	defer func() { _ = lock.Release() }()
	log, closeLog := openLog(root, opts.Console)
	defer closeLog()

	err = serve(ctx, opts, settings, lock, log)
	if err != nil {
		log.Error("the gateway failed", "error", err)
	}
	return err
}

func serve(ctx context.Context, opts Options, settings *config.Source, lock *home.Lock, log *slog.Logger) error {
	root := opts.Root
	credentials, err := root.EnsureCredentials()
	if err != nil {
		return err
	}
	database := settings.Current().DatabaseURL()
	w, err := assemble(ctx, Parts{Root: root, Config: settings.Current, Log: log, inGateway: true}, database)
	if err != nil {
		return err
	}
	s := w.Service
	defer s.Ledger.Close()
	if w.node != nil {
		if err := w.node.Join(ctx, opts.Version); err != nil {
			return err
		}
		defer w.node.Leave(ctx)
	}
	defer w.stopWork()
	if info, err := os.Stat(root.Ledger()); err == nil && info.Size() <= verifyUpTo {
		if err := s.Ledger.Verify(ctx, false); err != nil {
			return err
		}
	}
	listener, err := listen(ctx, root, settings.Current().Gateway)
	if err != nil {
		return err
	}
	defer listener.Close()
	s.Gateway = api.Gateway{Running: true, PID: os.Getpid(), URL: listener.url, Version: opts.Version}
	s.OwnToken = credentials.Token
	refresh := refresher(settings, s, log)
	s.Chats.Refresh = refresh
	s.CheckConfig = func() *config.Problem {
		refresh() // So that a mended file is in force by the time that it is called sound.
		return settings.Problem()
	}

	group, ctx := errgroup.WithContext(ctx)
	// First, so that the metrics count what is caught up on.
	doors := newDoors(ctx, s, refresh, log)

	// Whoever hears that the gateway is ready must find what happened while none ran.
	if _, err := s.Engine.CatchUp(ctx); err != nil {
		log.Warn("cannot record yet what the shims have left", "error", err)
	}

	self := home.Gateway{
		PID: s.Gateway.PID, URL: s.Gateway.URL, Version: opts.Version, Service: opts.Service,
		Certificate: listener.certificate, Database: databaseID(database), Ceiling: announcedCeiling(),
	}
	if err := lock.Announce(self); err != nil {
		return err
	}
	log.Info("the gateway is ready", "url", s.Gateway.URL, "pid", s.Gateway.PID, "version", opts.Version)
	opts.Ready()

	w.startLoops(ctx, group, credentials.WebhookSecret, log)
	group.Go(func() error { return doors.Serve(listener) })
	group.Go(func() error { return untilRootIsGone(ctx, lock, w.ownFile()) })
	group.Go(func() error {
		<-ctx.Done()
		_ = lock.Announce(home.Gateway{Stopped: true}) // Sends newcomers to the next gateway.
		drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
		defer cancel()
		_ = doors.Shutdown(drain)
		return doors.Close()
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, context.Canceled) {
		return err
	}
	log.Info("the gateway has stopped; running work goes on")
	return nil
}

func openLog(root home.Root, console io.Writer) (*slog.Logger, func()) {
	file := &lumberjack.Logger{Filename: root.Log(), MaxSize: logMegabytes, MaxBackups: 1}
	var out io.Writer = file
	if console != nil {
		out = io.MultiWriter(console, file)
	}
	if f, err := os.OpenFile(root.Log(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_ = debug.SetCrashOutput(f, debug.CrashOptions{})
		_ = f.Close()
	}
	return slog.New(slog.NewTextHandler(out, nil)), func() { _ = file.Close() }
}

func refresher(settings *config.Source, s *service.Service, log *slog.Logger) func() {
	return func() {
		before := settings.Current()
		changed, err := settings.Refresh()
		switch {
		case err != nil:
			log.Warn("the config is broken, so the running settings stay in force", "error", err)
			s.Ledger.WakeAll() // Open pages show the problem.
		case changed:
			log.Info("the config was read again")
			now := settings.Current().Gateway
			now.MaxRunning, now.Labels = before.Gateway.MaxRunning, before.Gateway.Labels
			if !reflect.DeepEqual(now, before.Gateway) {
				log.Warn("the address, the TLS settings, the database and the node's name take effect at the next " +
					"errand gateway restart")
			}
			s.Ledger.WakeAll()
		}
	}
}

// untilRootIsGone stops a gateway whose state root was deleted. No command could
// find it any more, and a new gateway would take the same root.
func untilRootIsGone(ctx context.Context, lock *home.Lock, file string) error {
	original, err := os.Stat(file)
	for err == nil {
		if !pace.Sleep(ctx, 10*time.Second) {
			return nil
		}
		if !lock.Intact() {
			return errors.New("the gateway's lock file was deleted or replaced while it ran")
		}
		if now, err := os.Stat(file); errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(original, now) {
			break
		}
	}
	return fmt.Errorf("%s was deleted or replaced while the gateway ran", file)
}

// ownFile returns the file that the gateway cannot go on without.
func (w *wiring) ownFile() string {
	if w.node != nil {
		return w.Root.NodeFile()
	}
	return w.Root.Ledger()
}
