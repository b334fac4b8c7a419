package client_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// script is a gateway that gives its answers in turn, and its last one from then on.
type script struct {
	answers  []answer
	requests []*http.Request
	bodies   []string
}

type answer struct {
	status int
	body   string
	err    error
}

func ok(body string) answer { return answer{status: http.StatusOK, body: body} }

var (
	refused      = answer{err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
	dropped      = answer{err: io.EOF}
	stopping     = answer{status: 503, body: `{"status":503,"code":"unavailable","message":"the gateway is stopping"}`}
	unauthorized = answer{status: 401, body: `{"status":401,"code":"unauthorized","message":"the token is wrong"}`}
)

func (s *script) RoundTrip(req *http.Request) (*http.Response, error) {
	next := s.answers[min(len(s.requests), len(s.answers)-1)]
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	s.requests, s.bodies = append(s.requests, req), append(s.bodies, string(body))
	if next.err != nil {
		return nil, next.err
	}
	return &http.Response{
		StatusCode: next.status,
		Status:     http.StatusText(next.status),
		Body:       io.NopCloser(strings.NewReader(next.body)),
		Request:    req,
	}, nil
}

func (s *script) client(options ...client.Option) *client.Client {
	return client.New("http://127.0.0.1:7717/", "token\n",
		append(options, client.WithHTTPClient(&http.Client{Transport: s}))...)
}

// reached returns a client that has had one answer, and gets these next.
func reached(t *testing.T, answers ...answer) (*client.Client, *script) {
	s := &script{answers: []answer{ok(`{}`)}}
	c := s.client()
	if _, err := c.Gateway(t.Context()); err != nil {
		t.Fatal(err)
	}
	*s = script{answers: answers}
	return c, s
}

func inFakeTime(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func TestSubmit_IsRepeatedUnderOneID(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		c, s := reached(t, dropped, refused, stopping, answer{status: 502, body: "<html>"}, ok(`{"taskId":"t"}`))
		got, err := c.Submit(t.Context(), api.Submit{})
		bodies := slices.Compact(s.bodies)
		if err != nil || got.ID != "t" || len(bodies) != 1 || !strings.Contains(bodies[0], `"taskId":"`) {
			t.Errorf("got %+v, %v after sending %q", got, err, bodies)
		}
		header := s.requests[0].Header.Get("Authorization")
		if header != "Bearer token" {
			t.Errorf("Authorization: %q", header)
		}
	})
}

func TestAnswer_WithNoIDIsRepeatedOnlyIfItWasNeverSent(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		c, s := reached(t, refused, dropped, ok(`{}`))
		if _, err := c.Answer(t.Context(), "t", api.Answer{Decision: task.Approved}); err == nil ||
			len(s.requests) != 2 {
			t.Errorf("error = %v after %d requests", err, len(s.requests))
		}
	})
}

func TestClient_KnowsWhenToGiveUp(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		wrong := &script{answers: []answer{refused}}
		if _, err := wrong.client().Status(t.Context()); !errors.Is(err, syscall.ECONNREFUSED) ||
			len(wrong.requests) != 1 {
			t.Errorf("an address that never answered: %v after %d requests", err, len(wrong.requests))
		}

		c, _ := reached(t, refused)
		start := time.Now()
		if _, err := c.Status(t.Context()); err == nil || time.Since(start).Round(5*time.Second) != 15*time.Second {
			t.Errorf("a gateway that stays down: %v after %s", err, time.Since(start))
		}

		c, s := reached(t, ok(`{"taskId":"t","status":"running"}`), refused)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		if _, err := c.Wait(ctx, "session"); !errors.Is(err, context.DeadlineExceeded) ||
			s.requests[1].URL.Path != "/v1/tasks/t/wait" {
			t.Errorf("a wait: %v at %s", err, s.requests[1].URL)
		}
	})
}

func TestClient_SaysWhenSomethingElseAnswers(t *testing.T) {
	t.Parallel()
	for _, other := range []answer{ok("<html>"), {status: 404, body: "<html>"}} {
		c, _ := reached(t, other)
		if _, err := c.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "as an errand gateway would") {
			t.Errorf("%+v: %v", other, err)
		}
	}
}

func TestClient_KeepsALookupInItsPlace(t *testing.T) {
	t.Parallel()
	for lookup, want := range map[string]string{"..": "%2E%2E", "a/b?c#d": "a%2Fb%3Fc%23d", "": "%20"} {
		c, s := reached(t, ok(`{}`))
		if _, err := c.History(t.Context(), lookup); err != nil ||
			s.requests[0].URL.RequestURI() != "/v1/tasks/"+want+"/events" {
			t.Errorf("%q: %s, %v", lookup, s.requests[0].URL, err)
		}
	}
}

func TestLocator_IsAskedAgainAfterAFailureOrARefusedToken(t *testing.T) {
	t.Parallel()
	s := &script{answers: []answer{unauthorized, ok(`{}`), unauthorized}}
	tokens := []string{"", "old", "new", "new"}
	c := client.New("", "", client.WithHTTPClient(&http.Client{Transport: s}),
		client.WithLocator(func(context.Context) (e client.Endpoint, err error) {
			e.URL = "http://127.0.0.1:7717"
			e.Token, tokens = tokens[0], tokens[1:]
			if e.Token == "" {
				err = io.ErrUnexpectedEOF
			}
			return e, err
		}))
	if _, err := c.Status(t.Context()); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("with a locator that fails: %v", err)
	}
	if _, err := c.Status(t.Context()); err != nil || s.requests[0].Header.Get("Authorization") != "Bearer old" {
		t.Errorf("with a token that has changed: %v", err)
	}
	if _, err := c.Status(t.Context()); !api.HasCode(err, api.CodeUnauthorized) {
		t.Errorf("with a token that is wrong: %v", err)
	}
}

func TestEvents_ResumesAfterTheLastWholeEvent(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		c, s := reached(t,
			ok(": after 4\n\n:\n\n"),
			ok("id: 5\ndata: {\"eventId\":5}\n\nid: 6\ndata: {\"even"),
			ok("id: 6\ndata: {\"eventId\":6}\n\nevent: error\ndata: {\"code\":\"internal\","+
				"\"message\":\"damaged\"}\n\n"))
		var got []int64
		err := c.Events(t.Context(), api.EventQuery{}, func(e task.Event) error { got = append(got, e.ID); return nil })
		var resumed []string
		for _, req := range s.requests {
			resumed = append(resumed, req.Header.Get("Last-Event-ID"))
		}
		if !api.HasCode(err, api.CodeInternal) || !slices.Equal(got, []int64{5, 6}) ||
			!slices.Equal(resumed, []string{"", "4", "5"}) {
			t.Errorf("got %v and %v, resuming after %q", got, err, resumed)
		}
	})
}

func TestEvents_EndsWithAnyErrorOfItsCallback(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		c, _ := reached(t, ok("id: 5\ndata: {}\n\n"), unauthorized)
		fromAnotherCall := &api.Error{Code: api.CodeUnavailable}
		if err := c.Events(t.Context(), api.EventQuery{},
			func(task.Event) error { return fromAnotherCall }); !errors.Is(err, fromAnotherCall) {
			t.Errorf("error = %v", err)
		}
	})
}

func TestLogs_StaysWithOneTaskOfASession(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		c, s := reached(t, ok(`{"taskId":"t"}`), ok("id: 1\ndata: {\"data\":\"YQ==\"}\n\n"),
			ok("id: 2\ndata: {\"data\":\"Yg==\",\"task\":{}}\n\n"))
		var got []byte
		err := c.Logs(t.Context(), "session", api.LogQuery{}, func(chunk api.LogChunk) error {
			got = append(got, chunk.Data...)
			return nil
		})
		last := s.requests[2]
		if err != nil || string(got) != "ab" || last.URL.Path != "/v1/tasks/t/logs/stream" ||
			last.Header.Get("Last-Event-ID") != "1" {
			t.Errorf("got %q and %v from %s", got, err, last.URL)
		}
	})
}
