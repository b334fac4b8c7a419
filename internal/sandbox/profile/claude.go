package profile

import (
	"encoding/json"
	"path/filepath"

	"github.com/errand-run/errand/internal/sandbox"
)

func claude(u user) sandbox.Agent {
	dir := u.dir("CLAUDE_CONFIG_DIR", ".claude")
	settings := readSettings[struct{ Env map[string]string }](filepath.Join(dir, "settings.json"), json.Unmarshal)
	return sandbox.Agent{
		Stores:   []string{dir},
		Settings: in(dir, "settings.json", "CLAUDE.md", "rules", "agents", "commands", "skills", "hooks", "plugins"),
		Logins:   in(dir, ".credentials.json"),
		Keep: append(u.named("ANTHROPIC_", "CLAUDE_CODE_MAX_", "DISABLE_"),
			"CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "MAX_THINKING_TOKENS"),
		Set: []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"},
		Hosts: append(hostsOf(u.get("ANTHROPIC_BASE_URL"), settings.Env["ANTHROPIC_BASE_URL"]),
			"api.anthropic.com:443", "platform.claude.com:443"), // The second refreshes a login.
	}
}
