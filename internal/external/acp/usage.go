package acp

import (
	"cmp"
	"slices"

	"github.com/errand-run/errand/task"
)

// tokenCounts is the usage in the response to a prompt.
type tokenCounts struct {
	Input      int64 `json:"inputTokens"`
	Output     int64 `json:"outputTokens"`
	CacheRead  int64 `json:"cachedReadTokens"`
	CacheWrite int64 `json:"cachedWriteTokens"`
	Thought    int64 `json:"thoughtTokens"`
	Total      int64 `json:"totalTokens"`
}

// usage returns the counts as errand has them: input with the cached tokens, and output with
// the thoughts. A cost of zero is unknown, since agents give that for a model without a price.
func (c tokenCounts) usage(agentName string, cost float64) task.Usage {
	u := task.Usage{
		InputTokens:      max(c.Input, 0),
		OutputTokens:     max(c.Output, 0),
		CacheReadTokens:  max(c.CacheRead, 0),
		CacheWriteTokens: max(c.CacheWrite, 0),
		Cost:             cost,
		CostUnknown:      cost == 0,
	}
	if agentName != geminiName { // Gemini's input has the cached tokens already.
		u.InputTokens += u.CacheReadTokens + u.CacheWriteTokens
	}
	// Codex's output has the thoughts already, which its total shows. Gemini's total lacks them.
	if agentName == geminiName || c.Total > u.Tokens() {
		u.OutputTokens += max(c.Thought, 0)
	}
	return u
}

// addedCost returns what was spent between two reports of a session's cost. A lower figure
// means that the agent has begun to count again.
func addedCost(before, now float64) float64 {
	if now < before {
		return max(now, 0)
	}
	return now - before
}

// modelUsage is one model's part in a turn.
type modelUsage struct {
	Model  string `json:"model"`
	Tokens struct {
		Output int64 `json:"outputTokens"`
		// GeminiOutput is the same, as Gemini spells it.
		GeminiOutput int64 `json:"output_tokens"`
	} `json:"token_count"`
}

// mainModel returns the model that wrote the most, if the agent says. It is more exact than
// the session's option, which may be "default" or "auto".
func (r promptResult) mainModel() string {
	used := r.Meta.Quota.ModelUsage
	if len(used) == 0 {
		return ""
	}
	return slices.MaxFunc(used, func(a, b modelUsage) int {
		return cmp.Compare(a.Tokens.Output+a.Tokens.GeminiOutput, b.Tokens.Output+b.Tokens.GeminiOutput)
	}).Model
}
