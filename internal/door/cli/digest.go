package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/digest"
	"github.com/errand-run/errand/task"
)

func (a *App) digestCommand() *cobra.Command {
	var since string
	cmd := &cobra.Command{
		Use:   "digest",
		Short: "Sum up what happened while you were away",
		Long: `Say what needs you, what failed, what waits for review, what succeeded and what
it cost. errand cron add --digest sends the same on a schedule.`,
		Example: "  errand digest --since 12h",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var q api.DigestQuery
			if since != "" {
				start, err := schedule.ParsePast(since, "", time.Now())
				if err != nil {
					return usage(cmd, "--since: %v", err)
				}
				q.Since = task.TimeOf(start)
			}
			read := func(r reader) (api.Digest, error) { return r.Digest(cmd.Context(), q) }
			return readAndPrint(cmd.Context(), a, read, func(d api.Digest) error {
				a.printf("%s\n", digest.Text(d, a.now()))
				return nil
			})
		},
	}
	cmd.Flags().Var(textFlag(&since), "since", "go back to this `TIME`, such as 12h, 18:00 or a date (default 24h)")
	return a.jsonFlag(cmd)
}
