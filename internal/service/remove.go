package service

import (
	"cmp"
	"context"
	"fmt"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// RemoveMany deletes ended tasks in one change, with their logs and files. One that is active, or
// that something still needs, stays, and does not spare the others.
func (s *Service) RemoveMany(ctx context.Context, in api.RemoveMany) (api.RemoveResults, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return api.RemoveResults{}, err
	}
	key, err := requestKey(in.RequestID, "remove", in.Selection)
	if err != nil {
		return api.RemoveResults{}, err
	}
	// A repeat is answered before its filter is checked, which may name a batch that is gone by now.
	outcomes, isRepeat, err := ledger.Receipt[[]outcome](ctx, s.Ledger.Reader, key)
	if err == nil && !isRepeat {
		outcomes, err = s.markRemoved(ctx, in.Selection, key)
	}
	if err != nil {
		return api.RemoveResults{}, explain(err)
	}
	results := make([]api.RemoveResult, len(outcomes))
	var removed []task.ID
	for i, o := range outcomes {
		results[i] = api.RemoveResult{TaskID: o.ID, PartIDs: o.Others, Error: o.Refusal}
		removed = append(removed, o.Others...)
		if o.Refusal == nil {
			removed = append(removed, o.ID)
		}
	}
	if err := s.Ledger.PruneRemoved(ctx, removed, s.Files.Remove); err != nil {
		return api.RemoveResults{}, explain(
			fmt.Errorf("some tasks could not be deleted yet, and each sweep will try again: %w", err))
	}
	return api.RemoveResults{Results: results}, nil
}

func (s *Service) markRemoved(ctx context.Context, in api.Selection, key ledger.RequestKey) ([]outcome, error) {
	sel, err := s.checkSelection(ctx, in, api.MaxChanged)
	if err != nil {
		return nil, err
	}
	// A batch has failed if any of its tasks has. A filter for failures must not take the others.
	opts := ledger.RemoveOptions{Caller: callerOf(ctx), WholeBatches: !sel.byFilter(), KeepUndelivered: sel.byFilter()}
	return ledger.WriteOnce(ctx, s.Ledger, key, func(ctx context.Context, tx *ledger.Tx) ([]outcome, error) {
		found, err := sel.find(ctx, tx.Reader)
		if err != nil {
			return nil, err
		}
		matched := len(found)
		if sel.byFilter() {
			if found, err = withTheirBatches(ctx, tx.Reader, found); err != nil {
				return nil, err
			}
		}
		removals, err := tx.Remove(ctx, idsOf(found), opts)
		if err != nil {
			return nil, err
		}
		var outcomes []outcome
		for i, t := range found {
			var removal ledger.Removal
			if t.refusal == nil {
				removal, removals = removals[0], removals[1:]
			}
			if removal.Refusal != nil && i >= matched {
				continue // Nobody asked for this batch, and some of its tasks stay.
			}
			outcomes = append(outcomes, outcome{t.ID, removal.Parts, cmp.Or(t.refusal, refusalIn(removal.Refusal))})
		}
		return outcomes, nil
	})
}

// withTheirBatches adds the own task of each batch that some tasks are in, so that it goes with the last of them.
func withTheirBatches(ctx context.Context, r ledger.Reader, found []selected) ([]selected, error) {
	isThere := map[task.ID]bool{"": true}
	for _, t := range found {
		isThere[t.ID] = true
	}
	all := found
	for _, t := range found {
		if isThere[t.BatchID] {
			continue
		}
		isThere[t.BatchID] = true
		own, exists, err := r.FindTask(ctx, t.BatchID)
		if err != nil {
			return nil, err
		}
		if exists {
			all = append(all, selected{Task: own})
		}
	}
	return all, nil
}
