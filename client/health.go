package client

import (
	"context"
	"strconv"

	"github.com/errand-run/errand/client/api"
)

// Gateway describes the gateway.
func (c *Client) Gateway(ctx context.Context) (api.Gateway, error) {
	return get[api.Gateway](ctx, c, "/v1/gateway", nil)
}

// Reload has the gateway read its config and its ledger afresh.
func (c *Client) Reload(ctx context.Context) (api.Gateway, error) {
	return post[api.Gateway](ctx, c, repeatable, "/v1/gateway/reload", struct{}{})
}

// Status sums up the ledger and the gateway.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return get[api.Status](ctx, c, "/v1/status", nil)
}

// Digest sums up a period, with what needs a person first.
func (c *Client) Digest(ctx context.Context, q api.DigestQuery) (api.Digest, error) {
	return get[api.Digest](ctx, c, "/v1/digest", params("since", strconv.FormatInt(int64(q.Since), 10)))
}

// Audit reports what is wrong with tasks and flows.
func (c *Client) Audit(ctx context.Context, q api.AuditQuery) (api.Audit, error) {
	return get[api.Audit](ctx, c, "/v1/audit",
		params("severity", optional(q.Severity), "code", optional(q.Code), "limit", optional(q.Limit)))
}

// Maintenance reports what a sweep would do now or, with apply, does it.
func (c *Client) Maintenance(ctx context.Context, apply bool) (api.Maintenance, error) {
	if apply {
		return post[api.Maintenance](ctx, c, waiting, "/v1/maintenance", struct{}{})
	}
	return get[api.Maintenance](ctx, c, "/v1/maintenance", nil)
}
