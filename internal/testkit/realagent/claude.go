package realagent

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Claude is @agentclientprotocol/claude-agent-acp.
var Claude = Agent{
	Name:    "claude",
	command: "claude-agent-acp",
	program: ".bin/claude-agent-acp",
	env: []string{
		"ANTHROPIC_BASE_URL=MODEL_URL",
		"ANTHROPIC_API_KEY=" + Key,
		"CLAUDE_CODE_MAX_RETRIES=0",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"DISABLE_AUTOUPDATER=1",
		"DISABLE_TELEMETRY=1",
		"DISABLE_ERROR_REPORTING=1",
	},
	api: messagesAPI{},
}

// ClaudeSubscription has the variables that log Claude in to a plan, in place of its API key.
func (s *Setup) ClaudeSubscription() []string {
	// With a plan Claude asks its maker about the account. The proxy keeps that on this machine.
	return []string{
		"ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN=" + Key, "HTTPS_PROXY=" + s.url, "NO_PROXY=127.0.0.1",
	}
}

// messagesAPI is Anthropic's Messages API.
type messagesAPI struct{}

func (messagesAPI) serves(path string) bool { return path == "/v1/messages" }

func (messagesAPI) shell(command string, _ bool) toolCall {
	return toolCall{name: "Bash", arguments: `{"command":` + quote(command) + `,"description":"Run a command"}`}
}

func (messagesAPI) write(f file) toolCall {
	return toolCall{name: "Write", arguments: `{"file_path":` + quote(f.path) + `,"content":` + quote(f.content) + `}`}
}

func (messagesAPI) stream(x *exchange, r reply, whole bool) {
	var request struct {
		Model string `json:"model"`
	}
	_ = json.Unmarshal(x.body, &request) // It has been read as JSON before.
	event := func(name, members string, args ...any) {
		x.send(name, `{"type":"`+name+`"`+members+`}`, args...)
	}
	input, cached, output := InputTokens-CachedTokens, CachedTokens, OutputTokens
	if r.isTitle {
		// Claude adds a title's price to its cost whenever that answer comes, which would make costs vary by chance.
		input, cached, output = 0, 0, 0
	}
	event("message_start", `,"message":{"id":%s,"type":"message","role":"assistant","model":%s,"content":[],`+
		`"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"cache_creation_input_tokens":0,"output_tokens":%d}}`,
		x.id("msg"), quote(request.Model), input, cached, min(output, 1))
	index, stop := 0, "end_turn"
	if r.text != "" {
		event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
		event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":%s}`, quote(r.text))
		if !whole {
			return
		}
		event("content_block_stop", `,"index":0`)
		index++
	}
	if r.call != nil {
		stop = "tool_use"
		event("content_block_start", `,"index":%d,"content_block":{"type":"tool_use","id":%s,"name":%s,"input":{}}`,
			index, x.id("toolu"), quote(r.call.name))
		event("content_block_delta", `,"index":%d,"delta":{"type":"input_json_delta","partial_json":%s}`,
			index, quote(r.call.arguments))
		event("content_block_stop", `,"index":%d`, index)
	}
	if r.atLimit {
		stop = "max_tokens"
	}
	event("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":%d}`, stop, output)
	event("message_stop", "")
}

func (messagesAPI) refusal(f Fault) (int, string) {
	body := func(kind, message string) string {
		return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q}}`, kind, message)
	}
	switch f {
	case Unauthorized:
		return http.StatusUnauthorized, body("authentication_error", "invalid x-api-key")
	case RateLimited:
		return http.StatusTooManyRequests, body("rate_limit_error", "This request would exceed your rate limit")
	case ServerError:
		return http.StatusInternalServerError, body("api_error", "Internal server error")
	case ContextFull:
		return http.StatusBadRequest, body("invalid_request_error",
			"prompt is too long: 1200000 tokens > 1000000 maximum")
	case UsageLimit:
		return http.StatusBadRequest, body("invalid_request_error",
			"You have reached your specified API usage limits. You will regain access on 2100-01-01 at 00:00 UTC.")
	case EmptyAccount:
		return http.StatusBadRequest, body("invalid_request_error",
			"Your credit balance is too low to access the Anthropic API.")
	}
	return http.StatusBadRequest, body("invalid_request_error", "The request has a bad parameter")
}

func (messagesAPI) limitReached(header http.Header, reset time.Time) string {
	header.Set("Anthropic-Ratelimit-Unified-Status", "rejected")
	header.Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
	header.Set("Anthropic-Ratelimit-Unified-Reset", strconv.FormatInt(reset.Unix(), 10))
	return `{"type":"error","error":{"type":"rate_limit_error","message":"This request would exceed your limit"}}`
}
