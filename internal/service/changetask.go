package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// SetNotify changes a task's policy.
func (s *Service) SetNotify(ctx context.Context, lookup string, in api.SetNotify) (task.Task, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return task.Task{}, err
	}
	policy, err := input.Choose("the notify policy", in.Policy, task.NotifyPolicies()...)
	if err != nil {
		return task.Task{}, err
	}
	return s.onTask(ctx, lookup, func(ctx context.Context, id task.ID) (task.Task, error) {
		return s.Ledger.SetNotify(ctx, id, policy)
	})
}

// Redeliver sends an undelivered result again, without running the work again.
func (s *Service) Redeliver(ctx context.Context, lookup string) (task.Task, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return task.Task{}, err
	}
	return s.onTask(ctx, lookup, s.Ledger.Redeliver)
}

// Dismiss records that a failure or a loss is known, or that an undelivered result is not wanted.
func (s *Service) Dismiss(ctx context.Context, lookup string) (task.Task, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return task.Task{}, err
	}
	return s.onTask(ctx, lookup, s.Ledger.Dismiss)
}

// onTask makes a change to the task that a lookup names.
func (s *Service) onTask(
	ctx context.Context, lookup string, change func(context.Context, task.ID) (task.Task, error),
) (task.Task, error) {
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return t, err
	}
	return answer(change(ctx, t.ID))
}

// Approvals returns the tasks that wait for an answer, oldest first.
func (s *Service) Approvals(ctx context.Context) (api.TaskPage, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.TaskPage{}, err
	}
	asOf, idErr := s.Ledger.LastEventID(ctx)
	tasks, err := s.Ledger.AwaitingApproval(ctx)
	return answer(api.TaskPage{Tasks: tasks, LastEventID: asOf}, cmp.Or(idErr, err))
}

// Answer answers a permission request.
func (s *Service) Answer(ctx context.Context, lookup string, in api.Answer) (task.Approval, error) {
	if err := Authorize(ctx, AnswerApprovals); err != nil {
		return task.Approval{}, err
	}
	decision, err := input.Choose("the decision", in.Decision, task.Approved, task.Denied)
	if err = cmp.Or(onlyPeople(ctx), err,
		input.CheckSize("the approval's id", len(in.ApprovalID), input.MaxName)); err != nil {
		return task.Approval{}, err
	}
	t, err := s.Task(ctx, lookup)
	if err != nil {
		return task.Approval{}, err
	}
	return answer(s.decide(ctx, t, task.Approval{ID: in.ApprovalID, Decision: decision, Reason: "by the operator"}))
}

// onlyPeople keeps work from answering for itself or for other work: the point of
// asking is that a person decides.
func onlyPeople(ctx context.Context) error {
	if callerOf(ctx) == "" {
		return nil
	}
	return forbidden("a permission request cannot be answered from inside a task; " +
		"a person must answer it from their own shell")
}

// decide stores an answer. A built-in agent asks through the tasks that it starts, and a
// flow through its steps, so an answer to either is for the one below it that waits.
func (s *Service) decide(ctx context.Context, t task.Task, a task.Approval) (task.Approval, error) {
	if err := onlyPeople(ctx); err != nil {
		return a, err
	}
	if !t.IsBuiltinAgent() && !t.RunsNothing() || t.ApprovalID != "" {
		return s.Ledger.Answer(ctx, t.ID, a)
	}
	waiting, err := s.Ledger.AwaitingApproval(ctx)
	var below []string
	for _, w := range waiting {
		line, lineErr := s.Ledger.Lineage(ctx, w)
		err = cmp.Or(err, lineErr)
		if slices.ContainsFunc(line, func(above task.Task) bool { return above.ID == t.ID }) {
			below = append(below, string(w.ID))
		}
	}
	switch {
	case err != nil:
		return a, err
	case len(below) > 1:
		return a, input.Invalid("several tasks below task %s wait for an answer; name one of them: %s", t.ID.Short(),
			describe.Choices(below))
	case len(below) == 1:
		return s.Ledger.Answer(ctx, task.ID(below[0]), a)
	}
	return s.Ledger.Answer(ctx, t.ID, a)
}
