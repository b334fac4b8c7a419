package acp

import (
	"encoding/json"
	"errors"

	sdk "github.com/coder/acp-go-sdk"
)

// These types hold the few fields of an agent's messages that errand reads.
// The SDK's unions take several passes to decode, which tells in a flood, and
// have three shapes for what is here one toolReport.

// message is any JSON-RPC message. Params is meaningful for updates only.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		SessionID sdk.SessionId `json:"sessionId"`
		Update    update        `json:"update"`
	} `json:"params"`
}

func (m *message) hasID() bool { return len(m.ID) > 0 && string(m.ID) != "null" }

// update is the body of a session/update notification.
type update struct {
	Type      string `json:"sessionUpdate"`
	MessageID string `json:"messageId"`
	toolReport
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
}

type textBlock struct {
	Text string `json:"text"`
}

type toolContent struct {
	Content textBlock `json:"content"`
	Path    string    `json:"path"` // of a diff
}

type permissionRequest struct {
	ToolCall toolReport             `json:"toolCall"`
	Options  []sdk.PermissionOption `json:"options"`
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
