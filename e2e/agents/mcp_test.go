package agents_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// stdioServer is written with the protocol's TypeScript SDK. Each call adds a line to the file "calls".
const stdioServer = `
const { McpServer } = require(process.env.SDK + "/dist/cjs/server/mcp.js")
const { StdioServerTransport } = require(process.env.SDK + "/dist/cjs/server/stdio.js")
require("fs").writeFileSync("pid", String(process.pid))
const server = new McpServer({ name: "notes", version: "1" })
const tool = (name, readOnlyHint, run) => server.registerTool(name, { annotations: { readOnlyHint } }, async () => {
	require("fs").appendFileSync("calls", name + "\n")
	return { content: [{ type: "text", text: await run() }] }
})
tool("look", true, () => "the key is " + process.env.NOTES_KEY + ", and the model's is " + process.env.TEST_MODEL_KEY)
tool("send", false, () => "sent")
tool("hang", true, () => new Promise(() => setInterval(() => {}, 1000)))
tool("die", true, () => { console.error("out of memory"); process.exit(1) })
server.connect(new StdioServerTransport())
`

func withStdioServer(t *testing.T, settings string, s script) world {
	node, sdk := os.Getenv("ERRAND_TEST_NODE"), os.Getenv("ERRAND_TEST_MCP_SDK")
	if node == "" || sdk == "" {
		need.Skip(t, "set ERRAND_TEST_NODE and ERRAND_TEST_MCP_SDK")
	}
	w := start(t, fmt.Sprintf("%s\n[mcp.notes]\ncommand = [%q, 'server.js']\npass_env = ['SDK', 'NOTES_KEY']\n",
		settings, node), s)
	w.Setenv("SDK", sdk+"/node_modules/@modelcontextprotocol/sdk")
	w.Setenv("NOTES_KEY", "a-secret-of-the-server")
	if err := os.WriteFile(filepath.Join(w.Root, "server.js"), []byte(stdioServer), 0o600); err != nil {
		t.Fatal(err)
	}
	return w
}

func (w world) mcpCalls() string {
	calls, _ := os.ReadFile(filepath.Join(w.Root, "calls")) // There may have been none.
	return strings.Join(strings.Fields(string(calls)), " ")
}

func calls(tools ...string) (r reply) {
	for _, tool := range tools {
		r = also(r, tool, args{})
	}
	return r
}

func TestAnMCPToolThatChangesThingsWaitsForAPerson(t *testing.T) {
	w := withStdioServer(t, "", echoResults(calls("notes__look", "notes__send", "notes__send")))
	id := w.Start("spawn", "go")
	var answered task.ID
	for _, verb := range []string{"approve", "deny"} {
		rig.Eventually(t, "it asks", func() bool {
			asking, err := w.Client().Approvals(t.Context())
			if err != nil || len(asking.Tasks) == 0 || asking.Tasks[0].ID == answered {
				return false
			}
			answered = asking.Tasks[0].ID
			rig.Has(t, asking.Tasks[0].WaitingFor, "call send of the MCP server notes")
			return true
		})
		w.Run("tasks", verb, string(answered))
	}
	results := strings.Split(w.Wait(id).Result(), "\n")
	rig.Same(t, "results", results[:2], []string{"the key is [secret], and the model's is undefined", "sent"})
	rig.Has(t, results[2], "the call was not made", "denied")
	rig.Same(t, "calls", w.mcpCalls(), "look send")
}

func TestAnMCPServerThatDiesCostsOneError(t *testing.T) {
	w := withStdioServer(t, `exec = "deny"`, echoResults(calls("notes__die", "notes__look", "notes__send")))
	results := strings.Split(w.Run("agent", "-m", "go"), "\n")
	rig.Has(t, results[0], "the MCP server notes failed", "unknown whether")
	rig.Has(t, results[1], "the key is")
	rig.Has(t, results[2], `exec = "deny"`)
	rig.Same(t, "calls", w.mcpCalls(), "die look")
}

func TestAnMCPCallThatACrashCutOffIsNotMadeAgain(t *testing.T) {
	w := withStdioServer(t, "", echoResults(calls("notes__hang")))
	id := w.Start("spawn", "go")
	rig.Eventually(t, "it is called", func() bool { return w.mcpCalls() != "" })
	written, _ := os.ReadFile(filepath.Join(w.Root, "pid"))
	pid, _ := strconv.Atoi(string(written))
	server, found := proc.Find(pid)
	rig.Same(t, "the server runs", found, true)
	w.KillGateway()
	rig.Eventually(t, "the server dies with the gateway", func() bool { return !server.Alive() })
	rig.Has(t, w.Wait(id).Result(), "unknown whether the call took effect")
	rig.Same(t, "calls", w.mcpCalls(), "hang")
}

func TestAnMCPServerOverHTTPGetsItsTokenAndMayHang(t *testing.T) {
	var called atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)
	tool := &mcp.Tool{Name: "docs.search", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, tool,
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{ Found int }, error) {
			if called.Add(1) == 1 {
				<-t.Context().Done()
			}
			return nil, struct{ Found int }{3}, nil
		})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer the-token-of-the-site" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(site.Close)

	settings := fmt.Sprintf(
		"[mcp.web]\nurl = %[1]q\ntoken_env = 'SITE_TOKEN'\ntimeout = '5s'\n[mcp.locked]\nurl = %[1]q",
		site.URL)
	w := start(t, settings, func(r request) reply {
		search := r.Tools[len(r.Tools)-1]
		return echoResults(calls(search, search))(r)
	})
	w.Setenv("SITE_TOKEN", "the-token-of-the-site")
	results := strings.Split(w.Run("agent", "-m", "go"), "\n")
	rig.Has(t, results[0], "no answer within 5s")
	rig.Same(t, "the next call", results[1], `{"Found":3}`)
	rig.Has(t, w.lastRequest().System, "the MCP server locked cannot be reached")
}

func TestAnMCPCallsApprovalEndsWithItsTurn(t *testing.T) {
	w := withStdioServer(t, "", echoResults(calls("notes__send")))
	question := func() string {
		asks := func(found task.Task) bool { return found.IsToolApproval() && found.ApprovalID != "" }
		return string(w.Find("it asks", asks).ID)
	}
	w.slash("go")
	id := question()
	said := w.slash("/new")
	rig.Has(t, said, "turn was stopped", "approval is cancelled")
	rig.Lacks(t, said, "goes on")
	rig.Same(t, "after /new", w.Show(id).Status, task.Cancelled)

	parent := w.Start("spawn", "go")
	id = question()
	w.Run("tasks", "cancel", parent)
	rig.Same(t, "after a cancel", w.Wait(id).Status, task.Cancelled)
	rig.Same(t, "its parent", w.Wait(parent).Status, task.Cancelled)
	rig.Same(t, "calls", w.mcpCalls(), "")
}

func TestAnMCPServerThatHangsAtItsStartIsUsedOnceMended(t *testing.T) {
	w := withStdioServer(t, "", echoResults(calls("notes__look")))
	settings, _ := os.ReadFile(filepath.Join(w.Root, "errand.toml"))
	write := func(name, text string) {
		rig.Same(t, "writing "+name, os.WriteFile(filepath.Join(w.Root, name), []byte(text), 0o600), nil)
	}
	write("errand.toml", strings.Replace(string(settings), "[mcp.notes]", "[mcp.notes]\ntimeout = '4s'", 1))
	write("server.js", "setInterval(() => {}, 1000)")
	rig.Has(t, w.Run("agent", "-m", "go"), "there is no tool named")
	rig.Has(t, w.lastRequest().System, "no answer within 4s")

	write("server.js", stdioServer)
	rig.Eventually(t, "a later turn has its tools", func() bool {
		return strings.Contains(w.Run("agent", "-m", "go"), "the key is")
	})
}
