package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/util/plain"
)

var errNotHere = errors.New("this works on the files of a state root, and " + envURL +
	" names some other gateway; unset it, or run this on that machine")

func (a *App) migrateCommand() *cobra.Command {
	var url string
	var logs bool
	cmd := &cobra.Command{
		Use:   "migrate --to URL",
		Short: "Copy the database to PostgreSQL, to share it between machines",
		Long: `Copy errand's SQLite database to an empty one in PostgreSQL, and check the counts.
The original is left whole. Stop the gateway first; running work goes on, and is
recorded in the new database. To choose this machine's name among the others,
set node under [gateway] in errand.toml beforehand.`,
		Example: `  errand gateway stop
  errand migrate --to postgres://errand@db.example.com/errand`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if url == "" || len(args) > 0 { // An argument is not quoted back, as it may hold a password.
				return usage(cmd, "migrate needs --to and the URL of a PostgreSQL database, and takes nothing else")
			}
			if remoteURL() != "" {
				return errNotHere
			}
			root, settings, _, err := a.findLocal()
			if err != nil {
				return err
			}
			moved, err := gateway.Migrate(cmd.Context(), a.parts(root, settings), strings.TrimSpace(url), a.Version,
				logs)
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(a.Stdout, moved)
			}
			a.printf("Copied %s to %s, and the counts agree:\n", moved.From, plain.Line(moved.To))
			for _, t := range moved.Tables {
				if t.Rows > 0 {
					a.printf("  %9s  %s\n", humanize.Comma(t.Rows), t.Table)
				}
			}
			if !logs {
				a.printf("The logs of tasks that have ended stay on this machine, and only it shows them.\n")
			}
			a.printf("Next, put that URL as database under [gateway] in %s,\nand run errand gateway start. "+
				"This machine is the node %s.\n", root.Config(), moved.Node)
			return nil
		},
	}
	cmd.Flags().Var(textFlag(&url), "to", "the `URL` of the database, as postgres://USER:PASSWORD@HOST/NAME")
	cmd.Flags().BoolVar(&logs, "with-logs", false,
		"copy the logs of ended tasks too, with any secrets that they printed")
	return a.jsonFlag(cmd)
}

func (a *App) backupCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the database to a new file, while work goes on",
		Long: `Copy the SQLite database, as it stands at one moment, to a new file. The gateway
may be running. Logs and generated files are not in it.

errand restore FILE goes back to it. The gateway also keeps a daily backup, the
last three, in backups/ in the state root.`,
		Args: requireArgs("the name of the file to write", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if remoteURL() != "" {
				return errNotHere
			}
			path, err := home.Abs(args[0])
			if err != nil {
				return err
			}
			if err := a.backUp(cmd.Context(), path); err != nil {
				return err
			}
			info, err := os.Stat(path)
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(a.Stdout, struct {
					File  string `json:"file"`
					Bytes int64  `json:"bytes"`
				}{path, info.Size()})
			}
			a.printf("Backed up the ledger to %s (%s)\n", plain.Line(path), humanize.Bytes(uint64(info.Size())))
			return nil
		},
	})
}

func (a *App) backUp(ctx context.Context, path string) error {
	root, settings, g, err := a.findLocal()
	if err != nil {
		return err
	}
	// Opening a ledger makes one, so a mistaken state root would give a backup of nothing.
	if settings != nil && settings.DatabaseURL() == "" {
		if _, err := os.Stat(root.Ledger()); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("there is no ledger at %s to back up; set ERRAND_STATE_DIR to the state root that has it",
				root.Ledger())
		}
	}
	s, err := a.openLocal(ctx, root, settings, g)
	if err != nil {
		return err
	}
	return s.Ledger.Backup(ctx, path)
}
