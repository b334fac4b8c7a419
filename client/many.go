package client

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// CancelMany is Cancel for several tasks in one change, so that none of them starts in a slot that another has
// left. One that cannot be cancelled does not stop the others.
func (c *Client) CancelMany(ctx context.Context, in api.CancelMany) (api.CancelResults, error) {
	in.RequestID = cmp.Or(in.RequestID, uuid.NewString())
	return post[api.CancelResults](ctx, c, repeatable, "/v1/tasks/cancel", in)
}

// RerunMany is Rerun for several tasks in one change. One that cannot be rerun does not stop the others.
func (c *Client) RerunMany(ctx context.Context, in api.RerunMany) (api.RerunResults, error) {
	in.RequestID = cmp.Or(in.RequestID, uuid.NewString())
	return post[api.RerunResults](ctx, c, repeatable, "/v1/tasks/rerun", in)
}

// RemoveMany deletes ended tasks in one change, with their logs and files. One that is active, or that
// something still needs, stays.
func (c *Client) RemoveMany(ctx context.Context, in api.RemoveMany) (api.RemoveResults, error) {
	in.RequestID = cmp.Or(in.RequestID, uuid.NewString())
	return post[api.RemoveResults](ctx, c, repeatable, "/v1/tasks/remove", in)
}

// FindMany returns the tasks that WaitMany would wait for, as they stand. Where a filter selects a task
// that was rerun, its latest rerun takes its place, and one that was dismissed is left out.
func (c *Client) FindMany(ctx context.Context, in api.Selection) (api.TaskList, error) {
	return post[api.TaskList](ctx, c, repeatable, "/v1/tasks/find", in)
}

// WaitMany returns the tasks of FindMany once they have all ended.
func (c *Client) WaitMany(ctx context.Context, in api.Selection) (api.TaskList, error) {
	// The tasks are found once. After a lost connection, a filter might select others.
	found, err := c.FindMany(ctx, in)
	if err != nil {
		return api.TaskList{}, err
	}
	ended := []task.Task{}
	for _, t := range found.Tasks {
		now := t
		if t.Status.Active() {
			now, err = c.Wait(ctx, string(t.ID))
			if api.WasDiscarded(t, err) {
				continue
			}
			if err != nil {
				return api.TaskList{}, err
			}
		}
		ended = append(ended, now)
	}
	return api.TaskList{Count: len(ended), Tasks: ended}, nil
}
