package client

import (
	"cmp"
	"context"
	"strconv"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func flowPath(lookup, action string) string { return "/v1/flows/" + segment(lookup) + action }

// Flow returns the flow that a lookup names: an id, a unique prefix of one, or an
// owner key.
func (c *Client) Flow(ctx context.Context, lookup string) (api.Flow, error) {
	return get[api.Flow](ctx, c, flowPath(lookup, ""), nil)
}

// Flows returns a page of flows, newest first.
func (c *Client) Flows(ctx context.Context, q api.FlowQuery) (api.FlowPage, error) {
	return get[api.FlowPage](ctx, c, "/v1/flows",
		params("status", string(q.Status), "mode", string(q.Mode), "limit", strconv.Itoa(q.Limit), "cursor", q.Cursor))
}

// CreateFlow starts a managed flow. Each later change names the revision that the
// caller last read, and fails with api.CodeConflict if the flow has moved on.
func (c *Client) CreateFlow(ctx context.Context, in api.CreateFlow) (api.Flow, error) {
	in.FlowID = cmp.Or(in.FlowID, task.FlowID(uuid.NewString()))
	return post[api.Flow](ctx, c, repeatable, "/v1/flows", in)
}

// LinkTask makes a task a part of a managed flow.
func (c *Client) LinkTask(ctx context.Context, lookup string, in api.LinkTask) (api.Flow, error) {
	return post[api.Flow](ctx, c, repeatable, flowPath(lookup, "/link"), in)
}

// WaitFlow pauses a managed flow.
func (c *Client) WaitFlow(ctx context.Context, lookup string, in api.WaitFlow) (api.Flow, error) {
	return post[api.Flow](ctx, c, repeatable, flowPath(lookup, "/wait"), in)
}

// ResumeFlow makes a managed flow run again.
func (c *Client) ResumeFlow(ctx context.Context, lookup string, in api.FlowStep) (api.Flow, error) {
	return post[api.Flow](ctx, c, repeatable, flowPath(lookup, "/resume"), in)
}

// FinishFlow ends a managed flow.
func (c *Client) FinishFlow(ctx context.Context, lookup string, in api.FinishFlow) (api.Flow, error) {
	return post[api.Flow](ctx, c, repeatable, flowPath(lookup, "/finish"), in)
}

// CancelFlow stores a cancel for a flow and its tasks.
func (c *Client) CancelFlow(ctx context.Context, lookup string) (api.Flow, error) {
	// An owner key would name the next flow if the call were repeated.
	return post[api.Flow](ctx, c, once, flowPath(lookup, "/cancel"), struct{}{})
}

// RunFlow runs a flow file. To wait for the flow, Wait for the task that has its id.
func (c *Client) RunFlow(ctx context.Context, in api.RunFlow) (api.Flow, error) {
	in.TaskID = cmp.Or(in.TaskID, task.ID(uuid.NewString()))
	return post[api.Flow](ctx, c, repeatable, "/v1/flows/run", in)
}

// FollowUpFlow runs a flow from a file again, reusing the steps that succeeded.
func (c *Client) FollowUpFlow(ctx context.Context, lookup string, in api.RunFlow) (api.Flow, error) {
	in.TaskID = cmp.Or(in.TaskID, task.ID(uuid.NewString()))
	return post[api.Flow](ctx, c, repeatable, flowPath(lookup, "/follow-up"), in)
}
