package model

import (
	"encoding/json"
	"slices"
	"strings"
)

// Reasoning is what a provider needs back with one of its messages, besides the text and the calls.
// Its caller stores it, as Encode gives it, and has no use for any field but Tokens.
type Reasoning struct {
	// ID tells it from any other.
	ID string `json:"id"`
	// Source names the API and the model that wrote it. No other is sent it.
	Source string `json:"source"`
	// Tokens estimates what it takes of the model's context.
	Tokens int `json:"tokens,omitempty"`

	// Parts is the whole message in the order in which it came, from the Responses and Messages APIs.
	Parts []part `json:"parts,omitempty"`
	// Prefix is a digest of the request that the message answered. Anthropic refuses a thinking
	// block once anything before it has changed.
	Prefix string `json:"prefix,omitempty"`

	// The rest is from Chat Completions: DeepSeek's reasoning_content, OpenRouter's reasoning_details,
	// and the extra_content of each call, in which Gemini puts its thought signatures.
	Content    *string           `json:"content,omitempty"`
	Details    []reasoningDetail `json:"details,omitempty"`
	CallExtras []json.RawMessage `json:"callExtras,omitempty"`
}

// part is an output item of the Responses API, or a content block of the Messages API.
type part struct {
	// Raw is the part as it is sent back. It is empty where the message's next call goes.
	Raw json.RawMessage `json:"raw,omitempty"`
	// ItemID is the id of that call's item in the Responses API.
	ItemID string `json:"itemId,omitempty"`
}

// Encode returns the reasoning as JSON, or "" for none. Its text has only the escapes that JSON
// requires, whichever the server used, so that a search for secrets finds them.
func (r *Reasoning) Encode() string {
	if r == nil {
		return ""
	}
	var tree any
	_ = json.Unmarshal(encode(r), &tree)
	var stored strings.Builder
	encoder := json.NewEncoder(&stored)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(tree) // It has just been read from JSON.
	return strings.TrimSpace(stored.String())
}

// DecodeReasoning reverses Encode. What cannot be read counts as none: a model can do without it.
func DecodeReasoning(stored string) *Reasoning {
	var r Reasoning
	if stored == "" || json.Unmarshal([]byte(stored), &r) != nil {
		return nil
	}
	return &r
}

func (c *Client) source() string { return string(c.dialect.api) + " " + c.Name() }

// replay returns a message's parts as they came, with encodeCall's form of each call in its place.
// It returns nil if the message has no parts, or other calls than they have places for.
func (m Message) replay(encodeCall func(c Call, itemID string) json.RawMessage) []json.RawMessage {
	if m.Reasoning == nil {
		return nil
	}
	var parts []json.RawMessage
	calls := slices.Clone(m.Calls)
	for _, p := range m.Reasoning.Parts {
		switch {
		case len(p.Raw) > 0:
			parts = append(parts, p.Raw)
		case len(calls) == 0:
			return nil
		default:
			parts = append(parts, encodeCall(calls[0], p.ItemID))
			calls = calls[1:]
		}
	}
	if len(calls) > 0 {
		return nil
	}
	return parts
}

// encode is for this package's own types, whose raw parts are known to be JSON.
func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
