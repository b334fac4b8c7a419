package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// listedChanges is how many changes the text form names. The JSON has them all.
const listedChanges = 50

func (a *App) maintenanceCommand() *cobra.Command {
	var apply bool
	cmd := &cobra.Command{
		Use:   "maintenance",
		Short: "Preview or run the clean-up of old and lost tasks",
		Long: `Show what a clean-up would do now: record the outcomes that have come in, mark
vanished work as lost, and delete the tasks that are older than the setting
retention. --apply does exactly that, and then shrinks the database.

A running gateway cleans up by itself. This command needs none, and starts none.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := a.maintain(cmd.Context(), apply)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.Stdout, m)
			}
			return a.printMaintenance(m, apply)
		},
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "make the changes")
	return a.jsonFlag(cmd)
}

// maintain asks the gateway if there is one, since that knows more of what is alive.
func (a *App) maintain(ctx context.Context, apply bool) (api.Maintenance, error) {
	root, err := home.Find()
	if err != nil {
		return api.Maintenance{}, err
	}
	g, _ := gateway.Status(root)
	if g.Running || remoteURL() != "" {
		c, err := a.client()
		if err != nil {
			return api.Maintenance{}, err
		}
		return c.Maintenance(ctx, apply)
	}
	s, _, err := a.open(ctx)
	if err != nil {
		return api.Maintenance{}, err
	}
	defer a.noteBacklog(ctx, s, root, 0)
	return s.Maintenance(ctx, apply)
}

func (a *App) printMaintenance(m api.Maintenance, applied bool) error {
	tasks, flows := m.Work.Tasks, m.Work.Flows
	a.printf("Tasks  %s\n",
		dotted(fmt.Sprintf("%d reconciled", tasks.Reconciled), fmt.Sprintf("%d recovered", tasks.Recovered),
			fmt.Sprintf("%d stamped", tasks.CleanupStamped), fmt.Sprintf("%d pruned", tasks.Pruned)))
	a.printf("Flows  %s\n",
		dotted(fmt.Sprintf("%d reconciled", flows.Reconciled), fmt.Sprintf("%d pruned", flows.Pruned)))
	n := m.Work.Sessions.Pruned
	if n > 0 {
		a.printf("Sessions  %d pruned\n", n)
	}
	findings := plain.Count(m.AuditBefore.Combined.Total, "finding", "findings")
	if applied {
		findings += fmt.Sprintf(" before, %d after", m.AuditAfter.Combined.Total)
	}
	a.printf("Audit  %s\n\n", findings)
	if len(m.Changes) == 0 {
		a.printf("No task or flow needs a change.\n")
		return nil
	}

	t := table[api.Change]{
		screen: a.screen(), lastTitle: "Detail",
		last: func(c api.Change, width int) string { return plain.Fit(c.Detail, width) },
		columns: []column[api.Change]{
			{title: "Action", text: func(c api.Change) string { return string(c.Action) }},
			{title: "Record", text: func(c api.Change) string {
				if c.Kind == api.KindSession {
					return c.ID
				}
				return kindName(c.Kind) + " " + task.ID(c.ID).Short()
			}},
		},
	}
	if err := t.print(a.Stdout, m.Changes[:min(len(m.Changes), listedChanges)]); err != nil {
		return err
	}
	more := len(m.Changes) - listedChanges
	if more > 0 {
		a.printf("and %d more, which --json lists\n", more)
	}
	if !applied {
		a.printf("\nThis is a preview. To make these changes: errand tasks maintenance --apply\n")
	}
	return nil
}
