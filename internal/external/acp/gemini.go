package acp

import (
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

const geminiName = "gemini-cli"

// geminiSignals follows Gemini's replies from its model. Gemini ends a turn in the ordinary way
// after a reply that broke off, was blocked or was malformed. What gives that away is that each
// whole reply is followed by a usage update, and such a one is not.
type geminiSignals struct {
	// expected says that usage updates can be relied on: there has been one, or a retry. A
	// gateway that reports no tokens causes none.
	expected bool
	// awaiting says that a reply was begun or asked for since the last usage update.
	awaiting bool
}

func (g *geminiSignals) observe(u *update) {
	switch u.Type {
	case "usage_update":
		g.expected, g.awaiting = true, false
	case "agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update":
		g.expected = g.expected || u.Meta.Retry
		g.awaiting = true
	}
}

// modelError returns why a turn that stopped for this reason failed, or "".
func (g *geminiSignals) modelError(stop sdk.StopReason) string {
	if stop == sdk.StopReasonEndTurn && g.expected && g.awaiting {
		return causeModelFailed + "its last reply broke off, was blocked or was malformed"
	}
	return ""
}

// geminiModeUpdate reads the message with which Gemini tells of a new mode.
func geminiModeUpdate(u *update) (mode string, ok bool) {
	if u.Type != "agent_message_chunk" {
		return "", false
	}
	return strings.CutPrefix(u.text(), "[MODE_UPDATE] ")
}
