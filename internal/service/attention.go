package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// needsPerson lists what will not mend itself, each with the command that shows more. A task that
// merely failed is not among them: its requester has been told, and nothing could clear it.
func (s *Service) needsPerson(
	ctx context.Context, status api.Status, findings []api.Finding, backlog ledger.Backlog,
) ([]string, error) {
	reasons := []string{}
	served, err := s.AnyGatewayRuns(ctx)
	hasJobs, jobsErr := s.Cron.AnyEnabled(ctx)
	if !served && (hasJobs || backlog.Tasks > 0 || backlog.Notices > 0) {
		reasons = append(reasons, "no gateway is running, and work waits for one: errand gateway start")
	}
	if len(status.UnheardAccounts) > 0 {
		reasons = append(reasons, "no gateway is running, so nothing hears "+
			strings.Join(status.UnheardAccounts, ", ")+": errand gateway start")
	}
	if status.Gateway.NotAnswering {
		reasons = append(reasons,
			"the gateway does not answer, so nothing starts or is recorded: errand gateway restart")
	}
	n := len(status.AwaitingApproval)
	if n > 0 {
		reasons = append(reasons, approvalsNeeded(n))
	}
	serious := 0
	for _, f := range findings {
		if f.Kind == api.KindConfig {
			reasons = append(reasons, "the config is broken: "+f.Detail)
			continue
		}
		if f.Severity == api.SeverityError || f.Code == api.Lost || f.Code == api.DeliveryFailed ||
			f.Code == api.CancelStuck {
			serious++
		}
	}
	if serious > 0 {
		reasons = append(reasons, plain.Count(serious, "finding", "findings")+" of the audit: errand tasks audit")
	}
	if status.Cron != nil {
		counts := describe.JobsInTrouble(*status.Cron)
		if counts != nil {
			reasons = append(reasons, "jobs ("+strings.Join(counts, ", ")+"): errand cron list")
		}
	}
	for _, node := range status.AbsentNodes {
		if node.State == task.NodeLost {
			reasons = append(reasons, "the node "+node.Name+" is lost: errand nodes")
		}
	}
	return reasons, cmp.Or(err, jobsErr)
}

// unheardAccounts names the chat accounts, if no gateway runs to listen to them.
func (s *Service) unheardAccounts(ctx context.Context) (names []string, err error) {
	served, err := s.AnyGatewayRuns(ctx)
	if served || err != nil {
		return nil, err
	}
	for _, a := range s.Config().Accounts() {
		names = append(names, strings.TrimPrefix(a.Section(), "channels."))
	}
	return names, nil
}

func approvalsNeeded(n int) string {
	return plain.Count(n, "task waits", "tasks wait") + " for approval: errand tasks list"
}

// AnyGatewayRuns reports whether this state root's gateway, or any node of its fleet, is up.
func (s *Service) AnyGatewayRuns(ctx context.Context) (bool, error) {
	if s.Gateway.Running {
		return true, nil
	}
	nodes, err := fleet.List(ctx, s.Ledger)
	return slices.ContainsFunc(nodes, func(n task.Node) bool { return n.State == task.NodeUp }), err
}
