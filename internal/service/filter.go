package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// siftedRuns is how far back AllJobRuns looks.
const siftedRuns = 10_000

// FilterTasks returns a page of the tasks that a filter lets through, newest first.
func (s *Service) FilterTasks(
	ctx context.Context, filter ledger.TaskFilter, cursor string, limit int,
) (api.TaskPage, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.TaskPage{}, err
	}
	after, limit, err := parsePage(cursor, limit)
	if err = cmp.Or(err,
		checkSizes(sized{"the agent's id", len(filter.AgentID), maxName},
			sized{"the session key", len(filter.SessionKey), maxName})); err != nil {
		return api.TaskPage{}, err
	}
	tasks, next, err := s.Ledger.FilterTasks(ctx, filter, after, limit)
	return answer(api.TaskPage{Tasks: tasks, NextCursor: formatCursor(next)}, err)
}

// ExactTask is Task for a program, which has the whole id and means no other.
func (s *Service) ExactTask(ctx context.Context, id task.ID) (task.Task, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return task.Task{}, err
	}
	if err := checkSizes(sized{"the id", len(id), maxLabel}); err != nil {
		return task.Task{}, err
	}
	return answer(s.Ledger.Task(ctx, id))
}

// TaskByKey returns the task that was submitted with an idempotency key, if there is one.
func (s *Service) TaskByKey(ctx context.Context, key string) (task.Task, bool, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return task.Task{}, false, err
	}
	t, found, err := s.Ledger.Existing(ctx, "", key)
	return t, found, explain(err)
}

// TaskMessages returns up to limit of a built-in agent's messages for a task, after number seq.
func (s *Service) TaskMessages(ctx context.Context, t task.Task, seq int64, limit int) ([]task.Message, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return nil, err
	}
	return answer(session.MessagesOf(ctx, s.Ledger.Reader, t, seq, limit))
}

// AllJobRuns is JobRuns for every job at once.
func (s *Service) AllJobRuns(ctx context.Context, q api.RunQuery) (page api.RunPage, err error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.RunPage{}, err
	}
	if q, err = checkRunQuery(q); err != nil {
		return page, err
	}
	entries := []api.Run{}
	var after ledger.Cursor
	for range siftedRuns / api.MaxPage {
		var tasks []task.Task
		if tasks, after, err = s.Ledger.Page(ctx, ledger.Filter{Runtime: task.Cron}, after, api.MaxPage); err != nil {
			return page, explain(err)
		}
		for _, t := range tasks {
			run := runView(t, 0)
			if t.Kind == task.KindRun && selects(q, run) {
				entries = append(entries, run)
			}
		}
		if after == (ledger.Cursor{}) {
			break
		}
	}
	if q.OldestFirst {
		slices.Reverse(entries)
	}
	page.Entries, page.Offsets = cut(entries, len(entries), q.Offset, q.Limit)
	return page, nil
}
