package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/cron/crontab"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) cronImportCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "import [FILE|-]",
		Short: "Add the jobs of a crontab, disabled",
		Long: `Read a crontab as cron does, and add its jobs, disabled. Without FILE it reads what
is piped in, or else your own crontab. A line that was imported before adds nothing.
Each line that cannot be taken is named, and the exit code is then 1.`,
		Example: "  errand cron import\n  errand cron import /etc/cron.d/backup",
		Args:    requireArgs("at most one crontab", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source := append(args, "")[0]
			text, err := a.readCrontab(cmd.Context(), source)
			if err != nil {
				return err
			}
			in := api.ImportCrontab{Text: task.OSString(text), System: isSystemCrontab(source)}
			if in.TZ, err = schedule.LocalZone(); err != nil {
				return err
			}
			var report api.CrontabImport
			err = requestAndPrint(a, func(c *client.Client) (_ api.CrontabImport, err error) {
				report, err = c.ImportCrontab(cmd.Context(), in)
				return report, err
			}, a.printCrontabImport)
			if err == nil && len(report.NotTaken) > 0 {
				return exitCode(1)
			}
			return err
		},
	})
}

func isSystemCrontab(path string) bool {
	path, _ = filepath.Abs(path)
	return path == "/etc/crontab" || filepath.Base(filepath.Dir(path)) == "cron.d"
}

// readCrontab reads a file, standard input for "-", and for "" a pipe or else the user's own crontab.
func (a *App) readCrontab(ctx context.Context, source string) ([]byte, error) {
	from := a.Stdin
	switch {
	case source == "" && isDevice(a.Stdin):
		return ownCrontab(ctx)
	case source != "" && source != "-":
		file, err := os.Open(source)
		if err != nil {
			return nil, fmt.Errorf("the crontab cannot be read: %w", err)
		}
		defer file.Close()
		from = file
	}
	decoded := transform.NewReader(from, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, crontab.MaxBytes+1)) // The gateway refuses what is too large.
	if err != nil {
		return nil, fmt.Errorf("the crontab cannot be read: %w", err)
	}
	return text, nil
}

// isDevice reports whether input is a terminal or /dev/null, as opposed to a pipe or a file.
func isDevice(input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err != nil || info.Mode()&os.ModeCharDevice != 0
}

func ownCrontab(ctx context.Context) ([]byte, error) {
	text, err := exec.CommandContext(ctx, "crontab", "-l").Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(bytes.TrimSpace(exit.Stderr)) > 0 {
		err = errors.New(plain.Fit(string(exit.Stderr), 200))
	}
	if err != nil {
		return nil, fmt.Errorf("crontab -l failed: %w; name the file to import, or pipe it in", err)
	}
	return text, nil
}

func (a *App) printCrontabImport(report api.CrontabImport) error {
	if len(report.Added) > 0 {
		if err := a.jobTable().print(a.Stdout, report.Added); err != nil {
			return err
		}
		a.printf("\n")
	}
	a.noteCrontabLines(report.Notes, "")
	a.noteCrontabLines(report.NotTaken, " not taken")

	summary := "Added " + plain.Count(len(report.Added), "job", "jobs")
	if len(report.Added) > 0 {
		summary += ", disabled"
	}
	if report.Existing > 0 {
		summary += "; " + plain.Count(report.Existing, "was", "were") + " imported before"
	}
	if len(report.NotTaken) > 0 {
		summary += "; " + plain.Count(len(report.NotTaken), "line was", "lines were") + " not taken"
	}
	a.printf("%s.\n", summary)
	if len(report.Added) > 0 {
		var ids []string
		for _, j := range report.Added {
			ids = append(ids, j.ID.Short())
		}
		a.printf("Take those lines out with crontab -e, so that nothing runs twice. Then run:\n"+
			"  errand cron enable %s\n", strings.Join(ids, " "))
	}
	return nil
}

// noteCrontabLines says each message once, with all the lines that it is about.
func (a *App) noteCrontabLines(lines []api.CrontabLine, verdict string) {
	var messages []string
	numbers := map[string][]string{}
	for _, line := range lines {
		if numbers[line.Message] == nil {
			messages = append(messages, line.Message)
		}
		numbers[line.Message] = append(numbers[line.Message], fmt.Sprintf("line %d", line.Line))
	}
	for _, message := range messages {
		a.note("%s%s: %s", strings.Join(numbers[message], ", "), verdict, plain.Line(message))
	}
}

func (a *App) cronEnableCommand() *cobra.Command {
	var all bool
	cmd := a.cronSwitchCommand("enable", "Let jobs run from now on, and forget their failures",
		(*client.Client).EnableJob)
	someJobs, enableSome := cmd.Args, cmd.RunE
	cmd.Use = "enable ID...|--all"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case !all:
			return someJobs(cmd, args)
		case len(args) > 0:
			return usage(cmd, "give jobs or --all, not both")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if all {
			return a.enableAllJobs(cmd.Context())
		}
		return enableSome(cmd, args)
	}
	cmd.Flags().BoolVar(&all, "all", false, "enable every job that is disabled or paused")
	return cmd
}

func (a *App) enableAllJobs(ctx context.Context) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	result, err := c.EnableAllJobs(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		err = printJSON(a.Stdout, result)
	case len(result.Enabled)+len(result.Left) == 0:
		a.printf("No job is waiting to be enabled.\n")
	default:
		for _, j := range result.Enabled {
			a.printEnabled(j)
		}
		for _, left := range result.Left {
			a.note("%s stays disabled: %s", describe.Job(task.Job{ID: left.ID, JobSpec: task.JobSpec{Name: left.Name}}),
				plain.Line(left.Reason))
		}
	}
	if len(result.Enabled) > 0 {
		a.noteIfRebootStopsJobs()
	}
	if err == nil && len(result.Left) > 0 {
		return exitCode(1)
	}
	return err
}

func (a *App) printEnabled(j api.Job) {
	if j.State.NextRunAt == 0 {
		a.printf("Enabled %s. It runs %s.\n", describe.Job(j.Job), describe.Schedule(j.Schedule))
		return
	}
	a.printf("Enabled %s. Its next run is at %s.\n", describe.Job(j.Job), jobTime(j, j.State.NextRunAt, a.now()))
}

// noteIfRebootStopsJobs warns those who are used to cron, which the system starts for them.
func (a *App) noteIfRebootStopsJobs() {
	root, err := home.Find()
	if err != nil || remoteURL() != "" { // Another machine's services cannot be seen from here.
		return
	}
	steps := gateway.StepsToSurviveReboot(root)
	if len(steps) > 0 {
		a.note("jobs run only while the gateway does, and no service starts it after a reboot; run %s",
			strings.Join(steps, " && "))
	}
}
