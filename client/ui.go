package client

import (
	"context"

	"github.com/errand-run/errand/client/api"
)

// SignInLink makes a link that signs one browser in to the Control UI.
func (c *Client) SignInLink(ctx context.Context, r api.SignInRequest) (api.SignInLink, error) {
	return post[api.SignInLink](ctx, c, repeatable, "/v1/ui/links", r)
}
