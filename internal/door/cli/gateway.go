package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/util/plain"
)

// exitRestart is how a service ends for errand gateway restart. It is EX_TEMPFAIL of sysexits.h.
const exitRestart = 75

func (a *App) gatewayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Start and stop errand's background process",
		Long: `The gateway is errand's background process. It starts queued work, sends results
and serves the API. Commands start it when they need it. Running work goes on when
it stops or crashes.`,
		RunE: showHelp,
	}
	var replace bool
	run := localCommand("run", "Run the gateway in the foreground", func(ctx context.Context, root home.Root) error {
		if replace {
			return a.runService(ctx, root)
		}
		return a.runGateway(ctx, root, false)
	})
	run.Flags().BoolVar(&replace, "replace", false, "run as a service: first stop the gateway that runs, if one does")
	cmd.AddCommand(
		run, a.installCommand(),
		a.jsonFlag(localCommand("start", "Start the gateway, and return when it is ready", a.startGateway)),
		a.jsonFlag(localCommand("stop", "Stop the gateway, and leave running work running", a.stopGateway)),
		a.jsonFlag(localCommand("restart", "Replace the gateway with one of this version", a.restartGateway)),
		a.jsonFlag(&cobra.Command{
			Use:   "status",
			Short: "Say whether the gateway runs",
			Args:  noArguments,
			RunE:  a.gatewayStatus,
		}),
	)
	return cmd
}

// localCommand is a command about the gateway of this machine's state root.
func localCommand(use, short string, run func(context.Context, home.Root) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: noArguments, RunE: func(cmd *cobra.Command, _ []string) error {
		if remoteURL() != "" && use != "run" {
			return fmt.Errorf(
				"%s names a gateway that this command cannot %s; do it on that machine, or unset the variable", envURL,
				use)
		}
		root, err := home.Find()
		if err != nil {
			return err
		}
		return run(cmd.Context(), root)
	}}
}

// runService is runGateway for a service manager, which starts the gateway again after a failure.
func (a *App) runService(ctx context.Context, root home.Root) error {
	if err := checkRestart(ctx, root); err != nil {
		return err
	}
	if _, err := gateway.Stop(ctx, root); err != nil {
		return err
	}
	untilRestart, stop := signal.NotifyContext(ctx, gateway.RestartSignal)
	defer stop()
	err := a.runGateway(untilRestart, root, true)
	if err == nil && untilRestart.Err() != nil {
		return exitCode(exitRestart)
	}
	return err
}

func (a *App) runGateway(ctx context.Context, root home.Root, asService bool) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Losing its terminal is no reason to stop.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	gateway.KeepDescriptors()

	opts := gateway.Options{Root: root, Version: a.Version, Service: asService, Console: a.Stderr, Ready: func() {}}
	report := gateway.Reporter()
	if report == nil {
		return gateway.Run(ctx, opts)
	}
	opts.Console, opts.Ready = nil, func() { report(nil) }
	err := gateway.Run(ctx, opts)
	report(err)
	return err
}

func (a *App) startGateway(ctx context.Context, root home.Root) error {
	return a.reportStart(ctx, root, false)
}

// reportStart starts the gateway if none runs, and says where it is. stopped says that this command
// has just stopped one.
func (a *App) reportStart(ctx context.Context, root home.Root, stopped bool) error {
	if _, _, _, err := a.findLocal(); err != nil {
		return err
	}
	applyConfigEdits(ctx, root)
	g, started, err := a.ensureGateway(ctx, root)
	if err == nil && !started {
		g = gateway.Probe(ctx, root, g)
	}
	switch {
	case err != nil:
		return err
	case g.NotAnswering:
		return errors.New("the gateway is " + gatewayState(g))
	case a.json:
		return printJSON(a.Stdout, g)
	case started || stopped:
		a.printf("The gateway is %s.\n", gatewayState(g))
	default:
		a.printf("The gateway was already %s.\n", gatewayState(g))
	}
	return nil
}

func (a *App) stopGateway(ctx context.Context, root home.Root) error {
	pid, err := gateway.Stop(ctx, root)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(a.Stdout, api.Gateway{})
	case pid == 0:
		a.printf("The gateway was not running.\n")
	default:
		a.printf("Stopped the gateway (pid %d). Running work goes on.\n", pid)
	}
	return nil
}

// checkRestart fails if the config or the database would keep the next gateway from starting.
func checkRestart(ctx context.Context, root home.Root) error {
	settings, err := config.Load(root.Config(), root.EnvFile())
	if err == nil {
		err = gateway.CheckDatabase(ctx, settings)
	}
	if err != nil {
		return fmt.Errorf("the gateway was not restarted: %w", err)
	}
	return nil
}

func (a *App) restartGateway(ctx context.Context, root home.Root) error {
	if err := checkRestart(ctx, root); err != nil {
		return err
	}
	if err := gateway.StopForRestart(ctx, root); err != nil {
		return err
	}
	return a.reportStart(ctx, root, true)
}

func (a *App) gatewayStatus(cmd *cobra.Command, _ []string) error {
	g, err := a.findGateway(cmd.Context())
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(a.Stdout, g)
	}
	a.printf("The gateway is %s.\n", gatewayState(g))
	return nil
}

func (a *App) findGateway(ctx context.Context) (api.Gateway, error) {
	if remoteURL() != "" {
		c, err := a.client()
		if err != nil {
			return api.Gateway{}, err
		}
		return c.Gateway(ctx)
	}
	root, err := home.Find()
	if err != nil {
		return api.Gateway{}, err
	}
	applyConfigEdits(ctx, root)
	g, err := gateway.Status(root)
	return gateway.Probe(ctx, root, g), err
}

func gatewayState(g api.Gateway) string {
	if !g.Running {
		return "not running"
	}
	if g.NotAnswering {
		return fmt.Sprintf(
			"not answering (pid %d), so nothing starts or is recorded; errand gateway restart replaces it", g.PID)
	}
	return plain.Line(fmt.Sprintf("running at %s (pid %d, version %s)", g.URL, g.PID, g.Version))
}
