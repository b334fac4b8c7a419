package profile

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/errand-run/errand/internal/sandbox"
)

type codexSettings struct {
	Provider      string `toml:"model_provider"`
	OpenAIBaseURL string `toml:"openai_base_url"`
	Providers     map[string]struct {
		BaseURL string `toml:"base_url"`
		// KeyVariable and the values of HeaderVariables name variables.
		KeyVariable     string            `toml:"env_key"`
		HeaderVariables map[string]string `toml:"env_http_headers"`
	} `toml:"model_providers"`
}

// codexOwnProviders are the hosts of the providers that Codex knows without settings.
var codexOwnProviders = map[string][]string{
	"openai":   {"api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443"},
	"ollama":   {"localhost:11434"},
	"lmstudio": {"localhost:1234"},
}

func codex(u user) sandbox.Agent {
	dir := u.dir("CODEX_HOME", ".codex")
	settings := readSettings[codexSettings](filepath.Join(dir, "config.toml"), toml.Unmarshal)
	name := cmp.Or(u.get("MODEL_PROVIDER"), settings.Provider, "openai")
	provider := settings.Providers[name]
	return sandbox.Agent{
		Stores:   []string{dir},
		Settings: append(in(dir, "config.toml", "AGENTS.md", "rules", "prompts"), u.dir("", ".agents/skills")),
		Logins:   in(dir, "auth.json"),
		Keep: slices.Concat(
			[]string{"CODEX_HOME", "CODEX_CONFIG", "CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"},
			[]string{"INITIAL_AGENT_MODE", "MODEL_PROVIDER", provider.KeyVariable},
			slices.Sorted(maps.Values(provider.HeaderVariables))),
		Set: []string{"NO_BROWSER=1"},
		Hosts: slices.Concat(codexOwnProviders[name],
			hostsOf(provider.BaseURL, settings.OpenAIBaseURL, u.get("OPENAI_BASE_URL"))),
		OptionalHosts: []string{"ab.chatgpt.com"},
	}
}
