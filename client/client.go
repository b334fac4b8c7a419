// Package client talks to an errand gateway.
//
// Once a client has reached its gateway it carries on through a crash or a restart. Calls that wait carry on for
// as long as their context allows. The others are repeated for some seconds, if repeating them is safe.
//
// An error from the gateway is an *api.Error.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Endpoint is where a gateway is, and its token.
type Endpoint struct {
	URL   string
	Token string
}

// Client is safe for concurrent use.
type Client struct {
	http   *http.Client
	inside task.ID
	locate func(context.Context) (Endpoint, error)

	mu       sync.Mutex
	endpoint Endpoint
	reached  bool
}

// Option changes a client.
type Option func(*Client)

// New returns a client for the gateway at a URL such as http://127.0.0.1:7717.
// The token is the content of that gateway's gateway.token.
func New(url, token string, options ...Option) *Client {
	c := &Client{http: http.DefaultClient, endpoint: Endpoint{url, token}}
	for _, option := range options {
		option(c)
	}
	return c
}

// WithHTTPClient sets the client that sends requests. It should have no timeout,
// since some calls wait for hours; give those a context with a deadline instead.
func WithHTTPClient(client *http.Client) Option { return func(c *Client) { c.http = client } }

// WithinTask says that the caller runs inside a task, as ERRAND_TASK_ID tells it.
// See api.HeaderTaskID.
func WithinTask(id task.ID) Option { return func(c *Client) { c.inside = id } }

// WithLocator has the client call locate to find its gateway: at first if New was
// given no URL, and again whenever the connection is lost or the token refused.
func WithLocator(locate func(context.Context) (Endpoint, error)) Option {
	return func(c *Client) { c.locate = locate }
}

// persistence says how hard to try when the connection fails.
type persistence int

const (
	once       persistence = iota // again only if the request was never sent
	repeatable                    // again for retryFor
	waiting                       // again until the context ends
)

const (
	firstPause = 5 * time.Millisecond
	retryFor   = 15 * time.Second
	// answerTime bounds a call that does not wait, in case the gateway is frozen.
	answerTime = time.Minute
)

var errNoAnswer = errors.New(
	"the gateway did not answer within a minute, and may yet act on the request; errand gateway restart replaces it")

type request struct {
	method, path string
	query        url.Values
	body         []byte
	lastEventID  string
}

// disconnected is a failure of the connection, as opposed to an answer.
type disconnected struct{ error }

func (d disconnected) Unwrap() error { return d.error }

// persist calls try until it gets an answer, or should give up.
func (c *Client) persist(ctx context.Context, p persistence, try func(Endpoint) error) error {
	deadline := time.Now().Add(retryFor)
	for pause := firstPause; ; pause = min(2*pause, time.Second) {
		endpoint, err := c.find(ctx)
		if err != nil {
			return err
		}
		began := time.Now()
		err = try(endpoint)
		if time.Since(began) > time.Second {
			pause = firstPause // That connection was good, so this is a new outage.
		}
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if api.HasCode(err, api.CodeUnauthorized) && c.moved(ctx, endpoint) {
			continue
		}
		lost, isLost := errors.AsType[disconnected](err)
		if !isLost && !api.HasCode(err, api.CodeUnavailable) {
			return err
		}
		dial, _ := errors.AsType[*net.OpError](err)
		neverSent := dial != nil && dial.Op == "dial"
		if !c.lose() || p == once && !neverSent || p != waiting && time.Now().After(deadline) {
			if isLost {
				return fmt.Errorf("cannot reach the gateway at %s: %w", endpoint.URL, lost.error)
			}
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Client) find(ctx context.Context) (Endpoint, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.endpoint.URL == "" && c.locate != nil {
		found, err := c.locate(ctx)
		if err != nil {
			return Endpoint{}, err
		}
		c.endpoint = found
	}
	return c.endpoint, nil
}

// lose notes a lost connection, and reports whether the gateway may come back. An address that never answered is
// more likely wrong than down.
func (c *Client) lose() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.locate != nil {
		c.endpoint = Endpoint{}
	}
	return c.reached || c.locate != nil
}

// moved reports whether the gateway is no longer at an endpoint. It may have come
// back, between two calls, with a new token, or have left its port to another.
func (c *Client) moved(ctx context.Context, from Endpoint) bool {
	c.lose()
	to, err := c.find(ctx)
	return err == nil && to != from
}

// send returns the body of a successful answer.
func (c *Client) send(ctx context.Context, to Endpoint, r request) (io.ReadCloser, error) {
	address := strings.TrimRight(to.URL, "/") + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{
		"Authorization": "Bearer " + strings.TrimSpace(to.Token), "Content-Type": "application/json",
		api.HeaderTaskID: url.PathEscape(string(c.inside)), "Last-Event-ID": r.lastEventID,
	} {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	response, err := c.http.Do(req)
	if err != nil {
		return nil, disconnected{cmp.Or(errors.Unwrap(err), err)}
	}
	if response.StatusCode/100 == 2 {
		c.mu.Lock()
		c.reached = true
		c.mu.Unlock()
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, readError(response)
}

func readError(response *http.Response) error {
	var e api.Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&e) == nil && e.Code != "" {
		return &e
	}
	e = api.Error{Status: response.StatusCode, Code: api.CodeInternal}
	e.Message = fmt.Sprintf("%s answered %q, and not as an errand gateway would", response.Request.URL.Host,
		response.Status)
	code := response.StatusCode
	if code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout {
		e.Code = api.CodeUnavailable // From a proxy whose gateway is down.
	}
	return &e
}

func call[Out any](ctx context.Context, c *Client, p persistence, r request) (out Out, err error) {
	if p != waiting {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTime, errNoAnswer)
		defer cancel()
	}
	err = c.persist(ctx, p, func(to Endpoint) error {
		body, err := c.send(ctx, to, r)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err := io.ReadAll(body)
		if err != nil {
			return disconnected{err}
		}
		if err := json.Unmarshal(data, &out); err != nil {
			return fmt.Errorf("%s did not answer as an errand gateway would: %w", to.URL, err)
		}
		return nil
	})
	if err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
		return out, errNoAnswer
	}
	return out, err
}

func get[Out any](ctx context.Context, c *Client, path string, query url.Values) (Out, error) {
	return call[Out](ctx, c, repeatable, request{method: http.MethodGet, path: path, query: query})
}

func post[Out, In any](ctx context.Context, c *Client, p persistence, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	return call[Out](ctx, c, p, request{method: http.MethodPost, path: path, body: body})
}

// params builds a query from names and values, leaving out empty values.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}

// optional returns the text of a value that may be nil.
func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// segment makes a lookup one part of a path. Dots are escaped too, and an empty
// lookup becomes a space, so that no lookup leads to another route.
func segment(lookup string) string {
	return strings.ReplaceAll(url.PathEscape(cmp.Or(lookup, " ")), ".", "%2E")
}
