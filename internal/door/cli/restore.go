package cli

import (
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/gateway/backup"
	"github.com/errand-run/errand/internal/util/plain"
)

func (a *App) restoreCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "restore [FILE]",
		Short: "Replace a damaged database with a backup",
		Long: `Stop the gateway, move the database aside, and put a backup in its place: FILE, or
the newest sound one of the daily backups. Without FILE, a database that is not
damaged is left alone.

Tasks that are newer than the backup are recovered from their own files. Running
work goes on, and nothing that has run is run again. Cron jobs, queues and
worktrees are as they last were.`,
		Args: requireArgs("the name of a backup", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if remoteURL() != "" {
				return errNotHere
			}
			root, settings, _, err := a.findLocal()
			if err != nil {
				return err
			}
			if settings == nil {
				return errLedgerUnknown
			}
			var file string
			if len(args) == 1 {
				if file, err = home.Abs(args[0]); err != nil {
					return err
				}
			}
			report, err := gateway.Restore(cmd.Context(), a.parts(root, settings), file)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.Stdout, report)
			}
			a.printRestore(report)
			return nil
		},
	})
}

func (a *App) printRestore(r backup.Report) {
	for _, file := range r.Damaged {
		a.printf("Passed over %s, which is damaged too.\n", plain.Line(file))
	}
	if r.From == "" {
		a.printf("There is no backup to use, so the new ledger has only what the run directories know.\n")
	} else {
		a.printf("Restored the ledger from %s.\n", plain.Line(r.From))
	}
	if r.Aside != "" {
		a.printf("The old one is in %s.\n", plain.Line(r.Aside))
	}
	a.printf("Took up %s. Now %d running, %d queued.\n",
		plain.Count(r.Later, "later task", "later tasks"), r.Running, r.Queued)
	if r.Lost > 0 {
		a.printf("%s could not go on; see errand tasks --status lost.\n", plain.Count(r.Lost, "task", "tasks"))
	}
	for _, id := range r.Unknown {
		a.printf("Task %s had not started, and nothing says what it was to do; submit it again.\n", id.Short())
	}
	for _, name := range r.PausedJobs {
		a.printf("The one-shot job %s may have run, so it is paused.\n", describe.Quote(plain.Line(name)))
	}
	for _, name := range r.JobsWithoutSecrets {
		a.printf("The job %s is paused, as its secrets are gone; give them again with errand cron edit.\n",
			describe.Quote(plain.Line(name)))
	}
	if r.Jobs > 0 {
		a.printf("Cron jobs make up no runs that were due since the backup; see errand cron list.\n")
	}
	a.printf("Next, run errand gateway start, or start its service.\n")
}
