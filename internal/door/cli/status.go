package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) statusCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether anything is wrong",
		Long: `Say whether anything is wrong. With --check, for monitors, the exit code is 1 if
something needs a person: an open approval, a lost task, a result that was not
delivered, an error in the audit, a job that fails, misses runs or is paused, a
lost node, or work or a chat account that waits while no gateway runs.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var status api.Status
			err := readAndPrint(cmd.Context(), a, func(r reader) (_ api.Status, err error) {
				status, err = r.Status(cmd.Context())
				return status, err
			}, a.printStatus)
			if err != nil || !check || len(status.NeedsPerson) == 0 {
				return err
			}
			if !a.json {
				a.printf("\n")
				for _, reason := range status.NeedsPerson {
					a.printf("Needs you  %s\n", plain.Line(reason))
				}
			}
			return exitCode(1)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if something needs a person")
	return a.jsonFlag(cmd)
}

// shownModelWaits is few, since an outage usually holds up all tasks for the same reason.
const shownModelWaits = 3

func (a *App) printStatus(s api.Status) error {
	a.printf("Gateway  %s\n", gatewayState(s.Gateway))
	a.printf("Tasks  %s\n", tasksLine(s))
	if s.Cron != nil {
		a.printf("Jobs  %s\n", jobsLine(*s.Cron))
	}
	if len(s.UnheardAccounts) > 0 {
		a.printf("Chat  nothing hears %s until errand gateway start\n",
			plain.Line(strings.Join(s.UnheardAccounts, ", ")))
	}
	a.printPauses(s)
	if s.NoticesOwed > 0 {
		a.printf("Notices  %d not delivered yet\n", s.NoticesOwed)
	}
	for _, n := range s.AbsentNodes {
		a.printf("Node  %s\n", describe.AbsentNode(n))
	}
	width := cmp.Or(a.screen().width, unboundedText) - len("Waiting  ")
	for _, t := range s.AwaitingApproval {
		a.printf("Waiting  %s\n", plain.Fit(t.ID.Short()+" for "+t.WaitingFor, width))
	}
	for i, t := range s.AwaitingModel {
		if i == shownModelWaits {
			a.printf("Waiting  %d more for a model\n", len(s.AwaitingModel)-i)
			break
		}
		a.printf("Waiting  %s\n", plain.Fit(t.ID.Short()+" for "+t.WaitingFor, width))
	}
	for _, t := range s.RunnerGone {
		a.printf("Gone  %s\n", plain.Fit(t.ID.Short()+", "+t.Progress, width))
	}
	if s.Issues > 0 {
		a.printf("Issues  %s\n", issuesAdvice(s.Tasks))
	}
	if err := a.printFindings(s.Findings); err != nil {
		return err
	}
	more := s.Audit.Total - len(s.Findings)
	if more > 0 {
		a.printf("\n%d more: errand tasks audit\n", more)
	}
	return nil
}

// issuesAdvice names the commands that list the issues, and those that clear one.
func issuesAdvice(counts task.Counts) string {
	var statuses []task.Status
	for _, status := range task.Statuses() {
		if status.Failure() && counts.ByStatus[status] > 0 {
			statuses = append(statuses, status)
		}
	}
	return "see errand ls --status " + describe.Choices(statuses) + "; then errand rerun ID, or errand tasks dismiss ID"
}

func tasksLine(s api.Status) string {
	if s.Tasks.Total == 0 && len(s.Findings) == 0 {
		return "none"
	}
	issues := "no issues"
	if s.Issues > 0 {
		issues = plain.Count(s.Issues, "issue", "issues")
	}
	audit := "audit clean"
	errors, warnings := s.Audit.Errors, s.Audit.Warnings
	switch {
	case errors > 0:
		audit = dotted("audit "+plain.Count(errors, "error", "errors"), fmt.Sprintf("%d warn", warnings))
	case warnings > 0:
		audit = fmt.Sprintf("audit %d warn", warnings)
	}
	return dotted(
		fmt.Sprintf("%d active", s.Tasks.Active), fmt.Sprintf("%d queued", s.Tasks.ByStatus[task.Queued]),
		fmt.Sprintf("%d running", s.Tasks.ByStatus[task.Running]), issues, audit,
		fmt.Sprintf("%d tracked", s.Tasks.Total))
}
