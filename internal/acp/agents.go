package acp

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
			Install: "npm install -g @zed-industries/codex-acp",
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
