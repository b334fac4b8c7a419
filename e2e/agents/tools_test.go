package agents_test

import (
	"bytes"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func awaitsApproval(t task.Task) bool { return t.ApprovalID != "" }

func TestExecAsksUnlessTheConfigSaysOtherwise(t *testing.T) {
	w := start(t, "", func(r request) reply {
		return echoResults(call("exec", args{"command": "echo ran | tee " + r.News()}))(r)
	})

	done := w.background("agent", "-m", "approved")
	asking := w.Find("a request", awaitsApproval)
	rig.Has(t, asking.WaitingFor, "echo ran | tee approved")
	w.KillGateway()
	rig.Same(t, "what has run before the answer", content(w.workspace("approved")), "")
	w.Run("tasks", "approve", string(asking.ParentTaskID))
	result := done()
	rig.Has(t, result.Stdout, "ran\n")
	rig.Same(t, "a second answer", w.Try("tasks", "deny", string(asking.ID)).Code, 1)

	done = w.background("agent", "-m", "denied")
	w.Run("tasks", "deny", string(w.Find("a request", awaitsApproval).ID))
	rig.Has(t, done().Stdout, "it was denied by the operator")

	w.Config(w.config + "[tasks]\napproval_timeout = '50ms'")
	rig.Has(t, w.Run("agent", "-m", "ignored"), "lack of an answer within 50ms")
	w.Config(w.config + "exec = 'deny'")
	rig.Has(t, w.Run("agent", "-m", "forbidden"), `exec = "deny"`)
	ran, _ := filepath.Glob(w.workspace("*"))
	rig.Same(t, "what ran", ran, []string{w.workspace("approved")})
}

func TestTheExecSettingGovernsACodingAgentToo(t *testing.T) {
	w := start(t, "exec = 'deny'", func(r request) reply {
		if strings.Contains(r.News(), "[task event]") {
			return say("NO_REPLY")
		}
		return echoResults(call("sessions_spawn", args{"runtime": "acp", "agentId": "fake", "task": "say coded"}))(r)
	})
	rig.Has(t, w.Run("agent", "-m", "go"), `exec = "deny"`)
	w.Config(w.config)
	rig.Has(t, w.Run("agent", "-m", "go"), "once a person has approved it")
	asking := w.Find("a request", awaitsApproval)
	rig.Same(t, "the task", []string{string(asking.Runtime), string(asking.Status)}, []string{"acp", "queued"})
	w.Run("tasks", "approve", string(asking.ID))
	w.untilSaid("main", "NO_REPLY")
	rig.Has(t, strings.Join(w.said("main", task.RoleTask), ""), "> coded")
}

func TestALongCommandGoesToTheBackgroundAndWakesTheSession(t *testing.T) {
	w := start(t, "exec = 'allow'", func(r request) reply {
		if strings.Contains(r.News(), "[task event]") {
			return say("it has ended")
		}
		return echoResults(call("exec",
			args{
				"command": "until test -e go; do sleep 0.02; done; echo one; echo \"key: $TEST_MODEL_KEY\"; " +
					"cat ../errand.env; exit 3",
				"yieldMs": 50,
			}))(r)
	})
	rig.Has(t, w.Run("agent", "-m", "go"), `"status":"running"`)
	w.write(w.workspace("go"), "")
	w.untilSaid("main", "it has ended")
	event := w.said("main", task.RoleTask)[0]
	rig.Has(t, event, "failed", "> one\n> key:", "TEST_MODEL_KEY=[secret]")
	rig.Lacks(t, w.Run("sessions", "show")+w.Run("tasks", "list", "--json"), fakemodel.Key)
	rig.Same(t, "tasks", len(w.Tasks()), 2)
}

func TestReadAndWriteStayInsideTheWorkspace(t *testing.T) {
	calls := also(call("write", args{"path": "notes/today.md", "content": "plums"}), "read",
		args{"path": "notes/today.md"})
	for _, path := range []string{"../errand.env", "/etc/hostname", "link/errand.env"} {
		calls = also(also(calls, "read", args{"path": path}), "message", args{"attachments": []string{path}})
	}
	calls = also(also(calls, "write", args{"path": "../made", "content": ""}), "write",
		args{"path": "link/made", "content": ""})
	w := start(t, "", echoResults(calls))
	w.write(w.workspace("AGENTS.md"), "\ufeffAlways be brief.\r\n")
	if err := os.Symlink(w.Root, w.workspace("link")); err != nil {
		t.Fatal(err)
	}
	out := w.Run("agent", "-m", "go")
	rig.Has(t, out, "Wrote 5 bytes", "\nplums\n")
	rig.Same(t, "refusals", w.failedCalls(), 8)
	if _, err := os.Stat(filepath.Join(w.Root, "made")); err == nil {
		t.Error("a file was written outside the workspace")
	}
	rig.Has(t, w.model.Requests()[0].System, "\nAlways be brief.")
}

// site serves a page that keeps a connection open for as long as its tab lives.
func site(t *testing.T) (url string, openTabs *atomic.Int64) {
	openTabs = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/alive" {
			fmt.Fprint(
				w, `<!doctype html><title>Orchard</title><p id=p></p><script>p.textContent = "ripe " + "plums"; `+
					`new EventSource("/alive")</script>`)
			return
		}
		openTabs.Add(1)
		defer openTabs.Add(-1)
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL, openTabs
}

func TestASubagentsTabsAndCommandsAreClosedAtItsEnd(t *testing.T) {
	need.Program(t, "chromium")
	url, openTabs := site(t)
	open := call("browser", args{"action": "open", "url": url})
	look := also(also(open, "browser", args{"action": "read"}), "browser", args{"action": "screenshot"})
	look = also(also(look, "browser", args{"action": "open", "url": "file:///etc/hostname"}), "exec", args{
		"command":    "sleep 600",
		"background": true,
	})
	slow, never := newGate(), newGate()
	w := start(t, "exec = 'allow'\n[browser]\nallow_hosts = ['"+strings.TrimPrefix(url, "http://")+"']",
		byJob(map[string]script{
			"stray": echoResults(call("browser", args{
				"action": "open",
				"url":    strings.Replace(url, "127.0.0.1", "localhost", 1),
			})),
			"keep":  steps(open, say("kept")),
			"peek":  echoResults(call("browser", args{"action": "read"})),
			"waits": steps(also(open, "sessions_spawn", args{"task": "idle"}), yield), "idle": never.then(say("")),
			"browse": func(r request) reply {
				if r.Step() == 0 {
					return look
				}
				return slow.then(echoResults(look)(r))(r)
			},
		}))
	tabs := func(n int64) {
		t.Helper()
		rig.Eventually(t, fmt.Sprint(n, " tabs are open"), func() bool { return openTabs.Load() == n })
	}
	w.Run("agent", "-m", "keep")
	tabs(1)
	rig.Lacks(t, w.Wait(w.Start("spawn", "peek")).Result(), "plums")
	rig.Has(t, w.Wait(w.Start("spawn", "stray")).Result(), "allow_hosts")

	id := w.Start("spawn", "browse")
	slow.await(t, 1)
	tabs(2)
	slow.open()
	ended := w.Wait(id)
	command := w.Find("its command", func(t task.Task) bool { return t.Kind == task.KindExec })
	rig.Same(t, "the statuses", []task.Status{ended.Status, command.Status}, []task.Status{
		task.Succeeded, task.Cancelled,
	})
	rig.Same(t, "the command had stopped by the end", command.EndedAt <= ended.EndedAt, true)
	rig.Has(t, ended.Result(), "Orchard", "ripe plums")
	if w.failedCalls() == 0 {
		t.Error("no call failed")
	}
	shots, _ := filepath.Glob(w.workspace("screenshots/*.png"))
	if _, err := png.Decode(bytes.NewReader([]byte(content(shots[0])))); err != nil {
		t.Error(err)
	}
	seen := w.model.Requests()[len(w.model.Requests())-1].Images()
	rig.Same(t, "the model saw the screenshot", len(seen) == 1 && string(seen[0].Data) == content(shots[0]), true)
	tabs(1)

	id = w.Start("spawn", "waits")
	w.Until(id, "it has yielded", func(t task.Task) bool { return t.PausedAt != 0 })
	tabs(2)
	w.Run("tasks", "cancel", id)
	tabs(1)

	w.Run("gateway", "stop")
	tabs(0)
	profiles, _ := filepath.Glob(w.Root + "/browser/*")
	rig.Same(t, "what Chromium has left", profiles, nil)
}

// failedCalls counts the results that the model was last told are failures.
func (w world) failedCalls() (count int) {
	for _, result := range w.lastRequest().Results() {
		if result.Failed {
			count++
		}
	}
	return count
}
