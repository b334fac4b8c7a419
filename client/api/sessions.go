package api

import "github.com/errand-run/errand/task"

// Ask asks a built-in agent for one turn, as a task.
type Ask struct {
	// SessionKey is the session to speak in. The default is the agent's main one.
	Common
	Message string `json:"message"`
	// AgentID is needed only if SessionKey does not name the agent, and that is not "main".
	AgentID   string `json:"agentId,omitempty"`
	TimeoutMs int64  `json:"timeoutMs,omitempty"`
	MaxTokens int64  `json:"maxTokens,omitempty"`
	MaxSteps  int    `json:"maxSteps,omitempty"`
	// Model, as "provider/model", and Effort replace the agent's own for this turn.
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
}

// SessionQuery selects sessions, the most recently used first.
type SessionQuery struct {
	Limit  int
	Cursor string
}

// SessionPage is one page of sessions.
type SessionPage struct {
	Sessions   []task.Session `json:"sessions"`
	NextCursor string         `json:"nextCursor,omitempty"`
}

// TranscriptQuery selects the last messages of a session.
type TranscriptQuery struct {
	// Before, if set, leaves out the messages from that number on.
	Before int64
	Limit  int
}

// Transcript is a session with some of its messages, oldest first.
type Transcript struct {
	task.Session
	Messages []task.Message `json:"messages"`
	// Queued are the messages that wait for the session's next turn.
	Queued []task.Message `json:"queued"`
}

// Say is a person's message in a conversation. Its turn makes no task.
type Say struct {
	// MessageID lets a caller repeat a request that got no answer. The client package
	// sets it.
	MessageID string `json:"messageId,omitempty"`
	Text      string `json:"text"`
}

// Said is the answer to a Say or a SystemEvent. It is sent once the message is stored.
type Said struct {
	SessionKey string `json:"sessionKey"`
	// Reply is set if the text was a command such as /tasks. An agent's reply comes
	// through the session's stream.
	Reply string `json:"reply,omitempty"`
}

// SessionUpdate is news of a session: a stored message, or else how it stands.
type SessionUpdate struct {
	Message *task.Message `json:"message,omitempty"`
	// Draft is all that the model has written so far of its next message.
	Draft string `json:"draft,omitempty"`
	// Idle is set when the session has no turn, and none is about to begin.
	Idle bool `json:"idle,omitempty"`
	// Seq numbers the last message that the stream has sent, or has started after.
	Seq int64 `json:"seq"`
}

// SystemEvent is a line of text for an agent's next turn.
type SystemEvent struct {
	MessageID string `json:"messageId,omitempty"`
	Text      string `json:"text"`
	// Mode defaults to the next heartbeat, or to now if SessionKey is set.
	Mode       WakeMode `json:"mode,omitempty"`
	SessionKey string   `json:"sessionKey,omitempty"`
	AgentID    string   `json:"agentId,omitempty"`
}

// WakeMode says when a system event is taken.
type WakeMode string

// The modes.
const (
	WakeNow           WakeMode = "now"
	WakeNextHeartbeat WakeMode = "next-heartbeat"
)

// Channels is how each chat account stands.
type Channels struct {
	Accounts []ChatAccount `json:"accounts"`
}

// ChatAccount is the result of checking one account.
type ChatAccount struct {
	Channel   string `json:"channel"`
	AccountID string `json:"accountId"`
	OK        bool   `json:"ok"`
	Bot       string `json:"bot,omitempty"`
	Error     string `json:"error,omitempty"`
	// NotListening says why the account can only send.
	NotListening string   `json:"notListening,omitempty"`
	AllowFrom    []string `json:"allowFrom"`
}

// ChannelTest asks for a message to be sent now, with no task and no retry.
type ChannelTest struct {
	// Chat defaults to the one under [notify] in the config.
	Chat
	Text string `json:"text,omitempty"`
}
