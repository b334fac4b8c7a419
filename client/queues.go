package client

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func queuePath(name, action string) string { return "/v1/queues/" + segment(name) + "/" + action }

// Queues lists the named queues, and says whether all work is paused.
func (c *Client) Queues(ctx context.Context) (api.QueueList, error) {
	return get[api.QueueList](ctx, c, "/v1/queues", nil)
}

// SetQueue makes a queue, or changes its limit.
func (c *Client) SetQueue(ctx context.Context, in api.SetQueue) (task.Queue, error) {
	return post[task.Queue](ctx, c, repeatable, "/v1/queues", in)
}

// PauseQueue keeps a queue's tasks from starting. Those that run go on.
func (c *Client) PauseQueue(ctx context.Context, name string) (task.Queue, error) {
	return post[task.Queue](ctx, c, repeatable, queuePath(name, "pause"), struct{}{})
}

// ResumeQueue undoes PauseQueue.
func (c *Client) ResumeQueue(ctx context.Context, name string) (task.Queue, error) {
	return post[task.Queue](ctx, c, repeatable, queuePath(name, "resume"), struct{}{})
}

// RemoveQueue deletes a queue that no active task and no job uses, and returns it as it was.
func (c *Client) RemoveQueue(ctx context.Context, name string) (task.Queue, error) {
	return post[task.Queue](ctx, c, once, queuePath(name, "remove"), struct{}{})
}

// PauseAll keeps every task and job from starting. What runs goes on.
func (c *Client) PauseAll(ctx context.Context) (api.QueueList, error) {
	return post[api.QueueList](ctx, c, repeatable, "/v1/queues/pause", struct{}{})
}

// ResumeAll undoes PauseAll. A queue that was paused by name stays so.
func (c *Client) ResumeAll(ctx context.Context) (api.QueueList, error) {
	return post[api.QueueList](ctx, c, repeatable, "/v1/queues/resume", struct{}{})
}

// MoveToFront makes a waiting task the next to start.
func (c *Client) MoveToFront(ctx context.Context, lookup string) (task.Task, error) {
	return post[task.Task](ctx, c, repeatable, taskPath(lookup, "/front"), struct{}{})
}
