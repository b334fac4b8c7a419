package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// hook is a webhook whose signature was good.
type hook struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      task.Task `json:"data"`

	id, uri, body string
	accepted      bool
}

// receiver is an endpoint for one installation's webhooks.
type receiver struct {
	site world
	url  string
	// down makes it answer 500.
	down atomic.Bool

	mu    sync.Mutex
	hooks []hook
}

func (s world) receiver() *receiver {
	r := &receiver{site: s}
	server := httptest.NewServer(r)
	s.t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return // The gateway was killed as it sent.
	}
	h := hook{
		id:       request.Header.Get("Webhook-Id"),
		uri:      request.RequestURI,
		body:     string(body),
		accepted: !r.down.Load(),
	}
	if err = r.verify(body, request.Header); err == nil {
		err = json.Unmarshal(body, &h)
	}
	if err != nil {
		r.site.t.Errorf("bad webhook %s: %v", body, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hooks = append(r.hooks, h)
	if !h.accepted {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (r *receiver) verify(body []byte, header http.Header) error {
	secret, err := os.ReadFile(filepath.Join(r.site.Root, "webhook.secret"))
	if err != nil {
		return err
	}
	verifier, err := standard.NewWebhook(strings.TrimSpace(string(secret)))
	if err != nil {
		return err
	}
	return verifier.Verify(body, header)
}

// about returns the requests so far that are about a task, refused ones included.
func (r *receiver) about(id string) []hook {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.hooks), func(h hook) bool { return string(h.Data.ID) != id })
}

func (r *receiver) types(id string) []string {
	var types []string
	for _, h := range r.about(id) {
		types = append(types, h.Type)
	}
	return types
}

// await returns the first accepted notice of this type about a task.
func (r *receiver) await(id, noticeType string) (found hook) {
	r.site.t.Helper()
	rig.Eventually(r.site.t, noticeType+" arrives", func() bool {
		return slices.ContainsFunc(r.about(id), func(h hook) bool {
			found = h
			return h.accepted && h.Type == noticeType
		})
	})
	return found
}

// only checks that a task's end is all that was sent about it, and returns that.
func (r *receiver) only(id string, status task.Status) hook {
	r.site.t.Helper()
	r.site.untilDelivered(id)
	rig.Same(r.site.t, "notices", r.types(id), []string{"task." + string(status)})
	return r.about(id)[0]
}
