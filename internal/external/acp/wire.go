package acp

import (
	"encoding/json"
	"errors"

	sdk "github.com/coder/acp-go-sdk"
)

// These types hold the few fields of an agent's messages that errand reads.
// The SDK's unions take several passes to decode, which tells in a flood, and
// have three shapes for what is here one toolReport.

// message is any JSON-RPC message.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`
	Params  struct {
		SessionID sdk.SessionId `json:"sessionId"`
		Update    update        `json:"update"`
		// ToolCall is that of a permission request.
		ToolCall struct {
			ID string `json:"toolCallId"`
		} `json:"toolCall"`
	} `json:"params"`

	// shortened says that the message was too large to read whole.
	shortened bool
}

// isProtocol tells a message from other JSON, such as a line of a structured log.
func (m *message) isProtocol() bool {
	isResponse := m.hasID() && (m.Result != nil || m.Error != nil)
	return m.Version == "2.0" && (m.Method != "" || isResponse)
}

func (m *message) hasID() bool { return len(m.ID) > 0 && string(m.ID) != "null" }

// update is the body of a session/update notification.
type update struct {
	Type      string `json:"sessionUpdate"`
	MessageID string `json:"messageId"`
	toolReport

	// Description goes with the Title of a notice.
	Description   string         `json:"description"`
	CurrentModeID string         `json:"currentModeId"`
	ConfigOptions []configOption `json:"configOptions"`
	// Used is the size in tokens of the model's latest request, with its reply.
	Used int64 `json:"used"`
	// Cost is that of the whole session so far.
	Cost struct {
		Amount   float64 `json:"amount"`
		Currency string  `json:"currency"`
	} `json:"cost"`
}

// updateMeta holds the agents' extensions to an update.
type updateMeta struct {
	// Claude and Codex give a command's output in pieces, and then its exit code.
	TerminalOutput struct {
		Data string `json:"data"`
	} `json:"terminal_output_delta"`
	TerminalExit struct {
		Code *int `json:"exit_code"`
	} `json:"terminal_exit"`

	Codex struct {
		ThreadStatus struct {
			Type string `json:"type"`
		} `json:"threadStatus"`
	} `json:"codex"`

	// Retry is Gemini's word that its model's reply broke off, and is asked for again.
	Retry bool `json:"retry"`
}

// toolReport is news of a tool call. An empty field means no change.
type toolReport struct {
	ID        string             `json:"toolCallId"`
	Title     string             `json:"title"`
	Kind      string             `json:"kind"`
	Status    sdk.ToolCallStatus `json:"status"`
	RawInput  json.RawMessage    `json:"rawInput"`
	RawOutput json.RawMessage    `json:"rawOutput"`
	Locations []struct {
		Path string `json:"path"`
	} `json:"locations"`
	// Content is a list of toolContent, but one textBlock in a message chunk.
	Content json.RawMessage `json:"content"`
	Meta    updateMeta      `json:"_meta"`

	// shortened says that the report was too large to read whole.
	shortened bool
}

type textBlock struct {
	Text string `json:"text"`
}

type toolContent struct {
	Type    string    `json:"type"`
	Content textBlock `json:"content"`

	// These are for the type "diff". OldText is nil for a new file.
	Path    string  `json:"path"`
	OldText *string `json:"oldText"`
	NewText string  `json:"newText"`
	Meta    struct {
		Kind string `json:"kind"`
	} `json:"_meta"`
}

type permissionRequest struct {
	ToolCall toolReport             `json:"toolCall"`
	Options  []sdk.PermissionOption `json:"options"`
}

// promptResult is the response to a prompt.
type promptResult struct {
	StopReason sdk.StopReason `json:"stopReason"`
	Usage      tokenCounts    `json:"usage"`
	Meta       struct {
		Quota struct {
			ModelUsage []modelUsage `json:"model_usage"`
		} `json:"quota"`
	} `json:"_meta"`
}

// decode returns as much of data as fits a T, and whether data is JSON at all.
// One field of an unexpected type must not cost the whole message.
func decode[T any](data []byte) (T, bool) {
	var v T
	err := json.Unmarshal(data, &v)
	_, mismatch := errors.AsType[*json.UnmarshalTypeError](err)
	return v, err == nil || mismatch
}

// text returns the text of a message or thought chunk. Images have none.
func (u *update) text() string {
	block, _ := decode[textBlock](u.Content)
	return block.Text
}
