package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// AsRun returns a task as an entry in its job's history, with the job as it is now.
// That is nil if it has been removed.
func (s *Service) AsRun(ctx context.Context, t task.Task) (api.Run, *api.Job, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.Run{}, nil, err
	}
	stored, err := s.Ledger.Job(ctx, task.JobID(t.SourceID))
	j, err := s.answerJob(ctx, stored, err)
	if api.HasCode(err, api.CodeNotFound) {
		return runView(t, 0), nil, nil
	}
	return runView(t, j.State.NextRunAt), &j, err
}
