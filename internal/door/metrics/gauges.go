package metrics

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func class(runtime task.Runtime, status task.Status) labels {
	return label("runtime", runtime).and(label("status", status))
}

func writeCensus(ctx context.Context, s *service.Service, p *page) error {
	c, err := s.Ledger.Census(ctx)
	tasks, now := values{}, s.Ledger.Now()
	for _, runtime := range task.Runtimes() {
		for _, status := range task.Statuses() {
			tasks[class(runtime, status)] = float64(c.Tasks[ledger.Class{Status: status, Runtime: runtime}])
		}
	}
	p.gauge("errand_tasks", "Tasks in the ledger.", tasks)
	p.gauge("errand_queue_oldest_seconds", "Age of the oldest task that waits for a slot.", values{
		unlabelled: seconds(c.QueuedSince, now),
	})
	p.gauge("errand_notices_owed", "Notices that have yet to be delivered.", values{unlabelled: float64(c.Notices)})
	p.gauge("errand_notice_oldest_seconds", "How long the oldest notice has been owed.", values{
		unlabelled: seconds(c.OwedSince, now),
	})
	return err
}

func writeFindings(ctx context.Context, s *service.Service, p *page) error {
	report, err := s.Audit(ctx, api.AuditQuery{})
	series := func(code api.FindingCode, severity api.Severity) labels {
		return label("code", code).and(label("severity", severity))
	}
	findings := values{}
	for _, code := range audit.Codes() {
		findings[series(code, api.SeverityWarn)], findings[series(code, api.SeverityError)] = 0, 0
	}
	for _, f := range report.Findings {
		findings.addIfKnown(series(f.Code, f.Severity), 1)
	}
	p.gauge("errand_audit_findings", "What errand tasks audit finds.", findings)
	return err
}

func writeJobs(ctx context.Context, s *service.Service, p *page) error {
	c, err := s.CronStatus(ctx)
	p.gauge("errand_cron_jobs", "Cron jobs, each in one state.", values{
		label("state", "ok"):       float64(c.EnabledJobs - c.Failing),
		label("state", "failing"):  float64(c.Failing),
		label("state", "paused"):   float64(c.Paused),
		label("state", "broken"):   float64(c.Broken),
		label("state", "disabled"): float64(c.Jobs - c.EnabledJobs - c.Paused - c.Broken),
	})
	p.gauge("errand_cron_jobs_missing_runs",
		"Cron jobs that are overdue, or have missed a run since they last ran on time.",
		values{"": float64(c.Missed)})
	return err
}

func writeAgents(ctx context.Context, s *service.Service, p *page) error {
	settings, tokens := s.Config(), values{}
	for _, id := range settings.AgentIDs() {
		agent, err := settings.Agent(id)
		if err != nil {
			return err
		}
		used, err := s.Ledger.TokensOn(ctx, id, agent.Day(s.Ledger.Now().Time()))
		if err != nil {
			return err
		}
		tokens[label("agent", id)] = float64(used)
	}
	p.gauge("errand_agent_tokens_today", "Tokens that a built-in agent has used today, in tasks and conversations.",
		tokens)
	return nil
}
