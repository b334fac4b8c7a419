package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Diff returns what a task has changed in a git checkout. As in a log, secrets are masked for a
// caller who may not read them.
func (s *Service) Diff(ctx context.Context, lookup string, q api.DiffQuery) (api.Diff, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.Diff{}, err
	}
	diff, owner, err := s.Checkouts.Diff(ctx, lookup, q)
	if err != nil || May(ctx, ReadRawLogs) {
		return diff, explain(err)
	}
	secrets, err := s.secretsAround(ctx, owner)
	if err != nil {
		return api.Diff{}, explain(err)
	}
	diff.Patch = task.OSString(secrets.Redact(string(diff.Patch)))
	return diff, nil
}

// Review returns the work that waits to be landed or discarded.
func (s *Service) Review(ctx context.Context) (api.Review, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.Review{}, err
	}
	return answer(s.Checkouts.Review(ctx))
}

// Worktrees returns every worktree, oldest first.
func (s *Service) Worktrees(ctx context.Context) (api.WorktreeList, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.WorktreeList{}, err
	}
	return answer(s.Checkouts.List(ctx))
}

// Worktree returns the worktree of a task, or the one with this name.
func (s *Service) Worktree(ctx context.Context, lookup string) (api.WorktreeInfo, error) {
	if err := Authorize(ctx, ReadTasks); err != nil {
		return api.WorktreeInfo{}, err
	}
	return answer(s.Checkouts.Find(ctx, lookup))
}

// Land queues a task that lands the work of another.
func (s *Service) Land(ctx context.Context, lookup string, in api.Land) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	return answer(s.Checkouts.Land(ctx, callerOf(ctx), lookup, in))
}

// DiscardWorktree removes a task's checkout and its branch.
func (s *Service) DiscardWorktree(ctx context.Context, lookup string, in api.Discard) (api.WorktreeInfo, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return api.WorktreeInfo{}, err
	}
	return answer(s.Checkouts.Discard(ctx, lookup, in))
}

// RestoreWorktree brings back a checkout that was removed or discarded.
func (s *Service) RestoreWorktree(
	ctx context.Context, lookup string, in api.RestoreWorktree,
) (api.WorktreeInfo, error) {
	if err := Authorize(ctx, ChangeTasks); err != nil {
		return api.WorktreeInfo{}, err
	}
	return answer(s.Checkouts.Restore(ctx, lookup, in))
}
