package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/door/openclaw/importer"
	"github.com/errand-run/errand/internal/gateway/doctor"
	"github.com/errand-run/errand/internal/util/plain"
)

func (a *App) doctorCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and import from OpenClaw",
		Long: `Check the config, the database, permissions, agents and the gateway, and say how to
mend what is wrong. The exit code is 1 if there is an error.

It also imports the tasks, flows and cron jobs of OpenClaw, an open-source AI
assistant, from --from or from errand's own directory. The source is only read, and
a second import adds only what is new. An imported task never runs or notifies, and
an imported job is disabled.`,
		Example: "  errand doctor\n  errand doctor --from ~/.openclaw",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			root, err := home.Find()
			if err == nil && from != "" {
				from, err = home.Abs(from)
			}
			if err != nil {
				return err
			}
			report := doctor.Examine(cmd.Context(), doctor.Options{
				Parts: a.parts(root, nil), Version: a.Version, From: from, Elsewhere: remoteURL() != "",
			})
			if a.json {
				err = printJSON(a.Stdout, report)
			} else {
				a.printDiagnosis(report)
			}
			if err == nil && !report.OK {
				return exitCode(1)
			}
			return err
		},
	}
	cmd.Flags().Var(pathFlag(&from), "from", "import from OpenClaw's `DIR`, such as ~/.openclaw")
	return a.jsonFlag(cmd)
}

func (a *App) printDiagnosis(report doctor.Report) {
	s := a.screen()
	for _, check := range report.Checks {
		a.printf("%s %-12s %s\n", s.paint(fmt.Sprintf("%-5s", check.Level), styleOf(check.Level)), check.Name,
			plain.Line(check.Detail))
		if check.Remedy != "" {
			a.printf("%18s %s\n", "", s.paint(plain.Line(check.Remedy), bold))
		}
	}
	if report.Import != nil {
		a.printImport(*report.Import)
	}
}

func (a *App) printImport(r importer.Report) {
	if r.Tasks == (importer.Counts{}) && r.Flows == (importer.Counts{}) && r.Jobs == (importer.Counts{}) {
		a.printf("\nNothing was imported.\n")
		return
	}
	counts := func(c importer.Counts) string {
		imported := fmt.Sprintf("%d imported", c.Imported)
		if c.Repaired > 0 {
			imported += fmt.Sprintf(" (%d repaired)", c.Repaired)
		}
		return dotted(imported, fmt.Sprintf("%d imported before", c.AlreadyThere), fmt.Sprintf("%d skipped", c.Skipped))
	}
	a.printf("\nTasks  %s\nFlows  %s\n", counts(r.Tasks), counts(r.Flows))
	if r.Jobs != (importer.Counts{}) {
		a.printf("Jobs   %s\n", counts(r.Jobs))
	}
	for _, p := range r.Skipped {
		a.printf("Skipped %s %s: %s\n", p.Kind, p.ID, p.Reason)
	}
	for _, p := range r.Damaged {
		if p.Kind == "job" {
			a.printf("Check job %s: %s\n", p.ID, p.Reason)
			continue
		}
		a.printf("Kept %s %s as it is: %s\n", p.Kind, p.ID, p.Reason)
	}
	if r.Jobs.Imported > 0 {
		a.printf("The imported jobs are disabled, so that none runs twice while OpenClaw still runs it.\n" +
			"To see them: errand cron list --all\nTo run one here, disable it in OpenClaw, and then: " +
			"errand cron enable ID\n")
	}
	if r.PastRetention > 0 {
		a.printf("%s already past retention, and will be deleted by the next sweep.\n",
			plain.Count(r.PastRetention, "imported task is", "imported tasks are"))
	} else if r.Tasks.Imported > 0 {
		a.printf("No imported task is past retention.\n")
	}
	if r.Active > 0 {
		a.printf("%s queued or running. errand never runs an imported task, so a gateway's sweep will mark it lost.\n",
			plain.Count(r.Active, "imported task is", "imported tasks are"))
	}
	if r.PastRetention+r.Active > 0 {
		a.printf("A gateway sweeps tasks and flows a few seconds after it starts, " +
			"and any command that changes something starts one.\n" +
			"To preview a sweep: errand tasks maintenance\n")
	}
}
