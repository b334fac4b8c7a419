package cli

import (
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
)

func (a *App) systemCommand() *cobra.Command {
	var in api.SystemEvent
	event := &cobra.Command{
		Use:   "event [flags] TEXT",
		Short: "Queue a line of text for an agent",
		Long: `Leave a line of text for a built-in agent. It reads that with the next message, or
at its next heartbeat, which is a turn that it takes every 30 minutes by default.
With --wake now, or a --session-key, it reads it at once.`,
		Example: `  errand system event --wake now "The deploy has finished"`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if in.Text, err = textOf(cmd, args, "text", in.Text); err != nil {
				return err
			}
			type queued struct {
				OK bool `json:"ok"`
				api.Said
			}
			return requestAndPrint(a, func(c *client.Client) (queued, error) {
				said, err := c.SystemEvent(cmd.Context(), in)
				return queued{true, said}, err
			}, func(q queued) error { return a.printLine("Queued for %s", q.SessionKey) })
		},
	}
	flags := a.jsonFlag(event).Flags()
	flags.Var(textFlag(&in.Text), "text", "the `TEXT`, if it is not given as an argument")
	flags.Var(choice(&in.Mode, "MODE", api.WakeNow, api.WakeNextHeartbeat), "wake",
		"when the agent takes it: now or next-heartbeat")
	addFlagAlias(event, "wake", "mode")
	flags.Var(textFlag(&in.SessionKey), "session-key", "queue it in this `SESSION` (default the agent's main one)")
	flags.Var(textFlag(&in.AgentID), "agent", "the built-in agent's `NAME` (default main)")
	return group("system", "Tell an agent of something that has happened", event)
}
