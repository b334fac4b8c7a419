package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// gauges are the metrics that each scrape reads afresh.
type gauges struct {
	registry *prometheus.Registry
	service  *service.Service
}

func (g gauges) vector(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(g.registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func (g gauges) set(name, help string, value float64) {
	g.vector(name, help).WithLabelValues().Set(value)
}

func (g gauges) readTasks(ctx context.Context) error {
	c, err := g.service.Ledger.Totals(ctx)
	tasks := g.vector("errand_tasks", "Tasks in the ledger.", "runtime", "status")
	for _, runtime := range task.Runtimes() {
		for _, status := range task.Statuses() {
			count := c.Tasks[ledger.Class{Status: status, Runtime: runtime}]
			tasks.WithLabelValues(string(runtime), string(status)).Set(float64(count))
		}
	}
	now := g.service.Ledger.Now()
	g.set("errand_queue_oldest_seconds", "Age of the oldest task that waits for a slot.", seconds(c.QueuedSince, now))
	g.set("errand_notices_owed", "Notices that have yet to be delivered.", float64(c.Notices))
	g.set("errand_notice_oldest_seconds", "How long the oldest notice has been owed.", seconds(c.EnqueuedAt, now))
	return err
}

func (g gauges) readFindings(ctx context.Context) error {
	report, err := g.service.Audit(ctx, api.AuditQuery{})
	findings := g.vector("errand_audit_findings", "What errand tasks audit finds.", "code", "severity")
	for _, code := range audit.Codes() {
		findings.WithLabelValues(string(code), string(api.SeverityWarn))
		findings.WithLabelValues(string(code), string(api.SeverityError))
	}
	for _, f := range report.Findings {
		findings.WithLabelValues(string(f.Code), string(f.Severity)).Inc()
	}
	return err
}

func (g gauges) readJobs(ctx context.Context) error {
	c, err := g.service.CronStatus(ctx)
	jobs := g.vector("errand_cron_jobs", "Cron jobs, each in one state.", "state")
	for state, count := range map[string]int{
		"ok":       c.EnabledJobs - c.Failing,
		"failing":  c.Failing,
		"paused":   c.Paused,
		"broken":   c.Broken,
		"disabled": c.Jobs - c.EnabledJobs - c.Paused - c.Broken,
	} {
		jobs.WithLabelValues(state).Set(float64(count))
	}
	g.set("errand_cron_jobs_missing_runs",
		"Cron jobs that are overdue, or have missed a run since they last ran on time.", float64(c.Missed))
	return err
}

func (g gauges) readAgents(ctx context.Context) error {
	s, settings := g.service, g.service.Config()
	tokens := g.vector("errand_agent_tokens_today",
		"Tokens that a built-in agent has used today, in tasks and conversations.", "agent")
	for _, id := range settings.AgentIDs() {
		agent, err := settings.Agent(id)
		if err != nil {
			return err
		}
		used, err := session.TokensOn(ctx, s.Ledger.Reader, id, agent.Day(s.Ledger.Now().Time()))
		if err != nil {
			return err
		}
		tokens.WithLabelValues(id).Set(float64(used))
	}
	return nil
}
