package service

import (
	"context"
	"slices"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/digest"
)

// Digest sums up a period, with what needs a person first.
func (s *Service) Digest(ctx context.Context, q api.DigestQuery) (api.Digest, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.Digest{}, err
	}
	return answer(s.digests().Make(ctx, digest.Query{Since: q.Since}))
}

// Usage sums up the tokens and the cost of the last days, as they fall in a named time zone or else the gateway's.
func (s *Service) Usage(ctx context.Context, zoneName string) (digest.UsageReport, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return digest.UsageReport{}, err
	}
	zone, err := schedule.Zone(zoneName)
	if err != nil { // A browser may know a zone that this build does not. The report names its own.
		zone = time.Local
	}
	return answer(digest.Usage(ctx, s.Ledger, zone))
}

// DigestText is a digest as a job or a chat gets it. No door calls it, so it checks no scope.
func (s *Service) DigestText(ctx context.Context, q digest.Query) (string, error) {
	d, err := s.digests().Make(ctx, q)
	return digest.Text(d, s.Ledger.Now()), err
}

func (s *Service) digests() digest.Sources {
	return digest.Sources{Ledger: s.Ledger, Review: s.Checkouts.Review, Problems: s.problems}
}

// problems is what needs a person, besides approvals.
func (s *Service) problems(ctx context.Context) ([]string, error) {
	status, err := s.Status(ctx)
	if len(status.AwaitingApproval) == 0 {
		return status.NeedsPerson, err
	}
	return slices.DeleteFunc(status.NeedsPerson, func(reason string) bool {
		return reason == approvalsNeeded(len(status.AwaitingApproval))
	}), err
}
