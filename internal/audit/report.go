package audit

import (
	"slices"

	"github.com/errand-run/errand/client/api"
)

// The codes of each kind, in the order in which one record's findings are listed.
var (
	taskCodes = []api.FindingCode{
		api.StaleQueued, api.StaleRunning, api.Lost, api.DeliveryFailed, api.MissingCleanup, api.InconsistentTimestamps,
	}
	flowCodes = []api.FindingCode{
		api.RestoreFailed, api.StaleRunning, api.StaleWaiting, api.StaleBlocked, api.CancelStuck,
		api.MissingLinkedTasks, api.BlockedTaskMissing, api.InconsistentTimestamps,
	}
)

// Codes lists every code once: those of tasks, then those that only flows have, then the config's.
func Codes() []api.FindingCode {
	codes := slices.Clone(taskCodes)
	for _, code := range flowCodes {
		if !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return append(codes, api.ConfigBroken)
}

// Summarize counts findings. Each tally has every code of its kind, zeros
// included. OpenClaw has no restore_failed for tasks, so that key is there only
// when a task is damaged.
func Summarize(findings []api.Finding) api.AuditSummary {
	s := api.AuditSummary{Tally: newTally(taskCodes), Flows: newTally(flowCodes)}
	for _, f := range findings {
		count(&s.Combined, f.Severity)
		if f.Kind == api.KindConfig {
			continue
		}
		tally := &s.Tally
		if f.Kind == api.KindFlow {
			tally = &s.Flows
		}
		tally.ByCode[f.Code]++
		count(&tally.Totals, f.Severity)
	}
	return s
}

func newTally(codes []api.FindingCode) api.Tally {
	tally := api.Tally{ByCode: map[api.FindingCode]int{}}
	for _, code := range codes {
		tally.ByCode[code] = 0
	}
	return tally
}

func count(totals *api.Totals, severity api.Severity) {
	totals.Total++
	if severity == api.SeverityError {
		totals.Errors++
	} else {
		totals.Warnings++
	}
}

// Report answers a query from all of an audit's findings.
func Report(findings []api.Finding, q api.AuditQuery) api.Audit {
	limit := len(findings)
	if q.Limit != nil {
		limit = min(limit, max(*q.Limit, 0))
	}
	report := api.Audit{
		Count:    len(findings),
		Filters:  q,
		Summary:  Summarize(findings),
		Findings: make([]api.Finding, 0, limit),
	}
	for _, f := range findings {
		if q.Severity != nil && f.Severity != *q.Severity || q.Code != nil && f.Code != *q.Code {
			continue
		}
		report.FilteredCount++
		if report.FilteredCount <= limit {
			report.Findings = append(report.Findings, f)
		}
	}
	report.Displayed = len(report.Findings)
	return report
}
