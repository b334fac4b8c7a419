package realagent

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// CodexConfig is the name of Codex's settings below its home.
const CodexConfig = ".codex/config.toml"

// CodexOffline is the part of those settings that keeps Codex on this machine.
const CodexOffline = `
model = "gpt-5.5"
check_for_update_on_startup = false
web_search = "disabled"
analytics = { enabled = false }
feedback = { enabled = false }
otel = { exporter = "none", metrics_exporter = "none" }
features = { plugins = false, apps = false, shell_snapshot = false }
`

// CodexSettings is all of them. With a provider of its own, Codex needs no login.
const CodexSettings = CodexOffline + `
model_provider = "mock"

[model_providers.mock]
name = "mock"
base_url = "MODEL_URL/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
request_max_retries = 0
stream_max_retries = 0
`

// Codex is @agentclientprotocol/codex-acp.
var Codex = Agent{
	Name:    "codex",
	command: "codex-acp",
	program: ".bin/codex-acp",
	env:     []string{"MOCK_API_KEY=" + Key, "NO_BROWSER=1"},
	files:   map[string]string{CodexConfig: CodexSettings},
	api:     responsesAPI{},
}

// responsesAPI is OpenAI's Responses API.
type responsesAPI struct{}

func (responsesAPI) serves(path string) bool { return path == "/v1/responses" }

func (responsesAPI) shell(command string, escalated bool) toolCall {
	arguments := `{"cmd":` + quote(command)
	if escalated {
		arguments += `,"sandbox_permissions":"require_escalated","justification":"the test needs it"`
	}
	return toolCall{name: "exec_command", arguments: arguments + "}"}
}

func (responsesAPI) write(f file) toolCall {
	var patch strings.Builder
	patch.WriteString("*** Begin Patch\n*** Add File: " + f.path + "\n")
	for line := range strings.Lines(f.content) {
		patch.WriteString("+" + line)
	}
	return toolCall{name: "apply_patch", arguments: patch.String() + "*** End Patch\n", freeText: true}
}

func (responsesAPI) stream(x *exchange, r reply, whole bool) {
	const message = `{"type":"message","role":"assistant","id":%s,"content":[{"type":"output_text","text":%s}]}`
	const done = `{"type":"response.output_item.done","item":%s}`
	if r.text != "" {
		x.send("", `{"type":"response.output_item.added","item":`+message+`}`, x.id("msg"), `""`)
		x.send("", `{"type":"response.output_text.delta","delta":%s}`, quote(r.text))
		if !whole {
			return
		}
		x.send("", done, fmt.Sprintf(message, x.id("msg"), quote(r.text)))
	}
	if r.atLimit {
		x.send("", `{"type":"response.incomplete","response":{"id":%s,"status":"incomplete",`+
			`"incomplete_details":{"reason":"max_output_tokens"}}}`, x.id("resp"))
		return
	}
	c := r.call
	switch {
	case c == nil:
	case c.freeText:
		x.send("", done, fmt.Sprintf(`{"type":"custom_tool_call","call_id":%s,"name":%s,"input":%s}`,
			x.id("call"), quote(c.name), quote(c.arguments)))
	default:
		namespace := "null"
		if c.namespace != "" {
			namespace = quote(c.namespace)
		}
		x.send("", done, fmt.Sprintf(`{"type":"function_call","call_id":%s,"namespace":%s,"name":%s,"arguments":%s}`,
			x.id("call"), namespace, quote(c.name), quote(c.arguments)))
	}
	x.send("", `{"type":"response.completed","response":{"id":%s,"usage":{"input_tokens":%d,`+
		`"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d,"total_tokens":%d}}}`,
		x.id("resp"), InputTokens, CachedTokens, OutputTokens, InputTokens+OutputTokens)
}

func (responsesAPI) refusal(f Fault) (int, string) {
	if f == UsageLimit { // That of a ChatGPT plan.
		return http.StatusTooManyRequests,
			`{"error":{"type":"usage_limit_reached","message":"The usage limit has been reached",` +
				`"resets_at":4102444800}}`
	}
	return openAIRefusal(f)
}

func (responsesAPI) limitReached(header http.Header, reset time.Time) string {
	at := strconv.FormatInt(reset.Unix(), 10)
	header.Set("X-Codex-Primary-Used-Percent", "100")
	header.Set("X-Codex-Primary-Window-Minutes", "300")
	header.Set("X-Codex-Primary-Reset-At", at)
	header.Set("X-Codex-Rate-Limit-Reached-Type", "rate_limit_reached")
	return `{"error":{"type":"usage_limit_reached","message":"The usage limit has been reached","resets_at":` + at +
		`}}`
}

func openAIRefusal(f Fault) (int, string) {
	body := func(kind, code, message string) string {
		return fmt.Sprintf(`{"error":{"type":%q,"code":%q,"message":%q}}`, kind, code, message)
	}
	switch f {
	case Unauthorized:
		return http.StatusUnauthorized, body("invalid_request_error", "invalid_api_key", "Incorrect API key provided")
	case RateLimited:
		return http.StatusTooManyRequests, body("requests", "rate_limit_exceeded", "Rate limit reached for requests")
	case ServerError:
		return http.StatusInternalServerError, body("server_error", "server_error", "The server had an error")
	case ContextFull:
		return http.StatusBadRequest,
			body("invalid_request_error", "context_length_exceeded",
				"Your input exceeds the context window of this model")
	case UsageLimit:
		return http.StatusTooManyRequests, body("usage_limit_reached", "usage_limit_reached",
			"The usage limit has been reached")
	case EmptyAccount:
		return http.StatusTooManyRequests, body("insufficient_quota", "insufficient_quota",
			"You exceeded your current quota")
	}
	return http.StatusBadRequest, body("invalid_request_error", "invalid_value", "The request has a bad parameter")
}
