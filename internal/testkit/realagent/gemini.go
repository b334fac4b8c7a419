package realagent

import (
	"fmt"
	"net/http"
	"strings"
)

// Gemini is @google/gemini-cli.
var Gemini = Agent{
	Name:    "gemini",
	command: "gemini",
	program: ".bin/gemini",
	env: []string{
		"GEMINI_API_KEY=" + Key,
		"GOOGLE_GEMINI_BASE_URL=MODEL_URL",
		"GEMINI_CLI_TRUST_WORKSPACE=true",
		"GEMINI_CLI_NO_RELAUNCH=true",
	},
	files: map[string]string{".gemini/settings.json": `{
		"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 2},
		"privacy": {"usageStatisticsEnabled": false},
		"telemetry": {"enabled": false},
		"model": {"name": "gemini-2.5-flash"},
		"tools": {"useRipgrep": false}
	}`},
	api: geminiAPI{},
}

// geminiAPI is Google's streamGenerateContent.
type geminiAPI struct{}

func (geminiAPI) serves(path string) bool { return strings.HasSuffix(path, ":streamGenerateContent") }

func (geminiAPI) shell(command string, _ bool) toolCall {
	return toolCall{name: "run_shell_command", arguments: `{"command":` + quote(command) + `}`}
}

func (geminiAPI) write(f file) toolCall {
	return toolCall{
		name:      "write_file",
		arguments: `{"file_path":` + quote(f.path) + `,"content":` + quote(f.content) + `}`,
	}
}

func (geminiAPI) stream(x *exchange, r reply, whole bool) {
	var parts []string
	if r.text != "" {
		parts = append(parts, `{"text":`+quote(r.text)+`}`)
	}
	if r.call != nil {
		parts = append(parts,
			fmt.Sprintf(`{"functionCall":{"name":%s,"args":%s}}`, quote(r.call.name), r.call.arguments))
	}
	content := `"content":{"role":"model","parts":[` + strings.Join(parts, ",") + `]}`
	usage := fmt.Sprintf(
		`"usageMetadata":{"promptTokenCount":%d,"cachedContentTokenCount":%d,"candidatesTokenCount":%d}`,
		InputTokens, CachedTokens, OutputTokens)
	switch {
	case r.atLimit:
		content += `,"finishReason":"MAX_TOKENS"`
	case whole:
		content += `,"finishReason":"STOP"`
	}
	x.send("", `{"candidates":[{%s}],%s}`, content, usage)
}

func (geminiAPI) refusal(f Fault) (int, string) {
	refuse := func(code int, status, message string) (int, string) {
		return code, fmt.Sprintf(`{"error":{"code":%d,"status":%q,"message":%q}}`, code, status, message)
	}
	switch f {
	case Unauthorized:
		return refuse(http.StatusUnauthorized, "UNAUTHENTICATED", "API key not valid")
	case RateLimited:
		return refuse(http.StatusTooManyRequests, "RESOURCE_EXHAUSTED", "Too many requests. Please retry in 0.01s.")
	case ServerError:
		return refuse(http.StatusInternalServerError, "INTERNAL", "An internal error has occurred")
	case ContextFull:
		return refuse(http.StatusBadRequest, "INVALID_ARGUMENT",
			"The input token count exceeds the maximum number of tokens allowed")
	case EmptyAccount:
		return refuse(http.StatusForbidden, "PERMISSION_DENIED",
			"Your prepayment credits are depleted. Please go to AI Studio to manage your project and billing.")
	case UsageLimit:
		return http.StatusTooManyRequests, `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED",` +
			`"message":"You exceeded your current quota",` +
			`"details":[{"@type":"type.googleapis.com/google.rpc.QuotaFailure",` +
			`"violations":[{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"}]}]}}`
	}
	return refuse(http.StatusBadRequest, "INVALID_ARGUMENT", "The request has a bad parameter")
}
