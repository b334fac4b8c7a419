package mcp_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/internal/testkit/rig"
)

// everyTool has a good call of each tool, in which TASK stands for an id.
var everyTool = map[string]struct {
	reads bool
	in    args
}{
	"run_command": {false, args{"command": "true"}},
	"spawn_agent": {false, args{"acp": "fake", "prompt": "say hi"}},
	"reply_task":  {false, args{"taskId": "TASK", "text": "say more"}},
	"list_tasks":  {true, args{}},
	"get_task":    {true, args{"taskId": "TASK"}},
	"wait_tasks":  {true, args{"taskIds": []string{"TASK"}, "waitSeconds": 1}},
	"get_logs":    {true, args{"taskId": "TASK"}},
	"cancel_task": {false, args{"taskId": "TASK"}},
	"schedule":    {false, args{"every": "1h", "command": "true"}},
	"run_flow":    {false, args{"source": "goal = 'g'\n[[step]]\nid = 'a'\nrun = 'true'"}},
}

// callOf returns the arguments of a tool's good call, for a task.
func callOf(t *testing.T, tool, id string) args {
	t.Helper()
	data, _ := json.Marshal(everyTool[tool].in)
	return rig.Decode[args](t, strings.ReplaceAll(string(data), "TASK", id))
}

// post sends one call with no handshake, as a stateless server allows. It returns when the
// answer begins, with a function that reads the rest.
func post(t *testing.T, url, token, tool string, in args) (read func() (status int, body string)) {
	t.Helper()
	body, _ := json.Marshal(args{
		"jsonrpc": "2.0",
		"id":      1,
		"method":  "tools/call",
		"params":  args{"name": tool, "arguments": in, "_meta": args{"progressToken": 1}},
	})
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/mcp", bytes.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	response, err := (&http.Client{Transport: bearer(token), Timeout: rig.Patience}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return func() (int, string) {
		data, err := io.ReadAll(response.Body)
		if err != nil {
			t.Fatal(err)
		}
		return response.StatusCode, string(data)
	}
}

func TestEachToolRefusesEachBadToken(t *testing.T) {
	r := newRig(t)
	url, id := r.Endpoint().URL, r.Start("run", "--", "sleep", "600")
	token := func(name, scope string) string { return r.Start("token", "create", name, "--scope", scope) }
	revoked := token("old", "admin")
	r.Run("token", "revoke", "old")

	const unknown, small = "missing, wrong or revoked", "lacks the scope"
	for _, c := range []struct {
		name, token, why string
		mayRead          bool
	}{
		{"none", "", unknown, false},
		{"wrong", "errand_WRONG", unknown, false},
		{"revoked", revoked, unknown, false},
		{"report", token("reporter", "report"), small, false},
		{"read", token("reader", "read"), small, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			for tool, call := range everyTool {
				status, body := post(t, url, c.token, tool, callOf(t, tool, id))()
				if c.mayRead && call.reads {
					if !strings.Contains(body, "structuredContent") {
						t.Errorf("%s was refused: %s", tool, body)
					}
				} else if !strings.Contains(body, c.why) || (status == http.StatusUnauthorized) != (c.why == unknown) {
					t.Errorf("%s gave %d %s", tool, status, body)
				}
			}
			remote := withEnv(r.Command("mcp"), "ERRAND_URL="+url, "ERRAND_TOKEN="+c.token)
			if c.token == "" {
				if out, err := remote.CombinedOutput(); err == nil ||
					!strings.Contains(string(out), "ERRAND_TOKEN is not") {
					t.Errorf("errand mcp gave %v: %s", err, out)
				}
				return
			}
			s := connect(t, &sdk.CommandTransport{Command: remote})
			for tool, call := range everyTool {
				if c.mayRead && call.reads {
					s.call(tool, callOf(t, tool, id))
				} else {
					s.refuses(tool, callOf(t, tool, id), c.why)
				}
			}
		})
	}
	tasks := r.Tasks()
	if len(tasks) != 1 || tasks[0].CancelRequestedAt != 0 ||
		strings.Contains(r.Run("cron", "list", "--json"), "payload") {
		t.Errorf("a refused call had an effect: %+v", tasks)
	}
}

func TestRevokingATokenEndsItsWait(t *testing.T) {
	r := newRig(t)
	id, token := r.Start("run", "--", "sleep", "600"), r.Start("token", "create", "reader")
	read := post(t, r.Endpoint().URL, token, "wait_tasks", args{"taskIds": []string{id}, "waitSeconds": 600})
	r.Run("token", "revoke", "reader")
	_, body := read()
	if !strings.Contains(body, "notifications/progress") || strings.Contains(body, "structuredContent") {
		t.Errorf("got %s", body)
	}
}

func TestAnOversizedMessageIsRefused(t *testing.T) {
	r := newRig(t)
	to, in := r.Endpoint(), args{"command": strings.Repeat("x", 8<<20)}
	status, body := post(t, to.URL, to.Token, "run_command", in)()
	if status != http.StatusRequestEntityTooLarge {
		t.Errorf("over HTTP got %d %s", status, body)
	}
	cmd := r.Command("mcp")
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"` + strings.Repeat("x", 9<<20) + "\"}\n")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "exceed") {
		t.Errorf("over stdio got %v: %.200s", err, out)
	}
}
