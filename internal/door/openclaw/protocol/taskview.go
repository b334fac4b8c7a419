package protocol

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// How many characters of a task's texts are sent.
const (
	summaryLength = 120
	resultLength  = 4000
)

type taskView struct {
	ID        task.ID      `json:"id"`
	TaskID    task.ID      `json:"taskId"`
	Kind      string       `json:"kind"`
	Runtime   task.Runtime `json:"runtime"`
	Status    string       `json:"status"`
	Execution struct {
		State string `json:"state"`
	} `json:"execution"`
	Title string `json:"title,omitempty"`

	AgentID         string      `json:"agentId,omitempty"`
	SessionKey      string      `json:"sessionKey,omitempty"`
	ChildSessionKey string      `json:"childSessionKey,omitempty"`
	HasTranscript   bool        `json:"hasTranscript"`
	OwnerKey        string      `json:"ownerKey,omitempty"`
	RunID           string      `json:"runId,omitempty"`
	FlowID          task.FlowID `json:"flowId,omitempty"`
	ParentTaskID    task.ID     `json:"parentTaskId,omitempty"`
	SourceID        string      `json:"sourceId,omitempty"`

	CreatedAt task.Time `json:"createdAt"`
	UpdatedAt task.Time `json:"updatedAt"`
	StartedAt task.Time `json:"startedAt,omitempty"`
	EndedAt   task.Time `json:"endedAt,omitempty"`

	ToolUseCount *int                `json:"toolUseCount,omitempty"`
	LastToolName string              `json:"lastToolName,omitempty"`
	Progress     string              `json:"progressSummary,omitempty"`
	Summary      string              `json:"terminalSummary,omitempty"`
	Error        string              `json:"error,omitempty"`
	Outcome      task.Outcome        `json:"terminalOutcome,omitempty"`
	Delivery     task.DeliveryStatus `json:"deliveryStatus,omitempty"`

	Result string `json:"result,omitempty"`
	Prompt string `json:"prompt,omitempty"`
}

func wireStatus(s task.Status) string {
	switch {
	case s == task.Succeeded:
		return "completed"
	case s == task.Lost, !s.Known():
		return string(task.Failed)
	}
	return string(s)
}

func viewTask(t task.Task) taskView {
	brief := func(text string) string { return clip(plain.Line(text), summaryLength) }
	v := taskView{
		ID: t.ID, TaskID: t.ID, Kind: cmp.Or(t.Kind, string(t.Runtime)), Runtime: t.Runtime,
		Status: wireStatus(t.Status),
		Title:  brief(cmp.Or(t.Label, t.Text)), AgentID: cmp.Or(t.AgentID, t.RequesterAgentID),
		SessionKey: t.RequesterSessionKey, ChildSessionKey: t.ChildSessionKey,
		HasTranscript: t.IsBuiltinAgent(),
		OwnerKey:      t.OwnerKey, RunID: runID(t), FlowID: t.ParentFlowID, ParentTaskID: t.ParentTaskID,
		SourceID:  t.SourceID,
		CreatedAt: t.CreatedAt, UpdatedAt: t.LastActive(), StartedAt: t.StartedAt, EndedAt: t.EndedAt,
		ToolUseCount: t.ToolUseCount, LastToolName: t.LastToolName, Progress: brief(t.Progress),
		Summary: brief(t.Result()),
		Error:   brief(t.Error), Outcome: t.Outcome, Delivery: t.Delivery,
	}
	switch {
	case t.Status.Terminal():
		v.Execution.State = "finished"
	case !t.Status.Known(), t.GoneSince != 0, t.IsImported():
		v.Execution.State = "unknown"
	case t.PausedAt != 0, t.ApprovalID != "":
		v.Execution.State = "waiting"
	default:
		v.Execution.State = string(t.Status)
	}
	return v
}

// viewWholeTask adds what a list leaves out.
func viewWholeTask(t task.Task) *taskView {
	v := viewTask(t)
	v.Prompt, v.Result = t.Text, clip(t.Result(), resultLength)
	return &v
}

func clip(text string, characters int) string {
	runes := []rune(text)
	if len(runes) > characters {
		return strings.TrimSpace(string(runes[:characters-1])) + "…"
	}
	return text
}

type messageView struct {
	MessageID  string    `json:"messageId"`
	Role       string    `json:"role"`
	Content    []content `json:"content"`
	At         task.Time `json:"timestamp"`
	ToolCallID string    `json:"toolCallId,omitempty"`
	IsError    bool      `json:"isError,omitempty"`
}

type content struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

func viewMessage(m task.Message) messageView {
	v := messageView{
		MessageID:  strconv.FormatInt(m.Seq, 10),
		Role:       "system",
		Content:    []content{},
		At:         m.At,
		ToolCallID: m.CallID,
		IsError:    m.Failed,
	}
	switch m.Role {
	case task.RoleUser, task.RoleAssistant:
		v.Role = string(m.Role)
	case task.RoleTool:
		v.Role = "toolResult"
	default:
	}
	if m.Text != "" {
		v.Content = append(v.Content, content{Type: "text", Text: m.Text})
	}
	for _, call := range m.Calls {
		arguments := json.RawMessage(call.Arguments)
		if !json.Valid(arguments) {
			arguments, _ = json.Marshal(call.Arguments) // A string cannot fail.
		}
		v.Content = append(v.Content, content{Type: "toolCall", ID: call.ID, Name: call.Name, Arguments: arguments})
	}
	return v
}
