package acp

import (
	"context"
	"time"
)

// Agent is a coding agent that errand knows by name.
type Agent struct {
	Name string
	// Command starts the agent so that it speaks the protocol.
	Command []string
	// Install is the shell command that installs it.
	Install string
}

// Known returns the agents that need no configuration, sorted by name.
func Known() []Agent {
	return []Agent{
		{
			Name:    "claude",
			Command: []string{"claude-agent-acp"},
			Install: "npm install -g @agentclientprotocol/claude-agent-acp",
		},
		{
			Name:    "codex",
			Command: []string{"codex-acp"},
			Install: "npm install -g @agentclientprotocol/codex-acp",
		},
		{
			Name:    "gemini",
			Command: []string{"gemini", "--acp"},
			Install: "npm install -g @google/gemini-cli",
		},
		{
			Name:    "opencode",
			Command: []string{"opencode", "acp"},
			Install: "npm install -g opencode-ai",
		},
	}
}

// Identity is what an agent says that it is. Either part may be empty.
type Identity struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// IsArchivedCodex reports whether the agent is the Codex adapter that is no longer kept up.
// It has the same command as the current one, and OpenAI refuses it for current models.
func (i Identity) IsArchivedCodex() bool { return i.Name == "codex-acp" }

// Identify asks an agent that has just been started what it is. It opens no session.
func (c *Client) Identify(ctx context.Context, timeout time.Duration) (Identity, error) {
	c.startReading()
	agent, failure := setup{ctx: ctx, conn: c.conn, timeout: timeout}.initialize()
	if failure != nil {
		return Identity{}, failure
	}
	return Identity{
		Name:    oneLine(agent.Info.Name, maxWordBytes),
		Version: oneLine(agent.Info.Version, maxWordBytes),
	}, nil
}
