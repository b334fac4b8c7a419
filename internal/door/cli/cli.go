// Package cli is errand's command line: flags and printing, over the client for
// what changes or waits, and over the service itself for what only reads.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
)

// Exit codes besides 0, 1 and a command's own.
const (
	exitTimeout     = 124
	exitInterrupted = 130
)

// App is one run of the command line.
type App struct {
	Version        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Now is the clock of commands that read. The default is time.Now.
	Now func() time.Time

	json     bool
	warned   bool // of a broken config
	cleanups []func()
}

// Run carries out a command and returns its exit code.
func (a *App) Run(ctx context.Context, args []string) int {
	if a.Now == nil {
		a.Now = time.Now
	}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	err := root.ExecuteContext(ctx)
	for _, cleanup := range a.cleanups {
		cleanup()
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	// A bad flag stops the parsing before it gets to a later --json.
	end := slices.Index(append(args, "--"), "--")
	if errors.As(err, new(*usageError)) && slices.Contains(args[:end], "--json") {
		a.json = true
	}
	a.report(err)
	return 1
}

func (a *App) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "errand",
		Short: "Run work in the background, and hear when it ends",
		Long: `errand runs commands and coding agents in the background, and tells you how they
ended. Each piece of work is a task, and a message about one is a notice.

A background process, the gateway, starts the tasks. Commands start it when they
need it, and running work goes on if it stops.

errand keeps its files, with its settings in errand.toml, in a directory called
the state root. That is ~/.errand, unless you set ERRAND_STATE_DIR.`,
		Example: `  errand run -- make test
  errand spawn --acp codex --check "make test" "Fix the failing test"
  errand cron add --cron @daily --command ./backup.sh
  errand ls --since 1d
  errand rerun --status failed --since 1d`,
		Version:       a.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		a.runCommand(), a.spawnCommand(), a.tasksCommand(), a.queuesCommand(), a.cronCommand(),
		a.reviewCommand(), a.worktreesCommand(),
		a.agentCommand(), a.chatCommand(), a.sessionsCommand(), a.systemCommand(), a.channelsCommand(),
		a.statusCommand(), a.digestCommand(), a.doctorCommand(), a.gatewayCommand(), a.tokenCommand(), a.uiCommand(),
		a.mcpCommand(),
	)
	root.AddCommand(a.nodesCommand(), a.migrateCommand(), a.backupCommand(), a.restoreCommand(), a.versionCommand())
	root.AddCommand(a.shortcuts()...)
	a.addCompletions(root)
	a.addHelp(root)
	return root
}

// exitCode is an error that sets the exit code and prints nothing.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit %d", int(c)) }

// usageError is a command line that makes no sense.
type usageError struct{ message, command string }

func (e *usageError) Error() string { return e.message }

func usage(cmd *cobra.Command, format string, args ...any) error {
	return &usageError{fmt.Sprintf(format, args...), cmd.CommandPath()}
}

// requireArgs checks the number of arguments, and names what is missing.
func requireArgs(what string, least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usage(cmd, "%s needs %s", cmd.Name(), what)
		case most >= 0 && len(args) > most:
			return usage(cmd, "%s takes %s, so %q is one too many", cmd.Name(), what, args[most])
		}
		return nil
	}
}

const many = -1

var (
	noArguments = requireArgs("no arguments", 0, 0)
	oneTask     = requireArgs("one task id", 1, 1)
	someTasks   = requireArgs("one or more task ids", 1, many)
)

// report prints an error, and under --json also its OpenClaw form.
func (a *App) report(err error) {
	a.noteError(err)
	if a.json {
		type cause struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		}
		_ = printJSON(a.Stdout, struct {
			OK    bool  `json:"ok"`
			Error cause `json:"error"`
		}{Error: cause{"cli_error", plain.Text(err.Error())}})
	}
}

// noteError prints an error on standard error, with what to try next.
func (a *App) noteError(err error) {
	message, hint := plain.Text(err.Error()), ""
	if e, ok := errors.AsType[*api.Error](err); ok {
		hint = e.Hint
	}
	if e, ok := errors.AsType[*usageError](err); ok {
		hint = e.command + " --help"
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" && remoteURL() != "" {
		hint = "errand gateway start on that machine, or unset " + envURL + " to use this one's"
	}
	a.note("%s", message)
	if hint != "" {
		fmt.Fprintln(a.Stderr, "Try:", plain.Line(hint))
	}
}

// note prints a line on standard error, apart from the command's output.
func (a *App) note(format string, args ...any) {
	fmt.Fprintf(a.Stderr, "errand: %s\n", strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (a *App) printf(format string, args ...any) { fmt.Fprintf(a.Stdout, format, args...) }

func (a *App) jsonFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}
