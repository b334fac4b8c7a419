package agent

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// leastOutput is what stays of a tool's or a task's output when room is short, in bytes.
const leastOutput = 200

// readHistory reads the latest summary, and the transcript after it. Of a transcript that has never
// been summarised, it reads no more than the model holds twice over.
func (t *turn) readHistory(ctx context.Context) error {
	const page = 200
	summary, err := session.LatestSummary(ctx, t.Ledger.Reader, t.key)
	if err != nil {
		return err
	}
	t.history = nil
	tokens := 0
	for before := t.session.LastSeq + 1; before > summary.Covers+1; before = t.history[0].Seq {
		older, err := session.MessagesBefore(ctx, t.Ledger.Reader, t.key, before, page)
		if err != nil {
			return err
		}
		t.history = append(older, t.history...)
		tokens += countTokens(forModel(older))
		if len(older) == 0 || summary.Covers == 0 && tokens > 2*t.agent.ContextTokens && !t.mustSend(older[0]) {
			break
		}
	}
	t.useSummary(summary)
	return nil
}

// mustSend reports whether a message must be sent, however full the context is.
func (t *turn) mustSend(m task.Message) bool {
	return m.Seq >= t.session.Turn.First || t.taskID != "" && m.TaskID == t.taskID
}

// fit returns the summary, and as much of the history as then has room.
func (t *turn) fit(room int) []model.Message {
	summary := t.summaryForModel()
	return append(summary, t.fitHistory(room-countTokens(summary))...)
}

// fitHistory returns as much of the history as has room. Earlier turns go first, oldest first. Then the
// steps of this turn are shortened: those that the model has seen, and last the outputs that are new.
// What a person wrote in this turn is never cut.
func (t *turn) fitHistory(room int) []model.Message {
	history := slices.DeleteFunc(slices.Clone(t.history), func(m task.Message) bool {
		return m.Role == task.RoleNotice
	})
	messages := forModel(history)
	first := max(slices.IndexFunc(history, t.mustSend), 0)
	if countTokens(messages[first:]) <= room {
		return messages[firstToSend(history, messages, first, room):]
	}
	history, messages = history[first:], messages[first:]
	lastStep := 0
	for i, m := range history {
		if m.Role == task.RoleAssistant {
			lastStep = i
		}
	}
	if !shortenSeen(history[:lastStep], messages, room) {
		shortenLatest(history[lastStep:], messages[lastStep:], room-countTokens(messages[:lastStep]))
	}
	return messages
}

// cut is a place where a history could begin, or up to which it could be shortened.
type cut struct {
	at int
	// seq is that of the message there, and used is the size of the request that the cut gives.
	seq  int64
	used int
}

// stableCut chooses among cuts that fit, given with the smallest request first. To take the largest would
// move the cut at every step, and each move voids the provider's cache and the model's thinking. So all
// that fill three quarters of the room are as good, and the choice among those goes by a hash of the
// message's number, which picks the same one from step to step, and after a restart.
func stableCut(cuts []cut, room int) int {
	// This multiplier scatters numbers that follow each other.
	const spread = 2654435761
	rank := func(c cut) uint32 { return uint32(c.seq * spread) } //nolint:gosec // The overflow is the hash.
	best := cuts[0]
	for _, c := range cuts[1:] {
		if best.used < room*3/4 || rank(c) > rank(best) {
			best = c
		}
	}
	return best.at
}

// firstToSend returns where a request begins whose messages from first on must be sent, and fit.
func firstToSend(history []task.Message, messages []model.Message, first, room int) int {
	if len(history) == 0 {
		return 0
	}
	used := countTokens(messages[first:])
	cuts := []cut{{first, history[first].Seq, used}}
	for i := first - 1; i >= 0; i-- {
		used += model.Tokens(messages[i])
		if used > room {
			return stableCut(cuts, room)
		}
		if isInput(history[i]) {
			cuts = append(cuts, cut{i, history[i].Seq, used})
		}
	}
	return cuts[len(cuts)-1].at
}

// shortenSeen shortens the oldest of the messages that the model has seen, which are the first of
// messages, and reports whether that made enough room.
func shortenSeen(seen []task.Message, messages []model.Message, room int) bool {
	used := countTokens(messages)
	short := make([]model.Message, len(seen))
	var cuts []cut
	for i, m := range seen {
		short[i] = shortened(m.Role, messages[i], leastOutput)
		if short[i].Reasoning != nil && short[i].Reasoning.Tokens > 0 {
			short[i].Reasoning = nil
		}
		saved := model.Tokens(messages[i]) - model.Tokens(short[i])
		used -= saved
		if saved > 0 && used <= room {
			cuts = append(cuts, cut{i + 1, m.Seq, used})
		}
	}
	if cuts == nil {
		copy(messages, short)
		return false
	}
	slices.Reverse(cuts)
	copy(messages, short[:stableCut(cuts, room)])
	return true
}

// shortenLatest shortens the model's last step and what has come since, as far as it takes and can.
func shortenLatest(latest []task.Message, messages []model.Message, room int) {
	if len(latest) == 0 {
		return
	}
	thinking := messages[0].Reasoning
	if thinking != nil && thinking.Tokens > max(room/2, 0) {
		messages[0].Reasoning = nil // The outputs that the model asked for are worth more.
	}
	for limit := 32 << 10; limit >= leastOutput && countTokens(messages) > room; limit = limit * 3 / 4 {
		for i, m := range latest {
			messages[i] = shortened(m.Role, messages[i], limit)
		}
	}
}

// shortened returns a message with at most limit bytes of text, if it is a tool's or a task's output.
func shortened(role task.Role, m model.Message, limit int) model.Message {
	if role == task.RoleTool || role == task.RoleTask {
		m.Text = plain.Cut(m.Text, limit)
		if limit <= leastOutput && m.Images != nil {
			m.Text, m.Images = m.Text+"\n(The image is left out, for lack of room.)", nil
		}
	}
	return m
}

// isInput reports whether a message came from outside the agent, and so can begin a history.
func isInput(m task.Message) bool {
	return m.Role != task.RoleAssistant && m.Role != task.RoleTool && m.Role != task.RoleNotice
}

// countTokens estimates how much of a context the messages take.
func countTokens(messages []model.Message) (tokens int) {
	for _, m := range messages {
		tokens += model.Tokens(m)
	}
	return tokens
}

// forModel converts a transcript to a model's messages. Notices are for people, and are left out.
func forModel(history []task.Message) []model.Message {
	var messages []model.Message
	for _, m := range history {
		out := model.Message{Role: model.User, Text: m.Text, Images: imagesOf(m)}
		switch m.Role {
		case task.RoleNotice:
			continue
		case task.RoleAssistant:
			out.Role, out.Reasoning = model.Assistant, model.DecodeReasoning(m.Reasoning)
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
