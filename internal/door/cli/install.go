package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/util/durable"
)

func (a *App) installCommand() *cobra.Command {
	unit := gateway.Unit{Manager: gateway.SystemManager()}
	var force, onlyPrint bool
	cmd := localCommand("install", "Write a service that keeps the gateway running",
		func(_ context.Context, root home.Root) (err error) {
			if unit.Program, err = installedPath(); err != nil {
				return err
			}
			unit.Env = []gateway.Variable{{Name: home.EnvStateDir, Value: string(root)}}
			for _, name := range []string{"PATH", gateway.EnvListen} {
				value := os.Getenv(name)
				if value != "" {
					unit.Env = append(unit.Env, gateway.Variable{Name: name, Value: value})
				}
			}
			text, err := unit.Text()
			if err != nil {
				return err
			}
			if onlyPrint {
				a.printf("%s", text)
				return nil
			}
			return a.install(unit, text, root, force)
		})
	cmd.Long = `Write a systemd user unit, or on macOS a launchd agent, and say how to enable it.
The service has this binary, this state root and this PATH. Stopping or restarting
it spares the running work.`
	flags := cmd.Flags()
	flags.StringVar(&unit.Name, "name", "errand", "the service's `NAME`; each state root needs its own")
	flags.Var(choice(&unit.Manager, "MANAGER", gateway.Systemd, gateway.Launchd), "for",
		"systemd or launchd (default this system's)")
	flags.BoolVar(&onlyPrint, "print", false, "print the file, and write nothing")
	flags.BoolVar(&force, "force", false, "replace a file that differs")
	return cmd
}

func (a *App) install(unit gateway.Unit, text string, root home.Root, force bool) error {
	path, err := unit.Path()
	if err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if !force && !errors.Is(err, fs.ErrNotExist) && string(old) != text {
		return cmp.Or(err,
			fmt.Errorf("%s exists and differs; replace it with --force, or add a second service with --name", path))
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o750), durable.WriteFile(path, []byte(text))); err != nil {
		return fmt.Errorf("write the service's file: %w", err)
	}
	a.printf("Wrote %s. To start the gateway now and from now on:\n\n", path)
	for _, command := range unit.Enable(path) {
		a.printf("  %s\n", describe.Command(command))
	}
	a.printf("\nThe service will not see your shell's variables, so put API keys in %s.\n", root.EnvFile())
	return nil
}

// installedPath prefers the path that errand was called by. That is often a link, which
// stays right when an upgrade moves the binary.
func installedPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("find errand's own binary: %w", err)
	}
	if called, err := exec.LookPath(os.Args[0]); err == nil && sameFile(called, self) {
		return filepath.Abs(called)
	}
	return self, nil
}
