package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
)

func (r router) addTokenRoutes() {
	s := r.service
	manage := r.allowing(service.ManageTokens)
	withBody(manage, operation("POST /v1/tokens", "createToken", "Make a token with scopes"), s.CreateToken)
	handle(manage, operation("GET /v1/tokens", "listTokens", "List the tokens"),
		func(ctx context.Context, _ *struct{}) (api.TokenList, error) {
			return s.Tokens(ctx)
		})
	type token struct {
		ID string `path:"id" doc:"A token's id or name."`
	}
	handle(manage, operation("POST /v1/tokens/{id}/revoke", "revokeToken", "End a token"),
		func(ctx context.Context, in *token) (api.Token, error) {
			return s.RevokeToken(ctx, in.ID)
		})
}
