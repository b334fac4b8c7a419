package operator

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// curl speaks plain HTTP to a gateway, as a harness in any language would.
type curl struct {
	t testing.TB
	client.Endpoint
}

func newCurl(r *rig.Rig) curl { return curl{r.T, r.Endpoint()} }

// open sends a request, given as a method and a path. header has names and values.
func (c curl) open(route, body string, header ...string) *http.Response {
	method, path, _ := strings.Cut(route, " ")
	req := must(http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+c.Token)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded") // What curl -d says.
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return must((&http.Client{Timeout: rig.Patience}).Do(req))
}

func (c curl) do(route, body string, header ...string) (status int, answer string) {
	response := c.open(route, body, header...)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func call[T any](c curl, route, body string) T {
	c.t.Helper()
	status, answer := c.do(route, body)
	if status != http.StatusOK {
		c.t.Fatalf("%s: %d %s", route, status, answer)
	}
	return rig.Decode[T](c.t, answer)
}

// refused returns the message of a request that must fail with this status.
func (c curl) refused(status int, route, body string, header ...string) string {
	c.t.Helper()
	got, answer := c.do(route, body, header...)
	e := rig.Decode[api.Error](c.t, answer)
	if got != status || e.Status != status || e.Code == "" || e.Message == "" {
		c.t.Errorf("%s: %d %.300s, want %d", route, got, answer, status)
	}
	return e.Message
}

// located returns a client that finds the gateway again after a restart. The rig's
// gateways take a new port each time.
func located(r *rig.Rig) (c *client.Client, restart func()) {
	var mu sync.Mutex
	current := r.Endpoint()
	c = client.New("", "", client.WithLocator(func(context.Context) (client.Endpoint, error) {
		mu.Lock()
		defer mu.Unlock()
		return current, nil
	}))
	return c, func() {
		mu.Lock()
		defer mu.Unlock()
		r.KillGateway()
		current = r.Endpoint()
	}
}
