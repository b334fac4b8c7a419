// Package ui_test drives the Control UI of the built binary in Chromium.
package ui_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	_ "modernc.org/sqlite"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	code := rig.Main(m)
	stopChromium()
	os.Exit(code)
}

// world is an installation, and a browser that is signed in to it.
type world struct {
	*rig.Rig
	*tab
}

func start(t *testing.T, width int) world {
	t.Parallel()
	w := world{Rig: rig.New(t)}
	w.Config("")
	w.openBrowser(t, width)
	return w
}

// openBrowser signs in. It comes last, so that it closes before the gateway stops.
func (w *world) openBrowser(t *testing.T, width int) {
	w.tab = newTab(t, width)
	w.base = w.Endpoint().URL
	w.do(chromedp.Navigate(w.Start("ui", "--print")))
	w.at("/ui/tasks")
}

func atBothWidths(t *testing.T, test func(*testing.T, world)) {
	t.Parallel()
	for _, width := range []int{desk, phone} {
		t.Run(fmt.Sprint(width), func(t *testing.T) { test(t, start(t, width)) })
	}
}

func row(id string) string { return "#t-" + id }

// gated starts a shell line that runs once a file named as its label exists.
func (w world) gated(label, line string) string {
	return w.Start("run", "--label", label, "--",
		fmt.Sprintf("until [ -e '%s' ]; do sleep 0.05; done; %s", label, line))
}

func (w world) touch(name string) { w.write(name, "") }

func (w world) write(name, text string) {
	w.t.Helper()
	if err := os.WriteFile(filepath.Join(w.Dir, name), []byte(text), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

func (w world) ended(arguments ...string) string {
	w.t.Helper()
	return string(w.Wait(w.Start(arguments...)).ID)
}

// receiver is a webhook's other end, which refuses for good until it is told otherwise.
func (w world) receiver() (url string, accept func()) {
	var accepting atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !accepting.Load() {
			w.WriteHeader(http.StatusGone)
		}
	}))
	w.t.Cleanup(server.Close)
	return server.URL, func() { accepting.Store(true) }
}

// script gives the main agent a model. settings follow its lines in [agents.main].
func (w world) script(settings string, s func(fakemodel.Request) fakemodel.Reply) {
	_, config := w.Model(model.OpenAI, s)
	w.Config(config + settings)
}

type args = map[string]any

func call(r fakemodel.Reply, tool string, a args) fakemodel.Reply {
	data, _ := json.Marshal(a)
	return r.Call(tool, string(data))
}

func (w world) labelled(label string) string {
	w.t.Helper()
	return string(w.Find("there is a task "+label, func(t task.Task) bool { return t.Label == label }).ID)
}

// past is a task that ended before the test began.
type past struct {
	label, text    string
	runtime, agent string
	status         task.Status
	outcome        string
	took, ago      time.Duration
}

// sql changes the ledger behind the gateway's back, as time or an older gateway would have.
func (w world) sql(query string, values ...any) {
	w.t.Helper()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(w.Root, "state/errand.sqlite")+"?_pragma=busy_timeout(30000)")
	if err == nil {
		defer db.Close()
		_, err = db.ExecContext(w.t.Context(), query, values...)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// remember stores tasks between two runs of the gateway, which keeps its port.
func (w world) remember(tasks ...past) {
	w.t.Helper()
	w.do(chromedp.Navigate("about:blank"))
	w.Run("gateway", "stop")
	var rows []string
	var values []any
	for _, p := range tasks {
		end, column := time.Now().Add(-p.ago), 0
		outcome := [2]any{}
		if p.status != task.Succeeded {
			column = 1
		}
		outcome[column] = p.outcome
		rows = append(rows,
			`(lower(hex(randomblob(16))), 'local', 'system', 'not_applicable', 'silent', 'process', ?, ?, ?, `+
				`NULLIF(?, ''), ?, ?, ?, ?, ?, ?, ?)`)
		values = append(values, p.label, p.text, p.runtime, p.agent, p.status, outcome[0], outcome[1],
			end.Add(-p.took).UnixMilli(), end.Add(-p.took).UnixMilli(), end.UnixMilli(),
			end.Add(7*24*time.Hour).UnixMilli())
	}
	w.sql(`INSERT INTO task_runs (task_id, owner_key, scope_kind, delivery_status, notify_policy, runner,
		label, task, runtime, agent_id, status, terminal_summary, error, created_at, started_at, ended_at,
		cleanup_after) VALUES `+strings.Join(rows, ","), values...)
	w.sql(`REPLACE INTO ended_counts SELECT status, runtime, 0, COUNT(*) FROM task_runs
		WHERE ended_at IS NOT NULL GROUP BY status, runtime`)
	w.keepPort()
	w.Run("gateway", "start")
}

func (w world) keepPort() {
	w.Env = append(w.Env, "ERRAND_LISTEN="+strings.TrimPrefix(w.base, "http://"))
}
