package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"
	"unicode/utf8"
)

// Request says what to run: a Command, an ACP Agent with a Prompt, or a Prompt alone
// for a built-in agent.
type Request struct {
	// Command is the argument vector. A single argument with white space in it
	// runs through sh -c.
	Command []OSString `json:"command,omitempty"`
	// StdinBytes is the size of the command's standard input, which is stored apart. errand sets it.
	StdinBytes int `json:"stdinBytes,omitempty"`

	Agent   string         `json:"agent,omitempty"`
	Prompt  string         `json:"prompt,omitempty"`
	Approve ApprovalPolicy `json:"approve,omitempty"`
	// Session names a conversation with the ACP agent that is kept for follow-ups.
	Session string `json:"session,omitempty"`
	// ReadOnly keeps an ACP agent from changing anything.
	ReadOnly bool `json:"readOnly,omitempty"`

	// Model and Effort replace the agent's own choice of model and of how hard it thinks.
	// An ACP agent has its own names for both. A built-in agent's model is "provider/model".
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`

	// AgentID names the built-in agent, as in [agents.NAME]. The default is "main".
	AgentID string `json:"agentId,omitempty"`
	// MaxTokens limits an agent together with all the tasks below it, over all attempts. MaxCost
	// does so for a coding agent, in US dollars. MaxSteps limits the replies of a built-in agent's model.
	MaxTokens int64   `json:"maxTokens,omitempty"`
	MaxCost   float64 `json:"maxCost,omitempty"`
	MaxSteps  int     `json:"maxSteps,omitempty"`
	// Media is set by an agent's media tools, with the Prompt.
	Media *MediaRequest `json:"media,omitempty"`

	Confinement

	// Payload is there if a webhook started the work. errand sets it.
	Payload *PayloadFile `json:"payload,omitempty"`

	// Dir is the absolute path of the working directory.
	Dir OSString `json:"cwd,omitempty"`
	WorktreeOptions
	// PassEnv names the variables of the caller's environment that go with the work to
	// another node of a fleet. The rest of its environment is then that node's.
	PassEnv []string `json:"passEnv,omitempty"`
	// Params are a flow's parameters. Only errand sets them: on a flow's own task those that were given,
	// and on a step all that it gets, with its item.
	Params map[string]string `json:"params,omitempty"`
	// Umask is the work's file mode mask. The default is 022.
	Umask *int `json:"umask,omitempty"`
	// TimeoutMs limits each attempt, with its check, from the moment it starts.
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
	// Check is a shell line that must exit 0, after the work, for a success.
	Check string `json:"check,omitempty"`
	// Retries is how many more attempts follow a failure or a timeout.
	Retries int `json:"retries,omitempty"`
}

// MaxRetries is the most Retries that a request can have.
const MaxRetries = 100

// PayloadFile says which task keeps the body of a webhook. That never enters the ledger as it is.
type PayloadFile struct {
	Owner ID  `json:"taskId"`
	Bytes int `json:"bytes"`
}

// MediaRequest holds the settings of a media job. Zero values are left to the model.
type MediaRequest struct {
	// Model is "provider/model".
	Model           string `json:"model"`
	Filename        string `json:"filename,omitempty"`
	Count           int    `json:"count,omitempty"`
	Size            string `json:"size,omitempty"`
	AspectRatio     string `json:"aspectRatio,omitempty"`
	DurationSeconds int    `json:"durationSeconds,omitempty"`
	Lyrics          string `json:"lyrics,omitempty"`
}

// Timeout returns the limit on each attempt, or zero for none.
func (r Request) Timeout() time.Duration { return time.Duration(r.TimeoutMs) * time.Millisecond }

// ApprovalPolicy says how an agent's permission requests are answered.
type ApprovalPolicy string

// The approval policies.
const (
	ApproveAsk  ApprovalPolicy = "ask"
	ApproveAll  ApprovalPolicy = "all"
	ApproveNone ApprovalPolicy = "none"
)

// ApprovalPolicies lists every approval policy.
func ApprovalPolicies() []ApprovalPolicy {
	return []ApprovalPolicy{ApproveAsk, ApproveAll, ApproveNone}
}

// Approval is a permission request and, once it has one, its answer.
type Approval struct {
	// ID is unique within the task.
	ID        string   `json:"approvalId"`
	Title     string   `json:"title"`
	AskedAt   Time     `json:"askedAt"`
	ExpiresAt Time     `json:"expiresAt"`
	Decision  Decision `json:"decision,omitempty"`
	Reason    string   `json:"reason,omitempty"`
}

// Decision is the answer to a permission request.
type Decision string

// The decisions.
const (
	Approved  Decision = "approved"
	Denied    Decision = "denied"
	Withdrawn Decision = "cancelled" // the work stopped before anyone answered
)

// OSString is an argument, a path or an environment entry: bytes that need not
// be UTF-8. In JSON it is a string, or {"base64": "..."} when it is not UTF-8,
// which a JSON string would damage.
type OSString string

type rawBytes struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (s OSString) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(s)) {
		return json.Marshal(string(s))
	}
	return json.Marshal(rawBytes{[]byte(s)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *OSString) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("{")) {
		return json.Unmarshal(data, (*string)(s))
	}
	var raw rawBytes
	if err := json.Unmarshal(data, &raw); err != nil {
		return err
	}
	if raw.Base64 == nil {
		return errors.New(`want a string or {"base64": "..."}`)
	}
	*s = OSString(raw.Base64)
	return nil
}

// OSStrings converts a list of strings, such as os.Environ's.
func OSStrings(list []string) []OSString { return convert[OSString](list) }

// Strings is the inverse of OSStrings.
func Strings(list []OSString) []string { return convert[string](list) }

func convert[To, From ~string](list []From) []To {
	out := slices.Grow([]To(nil), len(list)) // It stays nil for an empty list.
	for _, s := range list {
		out = append(out, To(s))
	}
	return out
}
