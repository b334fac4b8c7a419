package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/service/tokens"
	"github.com/errand-run/errand/internal/util/pace"
)

// OwnTokenID stands for the gateway's own token, which has every scope and no record.
const OwnTokenID = "gateway"

func ownToken() api.Token { return api.Token{ID: OwnTokenID, Scopes: []api.Scope{api.ScopeAdmin}} }

// ErrRevoked is the cause of a context that has ended with its token or its sign-in.
var ErrRevoked = errors.New("the token was revoked")

type tokenKey struct{}

// TokenOf returns the token that a door has let a call in with. It has no scopes if
// there is none.
func TokenOf(ctx context.Context) api.Token {
	t, _ := ctx.Value(tokenKey{}).(api.Token)
	return t
}

func forbidden(format string, args ...any) error {
	return &api.Error{
		Status:  http.StatusForbidden,
		Code:    api.CodeForbidden,
		Message: "refused: " + fmt.Sprintf(format, args...),
	}
}

func hashOf(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

type authenticatedKey struct{}

// OnAuthenticated has notify called whenever a token is accepted under ctx.
func OnAuthenticated(ctx context.Context, notify func()) context.Context {
	return context.WithValue(ctx, authenticatedKey{}, notify)
}

// withToken returns the context of a call whose token has been accepted.
func withToken(ctx context.Context, t api.Token) context.Context {
	if notify, ok := ctx.Value(authenticatedKey{}).(func()); ok {
		notify()
	}
	return context.WithValue(ctx, tokenKey{}, t)
}

// Authenticate returns a context that carries the token, and ends if that is revoked.
// The caller cancels it when the request or the connection is over.
func (s *Service) Authenticate(ctx context.Context, secret string) (context.Context, context.CancelFunc, error) {
	secret = strings.TrimSpace(secret)
	if s.OwnToken != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(s.OwnToken)) == 1 {
		return s.AuthenticateID(ctx, OwnTokenID)
	}
	return s.whileValid(ctx, func() (api.Token, bool, error) {
		return tokens.ByHash(ctx, s.Ledger.Reader, hashOf(secret))
	})
}

// AuthenticateID is Authenticate for a door that has its own proof that a token's
// holder sent the caller, as a sign-in link is.
func (s *Service) AuthenticateID(ctx context.Context, id string) (context.Context, context.CancelFunc, error) {
	if id == OwnTokenID {
		ctx, cancel := context.WithCancel(withToken(ctx, ownToken()))
		return ctx, cancel, nil
	}
	return s.whileValid(ctx, func() (api.Token, bool, error) { return tokens.ByID(ctx, s.Ledger.Reader, id) })
}

func (s *Service) whileValid(
	ctx context.Context, find func() (api.Token, bool, error),
) (context.Context, context.CancelFunc, error) {
	revoked, stop := s.Ledger.Watch(tokens.Revoked)
	t, valid, err := find()
	if !valid {
		stop()
		return nil, nil, cmp.Or(explain(err), error(&api.Error{
			Status: http.StatusUnauthorized, Code: api.CodeUnauthorized,
			Message: "the token is missing, wrong or revoked; send the one in the gateway's gateway.token, " +
				"or one from errand token create",
		}))
	}
	ctx, cancel := context.WithCancelCause(withToken(ctx, t))
	go func() {
		defer stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-revoked:
			}
			// A ledger that cannot be read says nothing about the token.
			_, valid, err := find()
			for err != nil && pace.Sleep(ctx, time.Second) {
				_, valid, err = find()
			}
			if !valid {
				cancel(ErrRevoked)
			}
		}
	}()
	return ctx, func() { cancel(nil) }, nil
}

// CreateToken makes a token.
func (s *Service) CreateToken(ctx context.Context, in api.CreateToken) (api.NewToken, error) {
	if err := Authorize(ctx, ManageTokens); err != nil {
		return api.NewToken{}, err
	}
	err := cmp.Or(
		input.CheckSize("the name", len(in.Name), input.MaxName),
		input.CheckSize("the list of scopes", len(in.Scopes), input.MaxName))
	if len(in.Scopes) == 0 {
		in.Scopes = []api.Scope{""} // Which is refused with the choices.
	}
	for i := range in.Scopes {
		err = cmp.Or(err, normalizeChoice("the scope", &in.Scopes[i], api.Scopes()...))
	}
	if err != nil {
		return api.NewToken{}, err
	}
	t := api.Token{
		ID:     uuid.NewString()[:8],
		Name:   s.Admission.Line(in.Name),
		Scopes: slices.Compact(slices.Sorted(slices.Values(in.Scopes))),
	}
	if err := s.allowPosting(&t, in.PostTo); err != nil {
		return api.NewToken{}, err
	}
	secret := "errand_" + rand.Text() + rand.Text()
	t, err = tokens.Add(ctx, s.Ledger, t, hashOf(secret))
	if err != nil {
		return api.NewToken{}, explain(err)
	}
	return api.NewToken{Token: t, Secret: secret}, nil
}

// Tokens lists the tokens.
func (s *Service) Tokens(ctx context.Context) (api.TokenList, error) {
	if err := Authorize(ctx, ManageTokens); err != nil {
		return api.TokenList{}, err
	}
	all, err := tokens.All(ctx, s.Ledger.Reader)
	return answer(api.TokenList{Tokens: all}, err)
}

// RevokeToken ends a token, and the requests that are using it.
func (s *Service) RevokeToken(ctx context.Context, lookup string) (api.Token, error) {
	if err := Authorize(ctx, ManageTokens); err != nil {
		return api.Token{}, err
	}
	t, err := tokens.Revoke(ctx, s.Ledger, strings.TrimSpace(lookup))
	return t, withHint(err, "errand token list")
}
