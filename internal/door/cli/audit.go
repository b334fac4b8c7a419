package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) auditCommand() *cobra.Command {
	var severity api.Severity
	var code api.FindingCode
	limit := countFlag{least: 1}
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Find what is wrong with tasks and flows",
		Long: `Find tasks and flows that are stuck, lost or undelivered, each with the command
that deals with it. The exit code is 0 whatever is found.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			query := api.AuditQuery{Severity: ifSet(severity), Code: ifSet(code), Limit: limit.n}
			return readAndPrint(ctx, a, func(r reader) (api.Audit, error) { return r.Audit(ctx, query) }, a.printAudit)
		},
	}
	cmd.Flags().Var(choice(&severity, "SEVERITY", api.SeverityWarn, api.SeverityError), "severity",
		"only warn or error")
	cmd.Flags().Var(choice(&code, "CODE", audit.Codes()...), "code", "only this code, such as lost or delivery_failed")
	cmd.Flags().Var(&limit, "limit", "only the worst N")
	return a.jsonFlag(cmd)
}

func dotted(parts ...string) string { return strings.Join(parts, " · ") }

func kindName(kind api.FindingKind) string { return strings.TrimPrefix(string(kind), "task_") }

// printFindings gives each finding three short lines, so that no screen is too
// narrow for the command, which must be copied whole.
func (a *App) printFindings(findings []api.Finding) error {
	s := a.screen()
	width := cmp.Or(s.width, unboundedText)
	var b strings.Builder
	for _, f := range findings {
		about := []string{string(f.Code), kindName(f.Kind) + " " + task.ID(f.Token).Short(), f.Status}
		switch f.Kind {
		case api.KindMessage:
			about[1] = "messages to " + f.Token
		case api.KindConfig:
			about[1] = filepath.Base(f.Token)
		}
		if f.AgeMs != nil {
			about = append(about, plain.Duration(time.Duration(*f.AgeMs)*time.Millisecond))
		}
		if f.Task != nil {
			about = append(about, describe.Title(*f.Task, 60))
		} else if f.Flow != nil {
			about = append(about, plain.Fit(f.Flow.Goal, 60))
		}
		const margin = 7
		fmt.Fprintf(&b, "\n%s%s\n%*s%s\n%*s%s\n",
			s.paint(fmt.Sprintf("%-*s", margin, plain.Line(string(f.Severity))), styleOf(f.Severity)),
			plain.Fit(dotted(about...), width-margin),
			margin, "", plain.Fit(f.Detail, width-margin), margin, "", s.paint(plain.Line(f.Remedy), bold))
	}
	_, err := fmt.Fprint(a.Stdout, b.String())
	return err
}

func (a *App) printAudit(report api.Audit) error {
	if report.Count == 0 {
		a.printf("The audit is clean.\n")
		return nil
	}
	totals := report.Summary.Combined
	a.printf("%s\n", dotted(plain.Count(totals.Total, "finding", "findings"),
		plain.Count(totals.Errors, "error", "errors"), plain.Count(totals.Warnings, "warning", "warnings")))
	switch {
	case report.FilteredCount == 0:
		a.printf("None of them matches the filters.\n")
	case report.Displayed < report.FilteredCount:
		a.printf("Showing the worst %d of %d.\n", report.Displayed, report.FilteredCount)
	case report.Displayed < report.Count:
		a.printf("Showing the %s.\n", plain.Count(report.Displayed, "that matches", "that match"))
	}
	return a.printFindings(report.Findings)
}
