package task

// Usage is what work has asked of models.
type Usage struct {
	// InputTokens counts all that the models were sent, cached or not.
	InputTokens  int64 `json:"inputTokens"`
	OutputTokens int64 `json:"outputTokens"`
	// CacheReadTokens and CacheWriteTokens are the parts of InputTokens that a provider
	// read from its prompt cache, and wrote to it.
	CacheReadTokens  int64 `json:"cacheReadTokens,omitempty"`
	CacheWriteTokens int64 `json:"cacheWriteTokens,omitempty"`
	// Steps counts the replies of a built-in agent's model.
	Steps int `json:"steps"`
	// Cost is in US dollars, and covers the tokens whose price is known.
	Cost float64 `json:"cost,omitempty"`
	// CostUnknown is set if some tokens have no known price. The true cost is then Cost or more.
	CostUnknown bool `json:"costUnknown,omitempty"`
}

// Tokens returns the tokens in both directions.
func (u Usage) Tokens() int64 { return u.InputTokens + u.OutputTokens }

// Plus returns the sum.
func (u Usage) Plus(more Usage) Usage {
	return Usage{
		InputTokens:      u.InputTokens + more.InputTokens,
		OutputTokens:     u.OutputTokens + more.OutputTokens,
		CacheReadTokens:  u.CacheReadTokens + more.CacheReadTokens,
		CacheWriteTokens: u.CacheWriteTokens + more.CacheWriteTokens,
		Steps:            u.Steps + more.Steps,
		Cost:             u.Cost + more.Cost,
		CostUnknown:      u.CostUnknown || more.CostUnknown,
	}
}
