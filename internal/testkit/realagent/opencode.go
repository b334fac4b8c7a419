package realagent

import (
	"runtime"
	"strings"
)

// OpencodeConfig is the name of opencode's settings below its home.
const OpencodeConfig = ".config/opencode/opencode.json"

// OpencodeSettings are the members of those settings. They leave its permissions as they come.
const OpencodeSettings = `
	"model": "mock/small", "small_model": "mock/small", "enabled_providers": ["mock"],
	"autoupdate": false, "share": "disabled", "snapshot": false, "lsp": false, "formatter": false,
	"provider": {"mock": {
		"npm": "@ai-sdk/openai-compatible",
		"options": {"baseURL": "MODEL_URL/v1", "apiKey": "` + Key + `"},
		"models": {"small": {}, "large": {"reasoning": true}}
	}}`

// Opencode is opencode-ai.
var Opencode = Agent{
	Name:    "opencode",
	command: "opencode",
	program: "opencode-" + runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + "/bin/opencode",
	env: []string{
		"OPENCODE_DISABLE_AUTOUPDATE=1",
		"OPENCODE_DISABLE_MODELS_FETCH=1",
		"OPENCODE_DISABLE_DEFAULT_PLUGINS=1",
		"OPENCODE_DISABLE_LSP_DOWNLOAD=1",
		"OPENCODE_DISABLE_SHARE=1",
		"OPENCODE_DISABLE_CLAUDE_CODE=1",
		"OPENCODE_DISABLE_EXTERNAL_SKILLS=1",
		"OPENCODE_DISABLE_PROJECT_CONFIG=1",
	},
	files: map[string]string{
		OpencodeConfig: "{" + OpencodeSettings + "}",
		// Without these two it installs a package as it starts.
		".config/opencode/node_modules/.keep": "",
		".config/opencode/package-lock.json":  `{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}`,
	},
	api: chatAPI{},
}

// chatAPI is OpenAI's Chat Completions.
type chatAPI struct{}

func (chatAPI) serves(path string) bool { return path == "/v1/chat/completions" }

func (chatAPI) shell(command string, _ bool) toolCall {
	return toolCall{name: "bash", arguments: `{"command":` + quote(command) + `,"description":"Run a command"}`}
}

func (chatAPI) write(f file) toolCall {
	return toolCall{name: "write", arguments: `{"filePath":` + quote(f.path) + `,"content":` + quote(f.content) + `}`}
}

func (chatAPI) stream(x *exchange, r reply, whole bool) {
	if r.text != "" {
		x.send("", `{"choices":[{"index":0,"delta":{"content":%s}}]}`, quote(r.text))
	}
	if !whole {
		return
	}
	finish := "stop"
	if r.atLimit {
		finish = "length"
	}
	if r.call != nil {
		finish = "tool_calls"
		x.send("", `{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":%s,"type":"function",`+
			`"function":{"name":%s,"arguments":%s}}]}}]}`, x.id("call"), quote(r.call.name), quote(r.call.arguments))
	}
	x.send("", `{"choices":[{"index":0,"delta":{},"finish_reason":%q}],"usage":{"prompt_tokens":%d,`+
		`"prompt_tokens_details":{"cached_tokens":%d},"completion_tokens":%d}}`,
		finish, InputTokens, CachedTokens, OutputTokens)
	x.send("", "[DONE]")
}

func (chatAPI) refusal(f Fault) (int, string) { return openAIRefusal(f) }
