// Package model asks a language model for the next step of a conversation, over
// OpenAI-compatible chat completions or Anthropic Messages.
package model

import (
	"encoding/json"
	"errors"
	"time"
)

// API is the protocol that a provider speaks.
type API string

// The protocols.
const (
	OpenAI    API = "openai"
	Anthropic API = "anthropic"
)

// Provider is a server with models.
type Provider struct {
	// Name is that of its section in the config, for errors.
	Name string
	API  API
	// BaseURL may be empty, for the protocol's own service.
	BaseURL string
	// Key may be empty, for a local server. KeyEnv names its variable, for errors.
	Key, KeyEnv string
	// Silence is how long the server may send nothing before a try is given up.
	Silence time.Duration
}

// Role says who a message is from.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	// ToolResult answers one of the calls of the assistant's message before it.
	ToolResult Role = "tool"
)

// Message is one part of a conversation. Several from the user may follow each
// other, or follow a tool's result.
type Message struct {
	Role Role
	Text string
	// Calls is for Assistant; CallID and Failed are for ToolResult.
	Calls  []Call
	CallID string
	Failed bool
}

// Call is a model's request to use a tool.
type Call struct {
	// ID is never empty, and is unique within its reply.
	ID   string
	Name string
	// Arguments is what the model wrote. It should be a JSON object, and may not be.
	Arguments string
}

// Tool is something that a model may call.
type Tool struct {
	Name, Description string
	// Schema is the JSON Schema of its arguments.
	Schema json.RawMessage
}

// Request asks for one reply.
type Request struct {
	Model    string
	System   string
	Messages []Message
	Tools    []Tool
	// MaxOutput caps the reply, in tokens. Zero leaves that to the server where the
	// protocol allows.
	MaxOutput int

	// OnText, if set, gets each piece of the reply's text as it arrives.
	OnText func(piece string)
	// OnRetry, if set, hears that a try failed, which voids its pieces, and how long
	// it is until the next.
	OnRetry func(cause string, wait time.Duration)
}

// Reply is a whole answer: the stream ended as the protocol says that it must.
type Reply struct {
	Text  string
	Calls []Call
	Stop  Stop
	// The tokens are estimated if the server reports none.
	InputTokens, OutputTokens int64
}

// Stop says why a reply ended.
type Stop string

// The reasons.
const (
	Finished Stop = "finished" // with text, calls, both or neither
	CutOff   Stop = "cut_off"  // at the limit on its length
	Refused  Stop = "refused"
)

// ErrContextFull matches the error for a request that is too long for the model.
var ErrContextFull = errors.New("the model's context is full")
