package service

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service/tokens"
)

type signInKey struct{}

// SignInOf returns the sign-in that AuthenticateSignIn has let a call in with.
func SignInOf(ctx context.Context) tokens.SignIn {
	s, _ := ctx.Value(signInKey{}).(tokens.SignIn)
	return s
}

// AuthenticateSignIn is Authenticate for a browser. The context also ends if the browser is signed out.
func (s *Service) AuthenticateSignIn(ctx context.Context, id string) (context.Context, context.CancelFunc, error) {
	signIn, _, err := tokens.SignInByID(ctx, s.Ledger, id)
	if err != nil {
		return nil, nil, explain(err)
	}
	return s.whileValid(context.WithValue(ctx, signInKey{}, signIn), func() (api.Token, bool, error) {
		current, found, err := tokens.SignInByID(ctx, s.Ledger, id)
		switch {
		case !found:
			return api.Token{}, false, err
		case current.TokenID == OwnTokenID:
			return ownToken(), true, nil
		}
		return tokens.ByID(ctx, s.Ledger.Reader, current.TokenID)
	})
}

// SaveSignIn lets a browser act with the caller's token. It renews a sign-in that has the same id.
func (s *Service) SaveSignIn(ctx context.Context, signIn tokens.SignIn) error {
	if err := Authorize(ctx, SignIn); err != nil {
		return err
	}
	signIn.TokenID = TokenOf(ctx).ID
	return explain(tokens.SaveSignIn(ctx, s.Ledger, signIn))
}

// SignOut ends the caller's sign-in.
func (s *Service) SignOut(ctx context.Context) error {
	return s.endSignIns(ctx, func(write context.Context, tx *ledger.Tx) error {
		return tokens.EndSignIn(write, tx, SignInOf(ctx).ID)
	})
}

// SignOutEverywhere ends every browser's sign-in.
func (s *Service) SignOutEverywhere(ctx context.Context) error {
	return s.endSignIns(ctx, tokens.EndAllSignIns)
}

func (s *Service) endSignIns(ctx context.Context, end func(context.Context, *ledger.Tx) error) error {
	if err := Authorize(ctx, SignIn); err != nil {
		return err
	}
	// The commit ends the caller's own context, which must not read as a failure.
	return explain(s.Ledger.Write(context.WithoutCancel(ctx), end))
}
