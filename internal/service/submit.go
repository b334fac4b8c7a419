package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/task"
)

// Submit queues a command, an ACP agent's turn or a sub-agent.
func (s *Service) Submit(ctx context.Context, in api.Submit) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	return answer(s.Admission.Submit(ctx, admission.Spec{Submit: in, Parent: callerOf(ctx)}))
}

// Ask queues a turn in a session as a task.
func (s *Service) Ask(ctx context.Context, in api.Ask) (task.Task, error) {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return task.Task{}, err
	}
	d, err := s.Admission.Turn(ctx, callerOf(ctx), in)
	if err != nil {
		return task.Task{}, explain(err)
	}
	return answer(s.Admission.Admit(ctx, d))
}

// Rerun queues a new task with an earlier one's request.
func (s *Service) Rerun(ctx context.Context, lookup string, in api.Rerun) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return t, err
	}
	return answer(s.Admission.Rerun(ctx, callerOf(ctx), t, in))
}

// Reply gives the agent of a task a message, and returns the task that will answer it.
func (s *Service) Reply(ctx context.Context, lookup string, in api.Reply) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return t, err
	}
	return answer(s.Admission.Reply(ctx, callerOf(ctx), t, in))
}
