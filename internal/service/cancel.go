package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Cancel stores a cancel for a task and for all that it started.
func (s *Service) Cancel(ctx context.Context, lookup string, in api.Cancel) (api.Cancelling, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return api.Cancelling{}, err
	}
	all, err := s.CancelMany(ctx, api.CancelMany{IDs: []string{lookup}, Reason: in.Reason, RequestID: in.RequestID})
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
	asked := api.Selection{IDs: in.IDs, Filter: in.Filter}
	sel, selErr := s.checkSelection(ctx, asked, api.MaxChanged)
	key, keyErr := requestKey(in.RequestID, "cancel", asked)
	if err := cmp.Or(selErr, keyErr, input.CheckSize("the reason", len(in.Reason), input.MaxLabel)); err != nil {
		return api.CancelResults{}, err
	}
	sel.filter.Active = true
	reason := cmp.Or(s.Admission.Line(in.Reason), defaultCancelReason(ctx))
	changed := taskCache{}
	outcomes, err := ledger.WriteOnce(ctx, s.Ledger, key, func(ctx context.Context, tx *ledger.Tx) ([]outcome, error) {
		return cancelSelected(ctx, tx, sel, reason, changed)
	})
	if err != nil {
		return api.CancelResults{}, explain(err)
	}
	results := make([]api.CancelResult, len(outcomes))
	for i, o := range outcomes {
		if o.Refusal != nil {
			results[i].Error = o.Refusal
			continue
		}
		tasks, err := changed.get(ctx, s.Ledger.Reader, append([]task.ID{o.ID}, o.Others...)...)
		if err != nil {
			return api.CancelResults{}, explain(err)
		}
		results[i].Cancelling = &api.Cancelling{Task: tasks[0], Descendants: tasks[1:]}
	}
	return api.CancelResults{Results: results}, nil
}

func cancelSelected(
	ctx context.Context, tx *ledger.Tx, sel selection, reason string, changed taskCache,
) ([]outcome, error) {
	found, err := sel.find(ctx, tx.Reader)
	if err != nil {
		return nil, err
	}
	if sel.byFilter() {
		found = topmost(found)
	}
	cancellations, err := tx.CancelMany(ctx, idsOf(found), reason)
	if err != nil {
		return nil, err
	}
	outcomes := make([]outcome, len(found))
	for i, t := range found {
		outcomes[i] = outcome{ID: t.ID, Refusal: t.refusal}
		if t.refusal != nil {
			continue
		}
		c := cancellations[0]
		cancellations = cancellations[1:]
		outcomes[i].Refusal = refusalIn(c.Refusal)
		for _, cancelled := range c.Tasks {
			changed[cancelled.ID] = cancelled
			if cancelled.ID != t.ID {
				outcomes[i].Others = append(outcomes[i].Others, cancelled.ID)
			}
		}
	}
	return outcomes, nil
}

// topmost leaves out the tasks whose parent is there too. The parent's cancel reaches them by its own
// rules, under which a flow's clean-up steps still run.
func topmost(all []selected) []selected {
	isThere := map[task.ID]bool{}
	for _, t := range all {
		isThere[t.ID] = true
	}
	return slices.DeleteFunc(all, func(t selected) bool { return isThere[t.ParentTaskID] })
}

func defaultCancelReason(ctx context.Context) string {
	caller := callerOf(ctx)
	if caller == "" {
		return "cancelled by the operator"
	}
	return "cancelled by task " + plain.Line(caller.Short())
}
