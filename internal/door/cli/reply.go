package cli

import (
	"fmt"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func (a *App) replyCommand() *cobra.Command {
	var f startFlags
	cmd := &cobra.Command{
		Use:        "reply ID TEXT",
		SuggestFor: []string{"steer", "send", "continue"},
		Short:      "Say more to a task's agent",
		Long: `Say more to a task's agent, and print the id of the task that will answer. A TEXT
of - is read from standard input.

An agent that is at work gets the reply at once if it can be steered, and otherwise
when it has finished its turn. A task that has ended goes on as a new task, with
the same conversation, directory, check and limits.`,
		Example: `  errand tasks reply 3f2a "Keep the old name as an alias"`,
		Args:    requireArgs("a task id and what to say to its agent", 2, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := a.prompt(args[1:])
			if err != nil {
				return err
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			following := a.followContext(ctx, f.wait)
			in := api.Reply{Common: f.Common, Text: text}
			in.TaskID, in.Reader, in.UseDefaultDestination = task.ID(uuid.NewString()), a.readerFor(f), true
			t, err := c.Reply(ctx, args[0], in)
			if err != nil {
				return err
			}
			isNew := t.ID == in.TaskID
			if !isNew && in.Key == "" {
				a.note("task %s has not ended, so it answers the reply itself", t.ID.Short())
			}
			switch {
			case f.wait:
				return a.attach(following, c, t, isNew && in.Reader != nil)
			case a.json:
				return printJSON(a.Stdout, t)
			}
			_, err = fmt.Fprintln(a.Stdout, t.ID)
			return err
		},
	}
	flags := a.jsonFlag(cmd).Flags()
	flags.BoolVar(&f.wait, "wait", false, "stream the output, and exit with the work's own code")
	flags.Var(textFlag(&f.Key), "key", "deliver at most one reply for this `KEY`")
	return cmd
}
