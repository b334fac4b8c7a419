package openclaw_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/task"
)

func TestTasksAreListedShownAndCancelled(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.token)
	s.ok("tasks.list", `null`).is("tasks=[]", "nextCursor=null")
	long := w.Start("run", "--", "sleep", "600")
	good := w.Start("run", "--label", strings.Repeat("é", 200), "--", "echo", "hello")
	bad := w.Start("run", "--", "false")
	s.next("event=task", "payload.action=upserted", "payload.task.id="+good, "payload.task.status=completed")
	s.next("payload.task.id="+bad, "payload.task.status=failed")
	s.next("payload.task.id="+long, "payload.task.execution.state=running")

	s.ok("tasks.get", `{"taskId":%q}`, good).at("task").is("result=hello", "prompt=echo hello",
		"execution.state=finished", "title="+strings.Repeat("é", 119)+"…")
	s.ok("tasks.list", `{"status":"completed"}`).is("tasks.#=1", "tasks.0.id="+good, "tasks.0.prompt=null")
	s.ok("tasks.list", `{"status":["running","failed"]}`).is("tasks.#=2", "tasks.0.id="+bad, "tasks.1.id="+long)
	s.ok("tasks.list", `{"agentId":"main"}`).is("tasks=[]")
	s.ok("tasks.history", `{"taskId":%q}`, good).is("messages=[]")
	s.ok("status", `{"includeChannelSummary":false}`).is("tasks.total=3", "tasks.byStatus.succeeded=1",
		"taskAudit.byCode.lost=0", "degradedPlugins=[]")
	s.refused("tasks.list", `{"status":"succeeded"}`).is("message~completed")
	s.refused("tasks.list", `{"limit":501}`).is("message~from 1 to 500")
	s.refused("tasks.list", `{"cursor":"?"}`).is("message~cursor")
	s.refused("tasks.get", `{"taskId":"x"}`).is("code=INVALID_REQUEST", "message=task not found: x")

	s.ok("tasks.cancel", `{"taskId":%q}`, long[:8]).is("found=false", "cancelled=false", "reason=Task not found.")
	s.ok("tasks.cancel", `{"taskId":%q}`, good).is("found=true", "cancelled=false", "reason=Task is already terminal.")
	s.ok("tasks.cancel", `{"taskId":%q,"reason":"enough"}`, long).is("found=true", "cancelled=true")
	s.next("payload.task.id="+long, "payload.task.status=cancelled").is("payload.task.error=enough")

	for sortBy, first := range map[string]string{"": bad, "updatedAt": long, "endedAt": long} {
		page := s.ok("tasks.list", `{"limit":1,"sortBy":%q}`, sortBy).is("tasks.#=1", "tasks.0.id="+first)
		rest := s.ok("tasks.list", `{"limit":2,"sortBy":%q,"cursor":%q}`, sortBy, page.at("nextCursor")).is("tasks.#=2",
			"nextCursor=null")
		if strings.Contains(rest.String(), first) {
			t.Errorf("sorted by %q, the second page repeats the first", sortBy)
		}
	}
}

func TestAnUndeliveredResultIsRetriedOrDismissed(t *testing.T) {
	w := start(t, "")
	var mended atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(res http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			res.WriteHeader(http.StatusGone)
		}
	}))
	defer hook.Close()
	s := w.connect(w.token)
	var ids [2]string
	for i := range ids {
		ids[i] = w.Start("run", "--webhook", hook.URL, "--", "true")
		w.Until(ids[i], "its delivery has failed", func(t task.Task) bool { return t.Delivery == task.DeliveryFailed })
	}
	mended.Store(true)
	s.ok("tasks.retry", `{"taskIds":["x",%q]}`, ids[0]).at("results").is("0.ok=false", "0.reason~not found",
		"1.ok=true")
	s.next("payload.task.id="+ids[0], "payload.task.deliveryStatus=delivered")
	s.ok("tasks.dismiss", `{"taskIds":[%q,%q]}`, ids[1], ids[0]).at("results").is("0.task.deliveryStatus=dismissed",
		"1.ok=false")
	s.refused("tasks.retry", `{"taskIds":[]}`).is("message~from 1 to 10")
}
