package access_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// whoMay says which scopes allow each thing, and how to ask for it at each door that offers it.
// A request that is let through may still fail, as most name something that does not exist.
//
// Chats are not here: they have no tokens, and go by the sender.
var whoMay = []struct {
	what, scopes            string
	http, mcp, openClaw, ui string
}{
	{
		what: "list tasks", scopes: "read admin",
		http: "GET /v1/tasks", mcp: `list_tasks {}`, openClaw: "tasks.list", ui: "/ui/tasks",
	},
	{
		what: "read a log", scopes: "read admin",
		http: "GET /v1/tasks/absent/logs", mcp: `get_logs {"taskId":"absent"}`, openClaw: "tasks.history",
		ui: "/ui/tasks/absent/log",
	},
	{what: "read a log's secrets", scopes: "admin", http: "GET /v1/tasks/absent/logs?raw=true"},
	{
		what: "start a task", scopes: "admin",
		http: "POST /v1/tasks", mcp: `run_command {"command":"true","after":["absent"]}`, openClaw: "agent",
	},
	{
		what: "cancel a task", scopes: "admin",
		http: "POST /v1/tasks/absent/cancel", mcp: `cancel_task {"taskId":"absent"}`, openClaw: "tasks.cancel",
	},
	{what: "answer a permission request", scopes: "admin", http: "POST /v1/tasks/absent/answer"},
	{what: "report work", scopes: "report admin", http: "POST /v1/tasks/absent/report"},
	{what: "list flows", scopes: "read admin", http: "GET /v1/flows", ui: "/ui/flows"},
	{
		what: "run a flow", scopes: "admin", http: "POST /v1/flows/run",
		mcp: `run_flow {"source":"goal = 'g'\n[[step]]\nid = 'a'\nrun = 'true'"}`,
	},
	{
		what: "list jobs", scopes: "read admin",
		http: "GET /v1/cron/jobs", mcp: `schedule {"action":"list"}`, openClaw: "cron.list", ui: "/ui/cron",
	},
	{
		what: "remove a job", scopes: "admin", http: "POST /v1/cron/jobs/absent/remove",
		mcp: `schedule {"action":"remove","jobId":"absent"}`, openClaw: "cron.remove",
	},
	{what: "read sessions", scopes: "read admin", http: "GET /v1/sessions", openClaw: "last-heartbeat", ui: "/ui/chat"},
	{what: "wake an agent", scopes: "admin", http: "POST /v1/system/events", openClaw: "wake"},
	{what: "read the status", scopes: "read admin", http: "GET /v1/status", openClaw: "status", ui: "/ui/health"},
	{what: "scrape the metrics", scopes: "read admin", http: "GET /metrics"},
	{what: "list queues", scopes: "read admin", http: "GET /v1/queues"},
	{what: "pause a queue", scopes: "admin", http: "POST /v1/queues/absent/pause"},
	{what: "drain a node", scopes: "admin", http: "POST /v1/nodes/absent/drain"},
	{what: "list tokens", scopes: "admin", http: "GET /v1/tokens"},
}

func TestEveryDoorKeepsToOneTableOfWhoMayDoWhat(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, scope := range api.Scopes() {
		c := caller{t: t, url: r.Endpoint().URL, token: r.Start("token", "create", "--scope", string(scope))}
		for _, row := range whoMay {
			allowed := slices.Contains(strings.Fields(row.scopes), string(scope))
			check := func(door, request string, ask func(string) string, want bool) {
				if request == "" {
					return
				}
				answer := ask(request)
				refused := strings.Contains(answer, "refused: ") && strings.Contains(answer, "the scope")
				if refused == want {
					t.Errorf("the scope %s asks to %s by %s, and gets: %.300s", scope, row.what, door, answer)
				}
			}
			check("HTTP", row.http, c.askAPI, allowed)
			check("MCP", row.mcp, c.askMCP, allowed)
			check("OpenClaw's protocol", row.openClaw, c.askOpenClaw, allowed)
			check("the UI", row.ui, c.askUI, allowed && scope == api.ScopeAdmin) // Only admin signs a browser in.
		}
	}
}

// caller asks the doors with one token. Each of its methods returns the answer as text.
type caller struct {
	t          *testing.T
	url, token string
}

func (c caller) askAPI(route string) string { return string(fetch(c.t, c.url, route, c.token)) }

func (c caller) post(path, body string) string {
	req := must(http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.url+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Accept", "application/json, text/event-stream")
	return answerTo(c.t, http.DefaultClient, req)
}

func (c caller) askMCP(call string) string {
	tool, arguments, _ := strings.Cut(call, " ")
	answer := c.post("/mcp", fmt.Sprintf(
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments))
	rig.Has(c.t, answer, `"result"`)
	return answer
}

func (c caller) askOpenClaw(method string) string {
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, c.url, nil) //nolint:bodyclose // The library owns the body.
	if err != nil {
		c.t.Fatal(err)
	}
	defer func() { _ = socket.CloseNow() }()
	call := func(method, params string) string {
		request := fmt.Appendf(nil, `{"type":"req","id":"1","method":%q,"params":%s}`, method, params)
		if err := socket.Write(ctx, websocket.MessageText, request); err != nil {
			c.t.Fatal(err)
		}
		for {
			_, frame, err := socket.Read(ctx)
			if err != nil {
				c.t.Fatal(err)
			}
			if strings.Contains(string(frame), `"type":"res"`) {
				return string(frame)
			}
		}
	}
	rig.Has(c.t, call("connect", fmt.Sprintf(`{"minProtocol":4,"maxProtocol":4,"auth":{"token":%q}}`, c.token)),
		"hello-ok")
	return call(method, "{}")
}

func (c caller) askUI(path string) string {
	answer := c.post("/v1/ui/links", "{}")
	link := rig.Decode[api.SignInLink](c.t, answer).URL
	if link == "" {
		return answer
	}
	answer = read(c.t, rig.SignIn(c.t, link).Client(), c.url+path)
	if strings.Contains(answer, "not signed in") {
		c.t.Errorf("%s: %s", path, answer)
	}
	return answer
}
