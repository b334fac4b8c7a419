package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/task"
)

const secret = "whsec_ZXJyYW5kLXRlc3Qtc2VjcmV0LTI0Ynl0"

func newSender() *Sender { return New(func() (string, error) { return secret, nil }) }

// post sends a message to a handler, and returns the failure if there is one.
func post(t *testing.T, s *Sender, handler http.HandlerFunc) *channel.Failure {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	s.client.Transport = server.Client().Transport
	err := s.Send(t.Context(), channel.Message{
		ID: "msg_1", To: server.URL + "/hook?token=sample-secret-1", Type: "task.succeeded",
		At: time.Unix(1700000000, 0), Task: task.Task{ID: "t-1", Label: "<é>"},
	})
	failure, ok := errors.AsType[*channel.Failure](err)
	if err != nil && (!ok || strings.Contains(failure.Cause, "sample-secret-1")) {
		t.Fatalf("error = %v", err)
	}
	return failure
}

func TestSend_IsVerifiedByTheStandardsLibrary(t *testing.T) {
	t.Parallel()
	verifier, _ := standard.NewWebhook(secret)
	failure := post(t, newSender(), func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		var got struct {
			Type, Timestamp string
			Data            task.Task
		}
		if err := errors.Join(verifier.Verify(body, req.Header), json.Unmarshal(body, &got)); err != nil {
			t.Error(err)
		}
		if got.Type != "task.succeeded" || got.Timestamp != "2023-11-14T22:13:20Z" || got.Data.Label != "<é>" ||
			req.Method != http.MethodPost || req.Header.Get("Content-Type") != "application/json" ||
			req.Header.Get("webhook-id") != "msg_1" {
			t.Errorf("%s %v %s", req.Method, req.Header, body)
		}
	})
	if failure != nil {
		t.Error(failure)
	}
}

// OpenSSL gives the same signature.
func TestSign_MatchesAKnownVector(t *testing.T) {
	t.Parallel()
	header := http.Header{}
	err := sign(header, secret, "msg_1", time.Unix(1700000000, 0), []byte(`{"type":"task.succeeded"}`))
	if err != nil || header.Get("webhook-timestamp") != "1700000000" ||
		header.Get("webhook-signature") != "v1,eq5kPA5pqalR5VFJl0PvS5jXqPp+dLNdPCrIykappvY=" {
		t.Errorf("header = %v, error = %v", header, err)
	}
}

func TestSend_JudgesTheAnswer(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		retryAfter string
		want       *channel.Failure
	}{
		{200, "", nil},
		{204, "30", nil},
		{307, "", &channel.Failure{Cause: "307 Temporary Redirect, and redirects are not followed"}},
		{404, "", &channel.Failure{Cause: "404 Not Found"}},
		{410, "", &channel.Failure{Cause: "410 Gone", Permanent: true}},
		{429, "40", &channel.Failure{Cause: "429 Too Many Requests", Hold: true, RetryAfter: 40 * time.Second}},
		{429, "soon", &channel.Failure{Cause: "429 Too Many Requests", Hold: true}},
		{500, "-5", &channel.Failure{Cause: "500 Internal Server Error"}},
		{502, "", &channel.Failure{Cause: "502 Bad Gateway", Hold: true}},
		{599, "", &channel.Failure{Cause: "599"}},
	} {
		got := post(t, newSender(), func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path != "/hook" {
				t.Error("a redirect was followed")
				return
			}
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", c.retryAfter)
			http.Error(w, "cannot serve "+req.RequestURI, c.status)
		})
		if c.want != nil {
			c.want.Cause = "the endpoint answered " + c.want.Cause
		}
		if (got == nil) != (c.want == nil) || got != nil && *got != *c.want {
			t.Errorf("%d: %#v, want %#v", c.status, got, c.want)
		}
	}
}

func TestSend_IsUncertainOnlyOnceTheRequestIsOut(t *testing.T) {
	t.Parallel()
	dropped := post(t, newSender(), func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		panic(http.ErrAbortHandler)
	})
	if !dropped.Uncertain || dropped.Permanent || !strings.Contains(dropped.Cause, "no answer came") {
		t.Errorf("a dropped connection: %#v", dropped)
	}

	impatient := newSender()
	impatient.client.Timeout = 50 * time.Millisecond
	silent := post(t, impatient, func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		<-req.Context().Done()
	})
	if silent.Permanent || !strings.Contains(silent.Cause, "timed out after 50ms") {
		t.Errorf("no answer: %#v", silent)
	}

	s := newSender()
	s.client.Transport = &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
	}
	refused, _ := errors.AsType[*channel.Failure](s.Send(t.Context(), channel.Message{
		To: "http://me:sample-secret-1@127.0.0.1/",
	}))
	if *refused != (channel.Failure{Cause: "connection refused", Hold: true}) {
		t.Errorf("a refused connection: %#v", refused)
	}
}

func TestCheckSecret(t *testing.T) {
	t.Parallel()
	for value, usable := range map[string]bool{secret: true, "whsec_": false, "not base64!": false} {
		if err := CheckSecret(value); (err == nil) != usable {
			t.Errorf("%q: %v", value, err)
		}
	}
}
