package model_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

// unavailable returns the error of a request that is worth making again.
func unavailable(t *testing.T, p model.Provider, phrases ...string) error {
	t.Helper()
	reply, err := ask(t.Context(), p, hello())
	if !errors.Is(err, model.ErrUnavailable) {
		t.Fatalf("got %+v and %v, want an error that may pass", reply, err)
	}
	wantError(t, err, phrases...)
	return err
}

func TestAPartOfAReplyIsNoReply(t *testing.T) {
	for fault, want := range map[fake.Fault]string{
		fake.BreakOff:   "the reply broke off",
		fake.EndEarly:   "the reply broke off",
		fake.ErrorEvent: "the provider failed (an error in the stream: Overloaded)",
	} {
		everyAPI(t, func(t *testing.T, api model.API) {
			s := serve(t, fake.InOrder(fake.Say("Half").Call("delete", "{}").Then(fault)))
			err := unavailable(t, s.Provider(api))
			equal(t, model.Cause(err), "model test/fake: "+want)
			equal(t, errors.Is(err, model.ErrBrokeOff), fault != fake.ErrorEvent)
		})
	}
}

func TestErrorsThatMayPass(t *testing.T) {
	for status, want := range map[int]string{429: "rate limit", 500: "provider failed", 529: "provider failed"} {
		everyAPI(t, func(t *testing.T, api model.API) {
			s := serve(t, fake.InOrder(fake.Fail(status, time.Minute)))
			equal(t, model.RetryAfter(unavailable(t, s.Provider(api), want)), time.Minute)
			equal(t, len(s.Requests()), 1)
		})
	}
	const throttled = `{"message":"Too many tokens, please wait before trying again."}`
	_ = unavailable(t, canned(t, model.OpenAI, http.StatusTooManyRequests, throttled), "rate limit")
}

func TestSilence(t *testing.T) {
	for _, reply := range []fake.Reply{fake.Hang(), fake.Say("So").Then(fake.Stall)} {
		everyAPI(t, func(t *testing.T, api model.API) {
			t.Parallel()
			p := serve(t, fake.InOrder(reply)).Provider(api)
			p.Silence = 50 * time.Millisecond
			_ = unavailable(t, p, "sent nothing for 50ms")
		})
	}
}

func TestAServerThatIsDown(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Empty()))
		p := s.Provider(api)
		p.BaseURL = strings.Replace(p.BaseURL, "://", "://me:hunter2@", 1)
		s.Close()
		if err := unavailable(t, p, "no answer from the server"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %q", err)
		}
	})
}

func TestCancellingEndsTheRequest(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Say("So").Then(fake.Stall)))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r := hello()
		r.OnText = func(string) { cancel() }
		if _, err := ask(ctx, s.Provider(api), r); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		<-s.Requests()[0].Context.Done()
	})
}
