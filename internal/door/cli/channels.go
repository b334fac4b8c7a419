package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func addChatFlags(cmd *cobra.Command, c *api.Chat) {
	flags := cmd.Flags()
	flags.Var(textFlag(&c.Channel), "channel", "send to this `SERVICE`: "+describe.Choices(config.ChannelNames()))
	flags.Var(textFlag(&c.To), "to", "send to the chat, channel or person with this `ID`")
	flags.Var(textFlag(&c.ThreadID), "thread-id", "send to the thread or topic with this `ID`")
	flags.Var(textFlag(&c.Account), "account", "send as this `ACCOUNT`, if the service has several")
}

func (a *App) channelsCommand() *cobra.Command {
	return group("channels", "Check the chat accounts", a.channelsStatusCommand(), a.channelsTestCommand())
}

func (a *App) channelsStatusCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:        "status",
		SuggestFor: []string{"list", "ls"},
		Short:      "Check each account's tokens with its service",
		Long:       "Check each account's tokens with its service. The exit code is 1 if one is wrong.",
		Args:       noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			checked, err := c.Channels(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(a.Stdout, checked)
			} else {
				a.printAccounts(checked.Accounts)
			}
			for _, account := range checked.Accounts {
				if !account.OK && err == nil {
					err = exitCode(1)
				}
			}
			return err
		},
	})
}

func (a *App) printAccounts(accounts []api.ChatAccount) {
	if len(accounts) == 0 {
		a.printf("No channel is set up. Add a section [channels.NAME] to errand.toml, where NAME is %s.\n",
			describe.Choices(config.ChannelNames()))
	}
	for _, c := range accounts {
		state, detail := "ok", "signed in as "+c.Bot+"; hears "+strings.Join(c.AllowFrom, ", ")
		switch {
		case !c.OK:
			state, detail = "error", c.Error
		case c.NotListening != "":
			detail = "signed in as " + c.Bot + "; can only send: " + c.NotListening
		case len(c.AllowFrom) == 0:
			detail += "nobody, as allow_from is empty"
		}
		a.printf("%s (%s)  %s  %s\n", c.Channel, plain.Line(c.AccountID), a.screen().paint(state, styleOf(state)),
			plain.Line(detail))
	}
}

func (a *App) channelsTestCommand() *cobra.Command {
	var in api.ChannelTest
	cmd := &cobra.Command{
		Use:     "test",
		Short:   "Send a test message",
		Long:    "Send a test message now, to the chat that is named or else to the one under [notify].",
		Example: "  errand channels test --channel telegram --to 12345",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return requestAndPrint(a, func(c *client.Client) (task.Origin, error) {
				return c.TestChannel(cmd.Context(), in)
			},
				func(to task.Origin) error { return a.printLine("Sent to %s", destination(&to)) })
		},
	}
	addChatFlags(cmd, &in.Chat)
	cmd.Flags().VarP(textFlag(&in.Text), "message", "m", "send this `TEXT` in place of the usual one")
	return a.jsonFlag(cmd)
}
