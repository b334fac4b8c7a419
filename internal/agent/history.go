package agent

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/model"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

// leastOutput is what stays of a tool's or a task's output when room is short, in bytes.
const leastOutput = 200

// readHistory reads the transcript backwards, until it has more than the model holds.
func (t *turn) readHistory(ctx context.Context) (history []task.Message, err error) {
	const page = 200
	tokens := 0
	for before := t.session.LastSeq + 1; before > 1; before = history[0].Seq {
		older, err := t.Ledger.MessagesBefore(ctx, t.key, before, page)
		if len(older) == 0 {
			return history, err
		}
		history = append(older, history...)
		if tokens += size(forModel(older)); tokens > t.agent.ContextTokens && !t.needs(history[0]) {
			break
		}
	}
	return history, nil
}

// needs reports whether a message must be sent, however full the context is.
func (t *turn) needs(m task.Message) bool {
	return m.Seq >= t.session.Turn.First || t.taskID != "" && m.TaskID == t.taskID
}

// room returns how many tokens a request has left for its messages. A part of the
// context is kept for the reply.
func (t *turn) room(r model.Request) int {
	room := t.agent.ContextTokens*7/8 - model.Tokens(model.Message{Text: r.System})
	for _, tool := range r.Tools {
		room -= (len(tool.Description) + len(tool.Schema)) / 3
	}
	return room
}

// fit returns as much of the history as has room. Earlier turns go first, oldest
// first. Then outputs are shortened: those that the model has seen, and last those
// that are new. What a person wrote in this turn is never cut.
func (t *turn) fit(room int) []model.Message {
	from := max(slices.IndexFunc(t.history, t.needs), 0)
	kept := slices.Clone(t.history[from:])
	used := size(forModel(kept))
	if used <= room {
		for i := from - 1; i >= 0; i-- {
			if used += size(forModel(t.history[i : i+1])); used > room {
				break
			}
			if heard(t.history[i]) {
				from = i
			}
		}
		return forModel(t.history[from:])
	}

	shorten := func(i, limit int) {
		if m := &kept[i]; m.Role == task.RoleTool || m.Role == task.RoleTask {
			before := size(forModel(kept[i : i+1]))
			m.Text = plain.Cut(m.Text, limit)
			used -= before - size(forModel(kept[i:i+1]))
		}
	}
	news := 0
	for i, m := range kept {
		if m.Role == task.RoleAssistant {
			news = i
		}
	}
	for i := 0; i < news && used > room; i++ {
		shorten(i, leastOutput)
	}
	for limit := 32 << 10; limit >= leastOutput && used > room; limit = limit * 3 / 4 {
		for i := news; i < len(kept); i++ {
			shorten(i, limit)
		}
	}
	return forModel(kept)
}

// heard reports whether a message came from outside the agent, and so can begin a history.
func heard(m task.Message) bool {
	return m.Role != task.RoleAssistant && m.Role != task.RoleTool && m.Role != task.RoleNotice
}

func size(messages []model.Message) (tokens int) {
	for _, m := range messages {
		tokens += model.Tokens(m)
	}
	return tokens
}

func forModel(history []task.Message) []model.Message {
	var messages []model.Message
	for _, m := range history {
		out := model.Message{Role: model.User, Text: m.Text}
		switch m.Role {
		case task.RoleNotice:
			continue
		case task.RoleAssistant:
			out.Role = model.Assistant
			for _, c := range m.Calls {
				out.Calls = append(out.Calls, model.Call(c))
			}
		case task.RoleTool:
			out.Role, out.CallID, out.Failed = model.ToolResult, m.CallID, m.Failed
		case task.RoleTask:
			out.Text = "System: [task event] " + m.Text
		case task.RoleSystem, task.RoleHeartbeat:
			out.Text = "System: " + m.Text
		}
		messages = append(messages, out)
	}
	return messages
}
