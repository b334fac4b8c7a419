// Package model asks a language model for the next step of a conversation, over
// OpenAI's Chat Completions and Responses APIs or Anthropic's Messages.
//
// Of the providers' SDKs, only Anthropic's stream decoder is used, and it reads OpenAI's streams too. Every command
// and shim would carry their initialisers: 135 in Anthropic's root package, and 86 in openai-go's package
// responses, which adds 0.4 ms to each start to replace 60 lines of types. go-openai has no field for Gemini's
// signatures.
//
// A client learns a server's limits and dialect from its refusals, for one turn. A table of models would be out of
// date at each release, and a refused request costs nothing. Reasoning is never turned off to get a request
// through.
//
// Providers want a model's earlier reasoning back, so it is stored with the message, sent only to the model that
// wrote it, and shown nowhere. Anthropic refuses a thinking block once anything before it has changed. So a block
// is stored with a digest of the request that it answered, and is left out if that no longer matches.
package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// API is the protocol that a provider speaks.
type API string

// The protocols.
const (
	OpenAI    API = "openai" // Chat Completions, which most other servers speak too
	Responses API = "openai-responses"
	Anthropic API = "anthropic"
)

// Efforts returns the levels of effort that an API has, lowest first, or nil if it is none of this package's.
func (api API) Efforts() []string {
	switch api {
	case OpenAI, Responses:
		return []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}
	case Anthropic:
		return []string{"low", "medium", "high", "xhigh", "max"}
	}
	return nil
}

// CheckEffort refuses a level that an API does not have. A model may have fewer, which only its server knows.
func (api API) CheckEffort(level string) error {
	if !slices.Contains(api.Efforts(), level) {
		return fmt.Errorf("the %s API has no effort %.80q; use one of %s", api, level,
			strings.Join(api.Efforts(), ", "))
	}
	return nil
}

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
	// Images are for User and ToolResult, and need some Text beside them.
	Images []Image
	// Calls and Reasoning are for Assistant; CallID and Failed are for ToolResult.
	Calls     []Call
	Reasoning *Reasoning
	CallID    string
	Failed    bool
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
	System   string
	Messages []Message
	Tools    []Tool
	// Effort is one of the API's Efforts, or empty for the model's default.
	Effort string
	// MaxOutput caps the reply, in tokens. Zero means the model's own limit.
	MaxOutput int

	// OnText, if set, gets each piece of the reply's text as it arrives. Only the Reply says what
	// the text is in the end.
	OnText func(piece string)
}

// Reply is a whole answer: the stream ended as the protocol says that it must.
type Reply struct {
	// Text has none of the model's thinking.
	Text  string
	Calls []Call
	// Reasoning, if set, belongs with the message in later requests.
	Reasoning *Reasoning
	Stop      Stop
	// Flaw says what is wrong with a reply that is Garbled or NotUnderstood.
	Flaw string
	// Usage is estimated if the server reports none.
	Usage Usage
}

// Usage counts a reply's tokens.
type Usage struct {
	Input, Output int64
	// CacheRead and CacheWrite are the parts of Input that were read from a prompt cache, and written to it.
	CacheRead, CacheWrite int64
}

// Stop says why a reply ended.
type Stop string

// The reasons. Only a reply that is Finished may be acted on.
const (
	Finished      Stop = "finished" // with text, calls, both or neither
	CutOff        Stop = "cut_off"  // at the limit on its length
	Refused       Stop = "refused"
	Garbled       Stop = "garbled"        // it is neither an answer nor a call, and another try may be
	NotUnderstood Stop = "not_understood" // the server said something that this package does not know
)

// What the errors of Complete can match.
var (
	// ErrContextFull is a request that is too long, whether the server refused it or dropped a part.
	ErrContextFull = errors.New("the model's context is full")
	// ErrUnavailable is a transient error, such as an overload or a server that is down.
	ErrUnavailable = errors.New("the model is unavailable")
	// ErrBrokeOff is the ErrUnavailable of a reply that had begun, and so was probably paid for.
	ErrBrokeOff = errors.New("the reply broke off")
)
