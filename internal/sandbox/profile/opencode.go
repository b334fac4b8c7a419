package profile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/titanous/json5"

	"github.com/errand-run/errand/internal/sandbox"
)

type opencodeSettings struct {
	Providers map[string]struct {
		Options struct {
			BaseURL string `json:"baseURL"`
			APIKey  string `json:"apiKey"`
		} `json:"options"`
	} `json:"provider"`
}

// opencodeProviders are the most used of the providers that opencode knows without settings.
var opencodeProviders = []struct{ name, keyVariable, host string }{
	{"anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com:443"},
	{"deepseek", "DEEPSEEK_API_KEY", "api.deepseek.com:443"},
	{"github-copilot", "", "api.githubcopilot.com:443"},
	{"google", "GEMINI_API_KEY", "generativelanguage.googleapis.com:443"},
	{"groq", "GROQ_API_KEY", "api.groq.com:443"},
	{"mistral", "MISTRAL_API_KEY", "api.mistral.ai:443"},
	{"openai", "OPENAI_API_KEY", "api.openai.com:443"},
	{"opencode", "OPENCODE_API_KEY", "opencode.ai:443"},
	{"openrouter", "OPENROUTER_API_KEY", "openrouter.ai:443"},
	{"xai", "XAI_API_KEY", "api.x.ai:443"},
}

// opencodeVariable is how opencode's settings refer to a variable.
var opencodeVariable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\{env:(\w+)\}`)
})

func opencode(u user) sandbox.Agent {
	settingsDir := filepath.Join(u.dir("XDG_CONFIG_HOME", ".config"), "opencode")
	data := filepath.Join(u.dir("XDG_DATA_HOME", ".local/share"), "opencode")
	// The login is read-only too, because it can name a server whose settings opencode then loads.
	login := filepath.Join(data, "auth.json")
	agent := sandbox.Agent{
		Stores:   []string{data, settingsDir}, // It writes to both as it starts.
		Settings: []string{login, u.dir("", ".cache/opencode/models.json"), u.get("OPENCODE_CONFIG")},
		Keep:     append(u.named("OPENCODE_"), "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
		Set:      []string{"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1"},
	}
	entries, _ := os.ReadDir(settingsDir) // A user need not have any settings.
	for _, entry := range entries {
		agent.Settings = append(agent.Settings, filepath.Join(settingsDir, entry.Name()))
	}
	// These are added after the profile is made, by acp.Environment.
	agent.Keep = append(agent.Keep, "OPENCODE_PERMISSION", "OPENCODE_CONFIG_CONTENT")

	var configured []string
	for _, path := range append(in(settingsDir, "opencode.json", "opencode.jsonc"), u.get("OPENCODE_CONFIG")) {
		for name, provider := range readSettings[opencodeSettings](path, json5.Unmarshal).Providers {
			configured = append(configured, name)
			options := provider.Options
			for _, match := range opencodeVariable().FindAllStringSubmatch(options.APIKey+options.BaseURL, -1) {
				agent.Keep = append(agent.Keep, match[1])
			}
			baseURL := opencodeVariable().ReplaceAllStringFunc(options.BaseURL, func(reference string) string {
				return u.get(opencodeVariable().FindStringSubmatch(reference)[1])
			})
			agent.Hosts = append(agent.Hosts, hostsOf(baseURL)...)
		}
	}
	logins := readSettings[map[string]json.RawMessage](login, json.Unmarshal)
	for _, known := range opencodeProviders {
		if u.get(known.keyVariable) != "" || logins[known.name] != nil || slices.Contains(configured, known.name) {
			agent.Keep = append(agent.Keep, known.keyVariable)
			agent.Hosts = append(agent.Hosts, known.host)
		}
	}
	return agent
}
