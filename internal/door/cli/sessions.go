package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) sessionsCommand() *cobra.Command {
	cmd := a.listSessionsCommand()
	cmd.Use, cmd.Short = "sessions", "Look at agents' conversations"
	cmd.Long = "A session is one conversation with an agent. On its own, sessions is sessions list."
	cmd.AddCommand(a.listSessionsCommand(), a.showSessionCommand())
	return cmd
}

func (a *App) listSessionsCommand() *cobra.Command {
	limit := countFlag{least: 1}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List sessions, the most recently used first",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			list := paged(cmd.Context(), limit.n,
				func(ctx context.Context, size int, cursor string) ([]task.Session, string, error) {
					page, err := r.Sessions(ctx, api.SessionQuery{Limit: size, Cursor: cursor})
					return page.Sessions, page.NextCursor, err
				})
			if a.json {
				return printJSONList(a.Stdout, struct {
					Limit *int `json:"limit"`
				}{limit.n}, "sessions", list)
			}
			return printPages(a, &table[task.Session]{
				screen: a.screen(), lastTitle: "Session", last: func(s task.Session, _ int) string {
					return plain.Line(s.Key)
				},
				columns: []column[task.Session]{
					{title: "State", text: sessionState},
					{title: "Messages", text: func(s task.Session) string { return strconv.FormatInt(s.LastSeq, 10) }},
					{
						title: "Last used",
						text: func(s task.Session) string {
							return plain.Duration(a.now().Sub(s.UpdatedAt)) + " ago"
						},
					},
				},
			}, list, "No sessions yet. Start one with: errand chat")
		},
	}
	cmd.Flags().Var(&limit, "limit", "only the last N that were used")
	return a.jsonFlag(cmd)
}

func sessionState(s task.Session) string {
	switch {
	case s.Busy:
		return "busy"
	case s.TombstonedAt != 0:
		return "tombstone"
	case s.ClosedAt != 0:
		return "closed"
	}
	return "idle"
}

func (a *App) showSessionCommand() *cobra.Command {
	limit := countFlag{least: 1}
	cmd := &cobra.Command{
		Use:   "show [SESSION]",
		Short: "Show a session's transcript",
		Long: "Show a session's transcript. SESSION is a key, a name or a task's id, and the\n" +
			"default is the main session.",
		Args: requireArgs("one session key", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.Transcript, error) {
				return r.Session(ctx, cmp.Or(strings.Join(args, ""), "main"), api.TranscriptQuery{
					Limit: limit.or(api.MaxPage),
				})
			}, a.printTranscript)
		},
	}
	cmd.Flags().Var(&limit, "limit", "only the last N messages (default 1000)")
	return a.jsonFlag(cmd)
}

func (a *App) printTranscript(s api.Transcript) error {
	r := record{a.Stdout, a.screen()}
	r.add("key", s.Key)
	r.add("agentId", s.AgentID)
	r.add("state", sessionState(s.Session))
	r.add("taskId", string(s.TaskID))
	r.add("boundTo", s.BoundTo)
	if s.LastRoute != nil {
		r.add("lastRoute", destination(&s.LastRoute.Origin))
	}
	r.add("updatedAt", when(s.UpdatedAt, a.now()))
	if s.Kind == task.SessionACP {
		a.printf("\nThe agent keeps this conversation itself. For its last turn: errand tasks logs %s\n",
			describe.Quote(plain.Line(s.Key)))
	}
	for _, m := range s.Messages {
		a.printMessage(m, m.At.Time().Format("2006-01-02 15:04:05"))
	}
	for _, m := range s.Queued {
		a.printMessage(m, "queued")
	}
	return nil
}

// printMessage indents what was said, so that it cannot pass for another message.
func (a *App) printMessage(m task.Message, when string) {
	s := a.screen()
	if m.Model != "" {
		when += " " + plain.Line(m.Model)
	}
	a.printf("\n%s %s\n", s.paint(plain.Line(string(m.Role)), bold), s.paint(when, faint))
	text := plain.Text(m.Text)
	if m.Summary != "" {
		text += "\nThe summary:\n" + plain.Text(m.Summary)
	}
	if text != "" {
		a.printf("  %s\n", strings.ReplaceAll(text, "\n", "\n  "))
	}
	for _, c := range m.Calls {
		a.printf("  %s\n", s.paint("["+plain.Line(c.Name+" "+c.Arguments)+"]", faint))
	}
}
