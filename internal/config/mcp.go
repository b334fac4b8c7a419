package config

import (
	"fmt"
	"net/url"
	"strings"
	"time"
)

// MCPServer is an [mcp.NAME] section: an MCP server whose tools the built-in agents get.
type MCPServer struct {
	// Command is the program and its arguments, for a server that speaks over stdio.
	Command []string `toml:"command"`
	// PassEnv names variables to give that program, from errand.env or the gateway.
	PassEnv []string `toml:"pass_env"`
	// URL is the address of a server that speaks streamable HTTP, in place of a command.
	URL string `toml:"url"`
	// TokenEnv names the variable with that server's bearer token.
	TokenEnv string `toml:"token_env"`
	// Timeout bounds each call of a tool, and the start, which gets 30 seconds at most. The default is 2 minutes.
	Timeout Duration `toml:"timeout"`
}

const (
	maxMCPServers     = 32
	maxMCPName        = 24
	defaultMCPTimeout = 2 * time.Minute
)

func (c *Config) completeMCP() (err error) {
	if len(c.MCP) > maxMCPServers {
		return fmt.Errorf("there are %d [mcp.NAME] sections; keep at most %d", len(c.MCP), maxMCPServers)
	}
	if c.MCP, err = folded("mcp", c.MCP); err != nil {
		return err
	}
	for name, server := range c.MCP {
		server.URL = strings.TrimSpace(server.URL)
		address, urlErr := url.Parse(server.URL)
		isHTTP := urlErr == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
		switch {
		case len(name) > maxMCPName || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "":
			return fmt.Errorf("[mcp.%s]: a name takes up to %d letters, digits, - and _", name, maxMCPName)
		case (len(server.Command) == 0) == (server.URL == ""):
			return fmt.Errorf("[mcp.%s] needs either a command or a url", name)
		case server.URL != "" && !isHTTP:
			return fmt.Errorf("mcp.%s.url must start with http:// or https://", name)
		case server.URL != "" && len(server.PassEnv) > 0, server.URL == "" && server.TokenEnv != "":
			return fmt.Errorf("[mcp.%s]: pass_env goes with a command, and token_env with a url", name)
		}
		if server.Timeout.Duration == 0 {
			server.Timeout.Duration = defaultMCPTimeout
		}
		c.MCP[name] = server
	}
	return nil
}
