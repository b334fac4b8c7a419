package client

import (
	"context"

	"github.com/errand-run/errand/client/api"
)

// CreateToken makes a token. The answer is the only place where it is ever shown.
func (c *Client) CreateToken(ctx context.Context, in api.CreateToken) (api.NewToken, error) {
	return post[api.NewToken](ctx, c, once, "/v1/tokens", in)
}

// Tokens lists the tokens, revoked ones too.
func (c *Client) Tokens(ctx context.Context) (api.TokenList, error) {
	return get[api.TokenList](ctx, c, "/v1/tokens", nil)
}

// RevokeToken ends a token, given its id or its name, and the requests that are using it.
func (c *Client) RevokeToken(ctx context.Context, lookup string) (api.Token, error) {
	return post[api.Token](ctx, c, repeatable, "/v1/tokens/"+segment(lookup)+"/revoke", struct{}{})
}
