package acp

import "encoding/json"

const claudeName = "@agentclientprotocol/claude-agent-acp"

// claudeOptions are those of Claude's own options that a session is opened with.
type claudeOptions struct {
	Tools           []string `json:"tools,omitempty"`
	DisallowedTools []string `json:"disallowedTools,omitempty"`
	// MaxBudget has Claude stop itself, since it tells its cost only at the end of a turn.
	MaxBudget float64 `json:"maxBudgetUsd,omitempty"`
}

// claudeMeta returns the _meta that opens a session, or nil if the settings need none.
func claudeMeta(settings Settings) json.RawMessage {
	if !settings.ReadOnly && settings.MaxCost == 0 {
		return nil
	}
	options := claudeOptions{MaxBudget: settings.MaxCost}
	if settings.ReadOnly {
		// Plan mode alone would not do: in it, Claude runs any command that the user's allow rules cover
		// or a second model approves.
		options.Tools, options.DisallowedTools = []string{"Read", "Grep", "Glob"}, []string{"mcp__*"}
	}
	encoded, _ := json.Marshal(options) // Text and a finite number cannot fail.
	return json.RawMessage(`{"claudeCode":{"options":` + string(encoded) + `}}`)
}
