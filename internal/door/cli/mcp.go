package cli

import (
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/door/mcp"
)

func (a *App) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Let an MCP client, such as Claude Code, start background work",
		Long: `Serve the Model Context Protocol on standard input and output, for a client such
as Claude Code, Codex or OpenClaw to start. Work runs in the client's directory
and environment, and goes on when the client exits.

A client that may call run_command can do all that you can in a shell.

The gateway serves the same tools over HTTP at /mcp.`,
		Example: `  claude mcp add --scope user errand -- errand mcp
  codex mcp add errand -- errand mcp
  openclaw mcp add errand --command errand --arg mcp`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			dir, err := workDir("")
			if err != nil {
				return err
			}
			zone, _ := schedule.LocalZone() // A bad TZ must not stop the other tools. Each job says which zone it got.
			caller := mcp.Caller{
				Dir:    string(dir),
				Env:    callerEnv(),
				Umask:  new(callerUmask()),
				Zone:   zone,
				Remote: remoteURL() != "",
			}
			return mcp.Serve(cmd.Context(), c, caller, a.Version, a.Stdin, a.Stdout)
		},
	}
}
