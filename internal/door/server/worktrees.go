package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
)

func (r router) addWorktreeRoutes() {
	s := r.service
	read := r.allowing(service.ReadTasks)
	start := r.allowing(service.StartTasks)
	change := r.allowing(service.ChangeTasks)
	type diffQuery struct {
		Lookup
		Stat bool `query:"stat" doc:"Leave the patch out."`
	}
	handle(read, operation("GET /v1/tasks/{id}/diff", "getDiff", "Get what a task has changed in a git checkout"),
		func(ctx context.Context, in *diffQuery) (api.Diff, error) {
			return s.Diff(ctx, in.ID, api.DiffQuery{Stat: in.Stat})
		})
	handle(read, operation("GET /v1/review", "getReview", "List the work that waits to be landed or discarded"),
		func(ctx context.Context, _ *struct{}) (api.Review, error) { return s.Review(ctx) })
	withIDAndBody(start, operation("POST /v1/tasks/{id}/land", "landTask", "Make a task that lands another's work"),
		s.Land)
	withIDAndBody(change,
		operation("POST /v1/tasks/{id}/discard", "discardWorktree", "Remove a task's checkout and branch"),
		s.DiscardWorktree)
	handle(read, operation("GET /v1/worktrees", "listWorktrees", "List worktrees, oldest first"),
		func(ctx context.Context, _ *struct{}) (api.WorktreeList, error) { return s.Worktrees(ctx) })
	withID(read, operation("GET /v1/worktrees/{id}", "getWorktree", "Get a worktree"), s.Worktree)
	withIDAndBody(change, operation("POST /v1/worktrees/{id}/restore", "restoreWorktree", "Bring back a checkout"),
		s.RestoreWorktree)
}
