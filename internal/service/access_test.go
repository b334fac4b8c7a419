package service

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service/tokens"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
)

func TestAnOutageNeitherRevokesATokenNorHidesThatItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Service{Ledger: ledgertest.SQLite(t).Ledger}
		back := time.Now().Add(time.Minute)
		looked := false
		ctx, done, err := s.whileValid(t.Context(), func() (api.Token, bool, error) {
			switch {
			case !looked:
				looked = true
				return api.Token{}, true, nil
			case time.Now().Before(back):
				return api.Token{}, false, ledger.ErrUnreachable
			}
			return api.Token{}, false, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		defer done()
		s.Ledger.Wake(tokens.Revoked)
		<-ctx.Done()
		early := time.Until(back)
		if early > 0 || !errors.Is(context.Cause(ctx), ErrRevoked) {
			t.Errorf("the stream ended with %q, %s before the ledger was back", context.Cause(ctx), early)
		}
	})
}
