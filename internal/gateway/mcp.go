package gateway

import (
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/external/mcpclient"
)

// mcpServers returns how to reach each of the config's MCP servers. One that is started gets the
// environment of work that has no caller, and what its own pass_env names.
func mcpServers(root home.Root, settings *config.Config) map[string]mcpclient.Settings {
	servers := map[string]mcpclient.Settings{}
	for name, server := range settings.MCP {
		servers[name] = mcpclient.Settings{
			Command: server.Command,
			Env:     withVariables(defaultEnviron(root, settings), server.PassEnv, settings.Getenv),
			Dir:     string(root),
			URL:     server.URL,
			Token:   settings.Getenv(server.TokenEnv),
			Timeout: server.Timeout.Duration,
		}
	}
	return servers
}
