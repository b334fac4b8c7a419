package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// RerunMany queues a new task for each of several earlier ones, in one change. One that cannot be
// repeated does not hold up the others.
func (s *Service) RerunMany(ctx context.Context, in api.RerunMany) (api.RerunResults, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return api.RerunResults{}, err
	}
	sel, selErr := s.checkSelection(ctx, in.Selection, api.MaxChanged)
	key, keyErr := requestKey(in.RequestID, "rerun", in.Selection)
	if err := cmp.Or(selErr, keyErr); err != nil {
		return api.RerunResults{}, err
	}
	if in.Changes.TaskID != "" || in.Changes.Key != "" || in.Changes.Reader != nil {
		return api.RerunResults{}, input.Invalid("a key, a task id or a reader is for one task; rerun that one alone")
	}
	made := taskCache{}
	outcomes, isRepeat, err := ledger.Receipt[[]outcome](ctx, s.Ledger.Reader, key)
	if err == nil && !isRepeat {
		outcomes, err = s.rerunSelected(ctx, sel, in.Changes, key, made)
	}
	if err != nil {
		return api.RerunResults{}, explain(err)
	}
	results := make([]api.RerunResult, len(outcomes))
	for i, o := range outcomes {
		results[i] = api.RerunResult{EarlierID: o.ID, Error: o.Refusal}
		reruns, err := made.get(ctx, s.Ledger.Reader, o.Others...)
		if err != nil {
			return api.RerunResults{}, explain(err)
		}
		if len(reruns) > 0 {
			results[i].Task = &reruns[0]
		}
	}
	return api.RerunResults{Results: results}, nil
}

// rerunPlan is what a RerunMany is about to store.
type rerunPlan struct {
	*admission.Reruns
	found    []selected
	byFilter bool
	// startedAgain has, for a task that is not rerun because the one that started it is, that one's id.
	startedAgain map[task.ID]task.ID
}

func (s *Service) rerunSelected(
	ctx context.Context, sel selection, changes api.Rerun, key ledger.RequestKey, made taskCache,
) ([]outcome, error) {
	plan, err := s.planReruns(ctx, sel, changes)
	if err != nil {
		return nil, err
	}
	var outcomes []outcome
	if err = plan.SaveFiles(ctx); err == nil {
		outcomes, err = ledger.WriteOnce(ctx, s.Ledger, key,
			func(ctx context.Context, tx *ledger.Tx) ([]outcome, error) {
				return plan.store(ctx, tx, made)
			})
	}
	for _, d := range plan.Drafts {
		if _, isStored := made[d.Task.ID]; !isStored || err != nil {
			s.Admission.DiscardFiles(ctx, d)
		}
	}
	return outcomes, err
}

func (s *Service) planReruns(ctx context.Context, sel selection, changes api.Rerun) (rerunPlan, error) {
	sel.filter.NotRerun = true
	found, err := sel.find(ctx, s.Ledger.Reader)
	if err != nil {
		return rerunPlan{}, err
	}
	if sel.byFilter() { // A batch only stands for its tasks, which match or not by themselves.
		found = slices.DeleteFunc(found, selected.LeadsBatch)
	}
	plan := rerunPlan{s.Admission.NewReruns(callerOf(ctx), changes), found, sel.byFilter(), map[task.ID]task.ID{}}

	// A task is newer than those that it follows, and than the one that started it.
	oldestFirst := make([]*selected, len(found))
	for i := range found {
		oldestFirst[i] = &found[i]
	}
	slices.SortStableFunc(oldestFirst, func(a, b *selected) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	for _, t := range oldestFirst {
		starter := cmp.Or(plan.startedAgain[t.ParentTaskID], t.ParentTaskID)
		switch {
		case t.refusal != nil:
		case plan.byFilter && plan.NewID(starter) != "":
			plan.startedAgain[t.ID] = starter // A rerun of its own would have its work done twice.
		default:
			err := plan.Add(ctx, t.Task)
			t.refusal = refusalIn(err)
			if err != nil && t.refusal == nil {
				return plan, err
			}
		}
	}
	return plan, nil
}

func (p rerunPlan) store(ctx context.Context, tx *ledger.Tx, made taskCache) ([]outcome, error) {
	for _, d := range p.Drafts {
		earlier, err := tx.Load(ctx, d.RerunOf)
		if err != nil {
			return nil, err
		}
		if p.byFilter && earlier.RerunAs != "" {
			continue // Another request has just rerun it.
		}
		t, err := tx.Admit(ctx, d.Admission)
		if err != nil {
			return nil, err
		}
		made[t.ID] = t.Task
	}
	var outcomes []outcome
	for _, t := range p.found {
		starter, isStartedAgain := p.startedAgain[t.ID]
		rerun, isMade := made[p.NewID(cmp.Or(starter, t.ID))]
		switch {
		case t.refusal != nil:
			outcomes = append(outcomes, outcome{ID: t.ID, Refusal: t.refusal})
		case isMade && isStartedAgain:
			if err := tx.MarkRerun(ctx, t.ID, rerun.ID); err != nil {
				return nil, err
			}
		case isMade:
			outcomes = append(outcomes, outcome{ID: t.ID, Others: []task.ID{rerun.ID}})
		}
	}
	return outcomes, nil
}
