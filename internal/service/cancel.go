package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxCancelMany is how many tasks one request can name.
const maxCancelMany = 10_000

// Cancel stores a cancel for a task and for all that it started.
func (s *Service) Cancel(ctx context.Context, lookup string, in api.Cancel) (api.Cancelling, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return api.Cancelling{}, err
	}
	all, err := s.CancelMany(ctx, api.CancelMany{IDs: []string{lookup}, Reason: in.Reason})
	if err != nil {
		return api.Cancelling{}, err
	}
	result := all.Results[0]
	if result.Error != nil {
		return api.Cancelling{}, result.Error
	}
	return *result.Cancelling, nil
}

// CancelMany stores the cancels of several tasks in one change, so that none of them starts
// in a slot that another has left. One that cannot be cancelled does not spare the others.
func (s *Service) CancelMany(ctx context.Context, in api.CancelMany) (api.CancelResults, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return api.CancelResults{}, err
	}
	if len(in.IDs) == 0 || len(in.IDs) > maxCancelMany {
		return api.CancelResults{}, input.Invalid("a cancel takes from 1 to %d ids, not %d", maxCancelMany, len(in.IDs))
	}
	if err := input.CheckSize("the reason", len(in.Reason), input.MaxLabel); err != nil {
		return api.CancelResults{}, err
	}
	results := make([]api.CancelResult, len(in.IDs))
	var ids []task.ID
	var found []*api.CancelResult // the result for each of ids
	for i, lookup := range in.IDs {
		t, err := s.Task(ctx, lookup)
		if err == nil {
			ids, found = append(ids, t.ID), append(found, &results[i])
			continue
		}
		results[i].Error = refusalIn(err)
		if results[i].Error == nil {
			return api.CancelResults{}, err
		}
	}
	cancellations, err := s.Ledger.CancelMany(ctx, ids, cmp.Or(s.line(in.Reason), defaultCancelReason(ctx)))
	if err != nil {
		return api.CancelResults{}, explain(err)
	}
	for i, c := range cancellations {
		if c.Refusal != nil {
			found[i].Error = refusalIn(c.Refusal)
		} else {
			found[i].Cancelling = &api.Cancelling{Task: c.Tasks[0], Descendants: c.Tasks[1:]}
		}
	}
	return api.CancelResults{Results: results}, nil
}

func defaultCancelReason(ctx context.Context) string {
	caller := callerOf(ctx)
	if caller == "" {
		return "cancelled by the operator"
	}
	return "cancelled by task " + plain.Line(caller.Short())
}

// refusalIn returns err as the caller is told it, or nil if it is a failure of errand's own.
func refusalIn(err error) *api.Error {
	refusal, ok := errors.AsType[*api.Error](explain(err))
	if !ok || refusal.Status >= http.StatusInternalServerError {
		return nil
	}
	return refusal
}
