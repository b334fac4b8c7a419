package task

// Session is one conversation of an agent.
type Session struct {
	// Key has one of OpenClaw's forms, such as agent:main:main.
	Key       string      `json:"key"`
	AgentID   string      `json:"agentId"`
	Kind      SessionKind `json:"kind"`
	CreatedAt Time        `json:"createdAt"`
	UpdatedAt Time        `json:"updatedAt"`
	// LastRoute is the chat that the session last had a message from.
	LastRoute *Route `json:"lastRoute,omitempty"`
	// LastSeq numbers the newest message of its transcript.
	LastSeq int64 `json:"lastSeq"`
	// Busy is set during a turn. TaskID names the turn's task, if it has one.
	Busy   bool `json:"busy"`
	TaskID ID   `json:"taskId,omitempty"`
	// ClosedAt is when the last task of a task's own session ended, or a chat closed its coding agent.
	ClosedAt Time `json:"closedAt,omitempty"`
	// TombstonedAt is when its last turn was given up, after too many restarts.
	TombstonedAt Time `json:"tombstonedAt,omitempty"`
	// BoundTo is the ACP session that this conversation's messages go to.
	BoundTo string `json:"boundTo,omitempty"`
	// BoundProject is the project that this coding agent works in, if it has one.
	BoundProject string `json:"boundProject,omitempty"`
	// Model, if set, is the "provider/model" that a person has chosen for it.
	Model string `json:"model,omitempty"`
	// FreshAt is when it last started afresh.
	FreshAt Time `json:"freshAt,omitempty"`
}

// SessionKind says who takes turns in a session.
type SessionKind string

// The kinds.
const (
	SessionChat SessionKind = "chat" // people, events and tasks; it is never closed
	SessionTask SessionKind = "task" // a sub-agent or an isolated run, alone
	SessionACP  SessionKind = "acp"  // a coding agent that is kept for follow-ups
)

// Route is a place where an answer can be posted.
type Route struct {
	Origin
	// Group is set if people besides the requester can read it.
	Group bool `json:"group,omitempty"`
}

// Message is one entry of a transcript.
type Message struct {
	// Seq counts from 1 within the session.
	Seq  int64 `json:"seq"`
	At   Time  `json:"at"`
	Role Role  `json:"role"`
	// TaskID is the task whose turn the message is a part of.
	TaskID ID     `json:"taskId,omitempty"`
	Text   string `json:"text,omitempty"`
	// Images are the paths of the pictures that a model is shown with the text.
	Images []string `json:"images,omitempty"`
	// Notice says what a RoleNotice message stands for. It is empty for errand's own remarks.
	Notice NoticeKind `json:"noticeKind,omitempty"`
	// Files are the paths of the files that came with a NoticeSent. They are also the last lines of Text.
	Files []string `json:"files,omitempty"`
	// About is the task that a RoleTask message or a notice tells of.
	About ID `json:"aboutTaskId,omitempty"`
	// Calls is for RoleAssistant; CallID is for RoleTool.
	Calls  []ToolCall `json:"toolCalls,omitempty"`
	CallID string     `json:"toolCallId,omitempty"`
	Failed bool       `json:"failed,omitempty"`
	// Model is the "provider/model" that wrote a RoleAssistant message.
	Model string `json:"model,omitempty"`
	// Reasoning is what that model's provider needs back with the message, such as its signed
	// thinking. It stays in the ledger, and is no part of the API.
	Reasoning string `json:"-"`
	// Covers is set on a RoleNotice that stands for all messages up to that number. From then on a model
	// gets Summary in their place, which is empty if the conversation has started afresh.
	Covers  int64  `json:"coversSeq,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// Role says who a message is from.
type Role string

// CheckCallID is the CallID of the notice that has the output of a task's check.
const CheckCallID = "check"

// The roles. A model sees all but RoleNotice.
const (
	RoleUser      Role = "user" // a person, or the agent that delegated
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
	RoleTask      Role = "task"   // a task's outcome, as a system event
	RoleSystem    Role = "system" // any other system event
	RoleHeartbeat Role = "heartbeat"
	RoleNotice    Role = "notice" // a line for the people in the conversation, such as why a turn failed
)

// NoticeKind says what a notice stands for.
type NoticeKind string

// The kinds.
const (
	NoticeCommand   NoticeKind = "command"   // a slash command, as a person typed it
	NoticeAnswer    NoticeKind = "answer"    // errand's answer to that
	NoticeForwarded NoticeKind = "forwarded" // a person's message, which went to a coding agent
	NoticeResult    NoticeKind = "result"    // a line on a task's success, and below it its agent's answer
	NoticeSent      NoticeKind = "sent"      // what the agent sent with its message tool
)

// ToolCall is an agent's use of a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is what the model wrote, which need not be JSON.
	Arguments string `json:"arguments"`
}
