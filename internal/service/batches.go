package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/batch"
	"github.com/errand-run/errand/task"
)

// SubmitBatch queues a task for each item of a list, all or none.
func (s *Service) SubmitBatch(ctx context.Context, in api.SubmitBatch) (api.Batch, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return api.Batch{}, err
	}
	return answer(batch.Submit(ctx, s.Admission, callerOf(ctx), in))
}

// findBatch returns the batch that a lookup names, by its own task or by any of the others. An empty
// lookup names none.
func (s *Service) findBatch(ctx context.Context, lookup string) (task.ID, error) {
	if lookup == "" {
		return "", nil
	}
	t, err := s.Task(ctx, lookup)
	switch {
	case err != nil:
		return "", err
	case t.LeadsBatch():
		return t.ID, nil
	case t.InBatch():
		return t.BatchID, nil
	}
	return "", input.Invalid("task %s is no part of a batch; errand run --each makes one", t.ID.Short())
}
