package service

import (
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// FindMany returns the tasks that WaitMany would wait for, as they stand. Where a filter selects a
// task that was rerun, its latest rerun takes its place. An id that names no task is an error.
func (s *Service) FindMany(ctx context.Context, in api.Selection) (api.TaskList, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.TaskList{}, err
	}
	sel, err := s.checkSelection(ctx, in, api.MaxFound)
	if err != nil {
		return api.TaskList{}, err
	}
	found, err := sel.find(ctx, s.Ledger.Reader)
	if err != nil {
		return api.TaskList{}, explain(err)
	}
	tasks := make([]task.Task, len(found))
	for i, t := range found {
		if t.refusal != nil {
			return api.TaskList{}, t.refusal
		}
		tasks[i] = t.Task
	}
	if sel.byFilter() {
		tasks, err = s.worthAwaiting(ctx, tasks)
	}
	return answer(api.TaskList{Count: len(tasks), Tasks: tasks}, err)
}

// worthAwaiting returns the tasks whose ends say how the work that a filter matched has gone.
func (s *Service) worthAwaiting(ctx context.Context, matched []task.Task) ([]task.Task, error) {
	leftOut := map[task.ID]bool{callerOf(ctx): true}
	for _, t := range matched {
		leftOut[t.BatchID] = true // Its members speak for it, and their reruns may have mended it.
	}
	tasks := []task.Task{}
	for _, t := range matched {
		latest, err := s.Ledger.LatestRerun(ctx, t)
		if err != nil {
			return nil, err
		}
		if !leftOut[latest.ID] && latest.DismissedAt == 0 && latest.DeletedRerunStatus != task.Succeeded {
			tasks = append(tasks, latest)
		}
		leftOut[latest.ID] = true
	}
	return tasks, nil
}

// WaitMany returns the tasks of FindMany once they have all ended.
func (s *Service) WaitMany(ctx context.Context, in api.Selection) (api.TaskList, error) {
	list, err := s.FindMany(ctx, in)
	if err != nil {
		return api.TaskList{}, err
	}
	for i, t := range list.Tasks {
		if !t.Status.Active() {
			continue
		}
		list.Tasks[i], err = s.Wait(ctx, string(t.ID))
		if err != nil && !api.WasDiscarded(t, err) {
			return api.TaskList{}, err
		}
	}
	list.Tasks = slices.DeleteFunc(list.Tasks, func(t task.Task) bool { return t.ID == "" })
	list.Count = len(list.Tasks)
	return list, nil
}
