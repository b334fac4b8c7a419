package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
)

func (a *App) tokenCommand() *cobra.Command {
	cmd := a.listTokensCommand()
	cmd.Use, cmd.Aliases, cmd.Short = "token", []string{"tokens"}, "Make and revoke tokens for the API"
	cmd.Long = "Make and revoke tokens for the API. On its own, token is token list. An ID is a\ntoken's id or name."
	cmd.AddCommand(a.createTokenCommand(), a.listTokensCommand(), a.revokeTokenCommand())
	return cmd
}

func (a *App) createTokenCommand() *cobra.Command {
	var in api.CreateToken
	var scopes []string
	cmd := &cobra.Command{
		Use:        "create [NAME]",
		SuggestFor: []string{"add", "new"},
		Short:      "Make a token, and print it once",
		Long: `Make a token, and print it. Only its hash is kept, so it cannot be shown again.

  read    look at tasks, logs, sessions and metrics, and change nothing
  report  register work that runs elsewhere, and report on that work alone
  admin   everything: whoever has it can run any command as you, unasked

The tasks of a report token send notices only where --post-to allows: to a
webhook's whole URL, to a chat written CHANNEL:TO or CHANNEL/ACCOUNT:TO, or to
default, which is the destination under [notify].`,
		Example: `  errand token create prometheus --scope read
  errand token create nightly-export --scope report --post-to telegram:12345`,
		Args: requireArgs("one name", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				in.Name = args[0]
			}
			if !cmd.Flags().Changed("scope") {
				in.Scopes = []api.Scope{api.ScopeRead}
			}
			for _, scope := range scopes {
				in.Scopes = append(in.Scopes, api.Scope(scope))
			}
			return requestAndPrint(a, func(c *client.Client) (api.NewToken, error) {
				return c.CreateToken(cmd.Context(), in)
			},
				func(made api.NewToken) error {
					a.note("token %s has the scope %s; this is the only time that it is shown", made.ID,
						scopeList(made.Token))
					return a.printLine("%s", made.Secret)
				})
		},
	}
	cmd.Flags().StringSliceVar(&scopes, "scope", nil,
		"allow these `SCOPES`, with commas between them: read (the default), report or admin")
	cmd.Flags().StringArrayVar(&in.PostTo, "post-to", nil,
		"let its tasks send notices to this `DESTINATION`; can be repeated")
	cmd.Flags().Var(textFlag(&in.Name), "name", "the `NAME`, if it is not given as an argument")
	return a.jsonFlag(cmd)
}

func scopeList(t api.Token) string {
	return strings.Join(asText(t.Scopes), ",")
}

func (a *App) listTokensCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "list",
		Short: "List the tokens",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.TokenList, error) { return r.Tokens(ctx) }, a.printTokens)
		},
	})
}

func (a *App) printTokens(list api.TokenList) error {
	if len(list.Tokens) == 0 {
		a.printf("No tokens but the gateway's own. Make one with: errand token create NAME --scope read\n")
		return nil
	}
	return (&table[api.Token]{
		screen: a.screen(), lastTitle: "Name", last: func(t api.Token, width int) string {
			return plain.Fit(tokenTitle(t), width)
		},
		columns: []column[api.Token]{
			{title: "Token", text: func(t api.Token) string { return t.ID }},
			{title: "Scope", text: scopeList},
			{title: "Created", text: func(t api.Token) string { return t.CreatedAt.Time().Format("2006-01-02") }},
			{title: "State", text: func(t api.Token) string {
				if t.RevokedAt != 0 {
					return "revoked"
				}
				return "valid"
			}},
		},
	}).print(a.Stdout, list.Tokens)
}

func tokenTitle(t api.Token) string {
	if len(t.PostTo) == 0 {
		return t.Name
	}
	return t.Name + " (posts to " + strings.Join(t.PostTo, ", ") + ")"
}

func (a *App) revokeTokenCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:        "revoke ID",
		SuggestFor: []string{"rm", "remove", "delete"},
		Short:      "End a token, and the requests that are using it",
		Args:       requireArgs("one token's id or name", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return requestAndPrint(a, func(c *client.Client) (api.Token, error) {
				return c.RevokeToken(cmd.Context(), args[0])
			},
				func(t api.Token) error { return a.printLine("Revoked token %s", t.ID) })
		},
	})
}
