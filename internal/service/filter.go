package service

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

// FilterTasks returns a page of the tasks that a filter lets through, newest first.
func (s *Service) FilterTasks(
	ctx context.Context, filter ledger.TaskFilter, cursor string, limit int,
) (api.TaskPage, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.TaskPage{}, err
	}
	after, limit, err := parsePage(cursor, limit)
	err = cmp.Or(err,
		input.CheckSize("the agent's id", len(filter.AgentID), input.MaxName),
		input.CheckSize("the session key", len(filter.SessionKey), input.MaxName))
	if err != nil {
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
	if err := input.CheckSize("the id", len(id), input.MaxLabel); err != nil {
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
