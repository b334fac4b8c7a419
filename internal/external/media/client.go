package media

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
)

// idleTimeout is how long a server may send nothing.
const idleTimeout = time.Minute

// client makes the requests of one operation. It shares no connection, because a paid
// request that went out on a stale one would have to be given up as uncertain.
type client struct {
	Provider
	transport *http.Transport
}

func newClient(p Provider) client {
	return client{p, &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}
}

func (c client) close() { c.transport.CloseIdleConnections() }

// do returns the response if it is a success. Its errors, and those of the body, are a *refusal or a
// *transportError.
func (c client) do(request *http.Request, silence time.Duration) (*http.Response, error) {
	var connected atomic.Bool
	ctx, cancel := context.WithCancelCause(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	body := &idleTimeoutBody{silence: silence, cancel: cancel}
	body.timer = time.AfterFunc(silence, func() { cancel(fmt.Errorf("nothing came for %s", silence)) })

	web := http.Client{Transport: c.transport}
	if request.Method != http.MethodGet || request.Header.Get("Authorization") != "" {
		// net/http would pass the key on to another port or a subdomain.
		web.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	request.Header.Set("User-Agent", "errand")
	response, err := web.Do(request.WithContext(ctx))
	if err != nil {
		body.stop()
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err // The wrapper quotes the URL, which may be signed.
		}
		return nil, &transportError{err, connected.Load()}
	}
	body.ReadCloser, response.Body = response.Body, body
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

// idleTimeoutBody ends a request whose answer stalls, and sets no limit on one that keeps arriving.
type idleTimeoutBody struct {
	io.ReadCloser
	silence time.Duration
	timer   *time.Timer
	cancel  context.CancelCauseFunc
}

func (b *idleTimeoutBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.silence)
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &transportError{err, true}
	}
	return n, err
}

func (b *idleTimeoutBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *idleTimeoutBody) stop() {
	b.timer.Stop()
	b.cancel(nil)
}

// transportError is a request that got no whole answer.
type transportError struct {
	cause error
	// connected is unset if the server cannot have seen the request.
	connected bool
}

func (b *transportError) Unwrap() error { return b.cause }

func (b *transportError) Error() string {
	if errors.Is(b.cause, io.EOF) || errors.Is(b.cause, io.ErrUnexpectedEOF) {
		return "the connection was closed"
	}
	return b.cause.Error()
}

// refusal is an answer other than a success.
type refusal struct {
	status int
	// code is OpenAI's error code, or fal's error type.
	code       string
	message    string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.status, http.StatusText(r.status)))
	if r.message == "" {
		return status
	}
	return r.message + " (" + status + ")"
}

func (c client) refusal(response *http.Response) *refusal {
	var body struct {
		Error     struct{ Message, Code string }
		Detail    json.RawMessage
		ErrorType string `json:"error_type"`
	}
	// Whatever is not of these shapes, such as a proxy's page, adds nothing to the status.
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&body)
	return &refusal{
		status:     response.StatusCode,
		code:       cmp.Or(body.ErrorType, body.Error.Code),
		message:    c.quote(cmp.Or(body.Error.Message, falDetail(body.Detail), body.ErrorType)),
		retryAfter: pace.RetryAfter(response.Header),
	}
}

// quote makes a provider's words fit for an error.
func (c client) quote(s string) string {
	return plain.Cut(secret.Set{c.Key}.Hide(plain.Line(s)), 500)
}

// statusOf returns the HTTP status behind an error, or zero.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

// badKey leaves out the provider's words, which tend to quote part of the key.
func (c client) badKey() error {
	return fmt.Errorf("provider %s refused the key; check %s", c.Name, c.keyName())
}
