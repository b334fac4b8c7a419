package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/task"
)

func addSandboxFlags(cmd *cobra.Command, c *task.Confinement) {
	flags := cmd.Flags()
	flags.BoolFunc("sandbox", "confine the work to its directory and to the hosts that are allowed",
		func(text string) error {
			on, err := strconv.ParseBool(text)
			c.Sandbox = &on
			return err
		})
	addPath := func(paths *[]string) func(string) error {
		return func(text string) error {
			if strings.TrimSpace(text) == "" {
				return errors.New("give a path")
			}
			path, err := home.Abs(text)
			*paths = append(*paths, path)
			return err
		}
	}
	flags.Func("sandbox-read", "let the sandbox read `PATH` too; repeat it for more", addPath(&c.SandboxRead))
	flags.Func("sandbox-write", "let the sandbox write `PATH` too; repeat it for more", addPath(&c.SandboxWrite))
	flags.Var((*listFlag)(&c.AllowHosts), "allow-host",
		"let the sandbox reach `HOST[:PORT]`, or the hosts of "+strings.Join(sandbox.Presets(), ", "))
}
