package operator

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// receiver is a webhook's endpoint.
type receiver struct {
	t   testing.TB
	URL string

	mu     sync.Mutex
	posts  []post
	answer http.HandlerFunc
}

type post struct {
	Type   string    `json:"type"`
	Data   task.Task `json:"data"`
	header http.Header
	body   []byte
}

func (p post) id() string { return p.header.Get("webhook-id") }

func newReceiver(t testing.TB) *receiver {
	rc := &receiver{t: t}
	rc.answerWith(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		p := post{header: req.Header}
		p.body, _ = io.ReadAll(req.Body)
		if json.Unmarshal(p.body, &p) != nil {
			return // The sender was killed halfway.
		}
		rc.mu.Lock()
		rc.posts = append(rc.posts, p)
		answer := rc.answer
		rc.mu.Unlock()
		answer(w, req)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	rc.URL = server.URL + "/hook"
	return rc
}

func (rc *receiver) answerBy(answer http.HandlerFunc) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	rc.answer = answer
}

func (rc *receiver) answerWith(status int) {
	rc.answerBy(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

// await returns all posts, once there are at least n.
func (rc *receiver) await(n int) (posts []post) {
	rc.t.Helper()
	rig.Eventually(rc.t, "the webhook is posted", func() bool {
		rc.mu.Lock()
		defer rc.mu.Unlock()
		posts = slices.Clone(rc.posts)
		return len(posts) >= n
	})
	return posts
}

// wantOnly checks that a task's one notice is delivered, and that no other came.
func (rc *receiver) wantOnly(r *rig.Rig, id, noticeType string) {
	rc.t.Helper()
	untilDelivery(r, id, task.Delivered)
	posts := rc.await(1)
	if len(posts) != 1 || posts[0].Type != noticeType || string(posts[0].Data.ID) != id {
		rc.t.Errorf("got %d posts, the first %s; want one %s", len(posts), posts[0].body, noticeType)
	}
}

func untilDelivery(r *rig.Rig, id string, status task.DeliveryStatus) task.Task {
	r.T.Helper()
	return r.Until(id, "its delivery is "+string(status), func(t task.Task) bool { return t.Delivery == status })
}
