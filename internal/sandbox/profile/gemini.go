package profile

import (
	"path/filepath"

	"github.com/errand-run/errand/internal/sandbox"
)

func gemini(u user) sandbox.Agent {
	dir := filepath.Join(u.dir("GEMINI_CLI_HOME", ""), ".gemini")
	return sandbox.Agent{
		Stores: []string{dir},
		Settings: in(dir, "settings.json", "GEMINI.md", ".env", "trustedFolders.json",
			"commands", "extensions", "policies", "skills"),
		Keep: append(u.named("GEMINI_"), "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
		Hosts: append(hostsOf(u.get("GOOGLE_GEMINI_BASE_URL")),
			"generativelanguage.googleapis.com:443"),
		OptionalHosts: []string{"play.googleapis.com"},
	}
}
