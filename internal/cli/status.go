package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) statusCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "status",
		Short: "Say whether anything is wrong",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			status, err := r.Status(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.Stdout, status)
			}
			return a.printStatus(status)
		},
	})
}

func (a *App) printStatus(s api.Status) error {
	a.printf("Gateway  %s\n", gatewayState(s.Gateway))
	a.printf("Tasks    %s\n", tasksLine(s))
	if s.NoticesOwed > 0 {
		a.printf("Notices  %d not delivered yet\n", s.NoticesOwed)
	}
	for _, t := range s.AwaitingApproval {
		a.printf("Waiting  %s\n", plain.Fit(t.ID.Short()+" for "+t.WaitingFor, cmp.Or(a.screen().width, unboundedText)-len("Waiting  ")))
	}
	if err := a.printFindings(s.Findings); err != nil {
		return err
	}
	if errors, warnings := auditCounts(s); errors+warnings > len(s.Findings) {
		a.printf("\n%d more: errand tasks audit\n", errors+warnings-len(s.Findings))
	}
	return nil
}

// auditCounts counts as tasks audit does, so that the two never disagree.
func auditCounts(s api.Status) (errors, warnings int) {
	return s.TaskAudit.Errors + s.FlowAudit.Errors, s.TaskAudit.Warnings + s.FlowAudit.Warnings + retainedLost(s)
}

func retainedLost(s api.Status) int {
	if s.RetainedLost == nil {
		return 0
	}
	return s.RetainedLost.Count
}

func tasksLine(s api.Status) string {
	if s.Tasks.Total == 0 && len(s.Findings) == 0 {
		return "none"
	}
	issues := "no issues"
	if n := s.Tasks.Failures + retainedLost(s); n > 0 {
		issues = describe.Count(n, "issue", "issues")
	}
	audit := "audit clean"
	switch errors, warnings := auditCounts(s); {
	case errors > 0:
		audit = dotted("audit "+describe.Count(errors, "error", "errors"), fmt.Sprintf("%d warn", warnings))
	case warnings > 0:
		audit = fmt.Sprintf("audit %d warn", warnings)
	}
	return dotted(
		fmt.Sprintf("%d active", s.Tasks.Active), fmt.Sprintf("%d queued", s.Tasks.ByStatus[task.Queued]),
		fmt.Sprintf("%d running", s.Tasks.ByStatus[task.Running]), issues, audit, fmt.Sprintf("%d tracked", s.Tasks.Total))
}
