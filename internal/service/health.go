package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// statusFindings is how many findings Status carries.
const statusFindings = 10

// ConfigProblem returns why errand.toml or errand.env cannot be used as it is now, or nil if both can. While
// there is a problem, a gateway keeps the settings that it had.
func (s *Service) ConfigProblem(ctx context.Context) (*config.Problem, error) {
	if err := Authorize(ctx, ReadGateway); err != nil {
		return nil, err
	}
	return s.configProblem(), nil
}

func (s *Service) configProblem() *config.Problem {
	problem := s.CheckConfig()
	if problem != nil {
		problem.Cause = s.Secrets().Redact(problem.Cause)
	}
	return problem
}

func (s *Service) examine(ctx context.Context) (ledger.Survey, []api.Finding, error) {
	survey, err := s.Ledger.Survey(ctx)
	if err != nil {
		return survey, nil, explain(err)
	}
	in := audit.Input{
		Now:        s.Ledger.Now(),
		Retention:  s.Config().Retention(),
		Tasks:      survey.Tasks,
		BrokenJSON: survey.BrokenJSON,
		Order:      survey.Order,
		Pauses:     survey.Pauses,
		Unsent:     survey.Unsent,
	}
	if in.Flows, err = flow.ForAudit(ctx, s.Ledger.Reader); err != nil {
		return survey, nil, explain(err)
	}
	problem := s.configProblem()
	if problem != nil {
		in.Config = &audit.BrokenConfig{Path: problem.File, Problem: problem.Brief()}
	}
	return survey, audit.Find(in), nil
}

// Audit reports what is wrong with tasks, flows and the config. It changes nothing.
func (s *Service) Audit(ctx context.Context, q api.AuditQuery) (api.Audit, error) {
	if err := Authorize(ctx, ReadGateway); err != nil {
		return api.Audit{}, err
	}
	severityErr := normalizeChoice("the severity", q.Severity, api.SeverityWarn, api.SeverityError)
	if err := cmp.Or(severityErr, normalizeChoice("the code", q.Code, audit.Codes()...)); err != nil {
		return api.Audit{}, err
	}
	if q.Limit != nil && *q.Limit < 1 {
		return api.Audit{}, input.Invalid("the limit must be a positive whole number, such as 25")
	}
	_, findings, err := s.examine(ctx)
	return audit.Report(findings, q), err
}

func normalizeChoice[T ~string](what string, value *T, allowed ...T) (err error) {
	if value != nil {
		*value, err = input.Choose(what, *value, allowed...)
	}
	return err
}

// Status sums up the ledger and the gateway.
func (s *Service) Status(ctx context.Context) (api.Status, error) {
	if err := Authorize(ctx, ReadGateway); err != nil {
		return api.Status{}, err
	}
	survey, findings, err := s.examine(ctx)
	if err != nil {
		return api.Status{}, err
	}
	status := api.Status{
		Gateway: s.Gateway, Tasks: survey.Counts, AwaitingApproval: []task.Task{}, RunnerGone: []task.Task{},
		Issues:   survey.Counts.Failures,
		Findings: append([]api.Finding{}, findings[:min(len(findings), statusFindings)]...),
	}
	if s.ProbeGateway != nil {
		status.Gateway = s.ProbeGateway(ctx)
	}
	now, keep := s.Ledger.Now(), s.Config().Retention()
	for _, t := range survey.Tasks {
		switch {
		case t.ApprovalID != "":
			status.AwaitingApproval = append(status.AwaitingApproval, t)
		case t.GoneSince != 0:
			status.RunnerGone = append(status.RunnerGone, t)
		case audit.RetainedLost(t, keep, now):
			// As in OpenClaw, losses within their retention are counted apart.
			due := keep.CleanupTime(t)
			status.RetainedLost = cmp.Or(status.RetainedLost, &api.RetainedLost{NextCleanupAfter: due})
			status.RetainedLost.Count++
			status.RetainedLost.NextCleanupAfter = min(status.RetainedLost.NextCleanupAfter, due)
			if !t.IsSettled() {
				status.Tasks.Failures--
			}
		}
	}
	if status.AwaitingModel, err = session.AwaitingModel(ctx, s.Ledger.Reader, survey.Tasks); err != nil {
		return answer(status, err)
	}
	status.Audit = audit.Summarize(findings).Combined
	isRetainedLoss := func(f api.Finding) bool { return f.Code == api.Lost && f.Severity == api.SeverityWarn }
	summary := audit.Summarize(slices.DeleteFunc(slices.Clone(findings), isRetainedLoss))
	status.TaskAudit, status.FlowAudit = summary.Tally, summary.Flows
	jobs, err := s.CronStatus(ctx)
	if err != nil {
		return status, err
	}
	if jobs.Jobs > 0 {
		status.Cron = &jobs
	}
	if status.AbsentNodes, err = fleet.ListAbsent(ctx, s.Ledger); err != nil {
		return answer(status, err)
	}
	status.Paused, status.PausedQueues = survey.Pauses.Hold(ledger.AllWork), survey.Pauses.PausedQueues()
	backlog, err := s.Ledger.Backlog(ctx)
	if err != nil {
		return answer(status, err)
	}
	status.NoticesOwed = backlog.Notices
	if status.UnheardAccounts, err = s.unheardAccounts(ctx); err != nil {
		return answer(status, err)
	}
	status.NeedsPerson, err = s.needsPerson(ctx, status, findings, backlog)
	return answer(status, err)
}
