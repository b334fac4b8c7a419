package model_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

// firstRetry returns why a request would be tried again and when, without waiting.
func firstRetry(t *testing.T, p model.Provider) (cause string, wait time.Duration) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := hello()
	r.OnRetry = func(c string, w time.Duration) {
		cause, wait = c, w
		cancel()
	}
	if reply, err := model.Complete(ctx, p, r); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %+v and %v, want another try", reply, err)
	}
	return cause, wait
}

func TestAPartOfAReplyIsNoReply(t *testing.T) {
	for fault, want := range map[fake.Fault]string{
		fake.BreakOff:   "the reply broke off",
		fake.EndEarly:   "the reply broke off",
		fake.ErrorEvent: "the provider failed (an error in the stream: Overloaded)",
	} {
		bothAPIs(t, func(t *testing.T, api model.API) {
			t.Parallel()
			s := serve(t, fake.InOrder(fake.Say("Half").Call("delete", "{}").Then(fault), fake.Say("Whole").Using(1, 2)))
			var heard []string
			r := hello()
			r.OnText = func(piece string) { heard = append(heard, piece) }
			r.OnRetry = func(cause string, _ time.Duration) { heard = append(heard, cause) }
			equal(t, complete(t, s.Provider(api), r), model.Reply{Text: "Whole", Stop: model.Finished, InputTokens: 1, OutputTokens: 2})
			equal(t, heard, []string{"Ha", "lf", want, "Wh", "ole"})
		})
	}
}

func TestRetriesAreBounded(t *testing.T) {
	for status, want := range map[int]string{429: "rate limit", 500: "provider failed", 529: "provider failed"} {
		bothAPIs(t, func(t *testing.T, api model.API) {
			s := serve(t, fake.InOrder(fake.Fail(status, time.Millisecond)))
			_, err := model.Complete(t.Context(), s.Provider(api), hello())
			wantError(t, err, want, "gave up after 4 tries")
			equal(t, len(s.Requests()), 4)
		})
	}
}

func TestRetryAfter(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		const short = 30 * time.Millisecond
		s := serve(t, fake.InOrder(
			fake.Fail(http.StatusTooManyRequests, time.Minute),
			fake.Fail(http.StatusTooManyRequests, time.Hour),
			fake.Fail(http.StatusTooManyRequests, short), fake.Say("hi"),
		))
		_, wait := firstRetry(t, s.Provider(api))
		equal(t, wait, time.Minute)
		_ = failsAtOnce(t, s.Provider(api), hello(), "a wait of 1h0m0s", "try again later")
		start := time.Now()
		complete(t, s.Provider(api), hello())
		if took := time.Since(start); took < short {
			t.Errorf("came back after %s, want %s at least", took, short)
		}
	})
}

func TestSilence(t *testing.T) {
	for _, reply := range []fake.Reply{fake.Hang(), fake.Say("So").Then(fake.Stall)} {
		bothAPIs(t, func(t *testing.T, api model.API) {
			t.Parallel()
			p := serve(t, fake.InOrder(reply)).Provider(api)
			p.Silence = 50 * time.Millisecond
			_, err := model.Complete(t.Context(), p, hello())
			wantError(t, err, "sent nothing for 50ms", "gave up after 2 tries")
		})
	}
}

func TestAServerThatIsDown(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Empty()))
		p := s.Provider(api)
		p.BaseURL = strings.Replace(p.BaseURL, "://", "://me:hunter2@", 1)
		s.Close()
		cause, _ := firstRetry(t, p)
		if !strings.Contains(cause, "no answer from the server") || strings.Contains(cause, "hunter2") {
			t.Errorf("got %q", cause)
		}
	})
}

func TestCancellingEndsTheRequest(t *testing.T) {
	bothAPIs(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Say("So").Then(fake.Stall)))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		r := hello()
		r.OnText = func(string) { cancel() }
		if _, err := model.Complete(ctx, s.Provider(api), r); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		<-s.Requests()[0].Context.Done()
	})
}
