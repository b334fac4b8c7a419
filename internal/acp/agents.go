package acp

// Agent is a coding agent that errand knows by name.
type Agent struct {
	Name string
	// Command starts the agent so that it speaks the protocol.
	Command []string
	// Install is the shell command that installs it.
	Install string
	// PassEnv names the variables that usually hold its API key.
	PassEnv []string
}

// Known returns the agents that need no configuration, sorted by name.
func Known() []Agent {
	return []Agent{
		{
			Name:    "claude",
			Command: []string{"claude-agent-acp"},
			Install: "npm install -g @agentclientprotocol/claude-agent-acp",
			PassEnv: []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"},
		},
		{
			Name:    "codex",
			Command: []string{"codex-acp"},
			Install: "npm install -g @zed-industries/codex-acp",
			PassEnv: []string{"OPENAI_API_KEY", "CODEX_API_KEY"},
		},
		{
			Name:    "gemini",
			Command: []string{"gemini", "--acp"},
			Install: "npm install -g @google/gemini-cli",
			PassEnv: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"},
		},
		{
			Name:    "opencode",
			Command: []string{"opencode", "acp"},
			Install: "npm install -g opencode-ai",
			PassEnv: []string{"OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"},
		},
	}
}
