package client

import (
	"context"
	"strconv"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Diff returns what a task has changed in a git checkout, also while it runs.
func (c *Client) Diff(ctx context.Context, lookup string, q api.DiffQuery) (api.Diff, error) {
	return get[api.Diff](ctx, c, taskPath(lookup, "/diff"), params("stat", strconv.FormatBool(q.Stat)))
}

// Review returns the work that waits to be landed or discarded.
func (c *Client) Review(ctx context.Context) (api.Review, error) {
	return get[api.Review](ctx, c, "/v1/review", nil)
}

// Land queues a task that lands the work of another, and returns it.
func (c *Client) Land(ctx context.Context, lookup string, in api.Land) (task.Task, error) {
	named(&in.Common)
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/land"), in)
}

// DiscardWorktree removes a task's checkout and its branch. RestoreWorktree undoes it for 30 days.
func (c *Client) DiscardWorktree(ctx context.Context, lookup string, in api.Discard) (api.WorktreeInfo, error) {
	return post[api.WorktreeInfo](ctx, c, repeatable, taskPath(lookup, "/discard"), in)
}

// Worktrees returns every worktree, oldest first.
func (c *Client) Worktrees(ctx context.Context) (api.WorktreeList, error) {
	return get[api.WorktreeList](ctx, c, "/v1/worktrees", nil)
}

// Worktree returns the worktree of a task, or the one with this name.
func (c *Client) Worktree(ctx context.Context, lookup string) (api.WorktreeInfo, error) {
	return get[api.WorktreeInfo](ctx, c, "/v1/worktrees/"+segment(lookup), nil)
}

// RestoreWorktree brings back a checkout that was removed or discarded.
func (c *Client) RestoreWorktree(ctx context.Context, lookup string, in api.RestoreWorktree) (api.WorktreeInfo, error) {
	return post[api.WorktreeInfo](ctx, c, repeatable, "/v1/worktrees/"+segment(lookup)+"/restore", in)
}
