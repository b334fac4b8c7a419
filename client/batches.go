package client

import (
	"context"

	"github.com/errand-run/errand/client/api"
)

// SubmitBatch queues a task for each item, all or none. Once it returns, they survive any crash.
// To wait for them all, or to cancel them, use the batch's own task.
func (c *Client) SubmitBatch(ctx context.Context, in api.SubmitBatch) (api.Batch, error) {
	named(&in.Common)
	return post[api.Batch](ctx, c, repeatable, "/v1/batches", in)
}
