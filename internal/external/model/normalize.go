package model

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// What stands in where a protocol wants a message and the conversation has none.
const (
	noStart  = "(Earlier messages are left out.)"
	goOn     = "(Continue.)"
	noOutput = "(no output)"
	noResult = "No result was recorded for this call."
	noted    = "(Noted.)"
)

// The limits of OpenAI, whose are the tighter.
const (
	maxID   = 40
	maxName = 64
)

// normalize returns the conversation in a form that every server takes: it starts with
// the user and does not end with the assistant, nothing is blank, neither speaks
// twice in a row, and each call is followed by one result. A result that answers
// no call is dropped, because only the user's role could carry it.
func normalize(messages []Message, api API) []Message {
	out := make([]Message, 0, len(messages)+1)
	used := map[string]bool{}
	for i, m := range messages {
		if m.Role == ToolResult || empty(m) {
			continue
		}
		if len(out) == 0 && m.Role == Assistant {
			out = append(out, Message{Role: User, Text: noStart})
		}
		if len(out) == 0 || out[len(out)-1].Role != m.Role {
			out = append(out, Message{Role: m.Role, Reasoning: m.Reasoning})
		} else {
			out[len(out)-1].Reasoning = nil // It would stand for a message that the model never wrote.
		}
		at := len(out) - 1
		if !blank(m.Text) {
			if out[at].Text != "" {
				out[at].Text += "\n\n"
			}
			out[at].Text += m.Text
			out[at].Images = slices.Concat(out[at].Images, m.Images)
		}
		if m.Role != Assistant || len(m.Calls) == 0 {
			continue
		}
		results := resultsIn(messages[i+1:])
		for _, c := range m.Calls {
			result := Message{Role: ToolResult, Text: noResult, Failed: true}
			j := slices.IndexFunc(results, func(r Message) bool { return r.CallID == c.ID })
			if j >= 0 {
				result = results[j]
				results = slices.Delete(results, j, j+1)
			}
			if blank(result.Text) {
				result.Text = noOutput
			}
			c = replay(c, api, used)
			result.CallID = c.ID
			out[at].Calls = append(out[at].Calls, c)
			out = append(out, result)
		}
	}
	if len(out) == 0 || out[len(out)-1].Role == Assistant {
		out = append(out, Message{Role: User, Text: goOn})
	}
	return out
}

// resultsIn returns the results that come before the assistant speaks again.
func resultsIn(messages []Message) []Message {
	var results []Message
	for _, m := range messages {
		if m.Role == Assistant && !empty(m) {
			break
		}
		if m.Role == ToolResult {
			results = append(results, m)
		}
	}
	return results
}

// replay makes a call fit to be sent back. It may be malformed, or be from another
// provider, and one such call would have the rest of its session refused.
func replay(c Call, api API, used map[string]bool) Call {
	if len(c.ID) > maxID || api == Anthropic && safeName(c.ID) != c.ID {
		c.ID = ""
	}
	// The new id is the same in every request, for the sake of the server's cache.
	for n := len(used); c.ID == "" || used[c.ID]; n++ {
		c.ID = fmt.Sprintf("call%05d", n)
	}
	used[c.ID] = true
	c.Name = safeName(c.Name)
	if c.Name == "" {
		c.Name = "unnamed"
	}
	c.Name = c.Name[:min(len(c.Name), maxName)]
	if !isObject(c.Arguments) {
		c.Arguments = "{}"
	}
	return c
}

// separateResultsFromUser lets the assistant speak between a tool's result and the user, as
// Mistral's templates demand. To fold the user's words into the result would pass
// them off as a tool's output.
func separateResultsFromUser(messages []Message) []Message {
	var out []Message
	for i, m := range messages {
		if i > 0 && m.Role == User && messages[i-1].Role == ToolResult {
			out = append(out, Message{Role: Assistant, Text: noted})
		}
		out = append(out, m)
	}
	return out
}

// safeName replaces the characters that names and ids may not have.
func safeName(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, s)
}

func isObject(s string) bool {
	return strings.HasPrefix(strings.TrimSpace(s), "{") && utf8.ValidString(s) && json.Valid([]byte(s))
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

func empty(m Message) bool { return blank(m.Text) && (m.Role != Assistant || len(m.Calls) == 0) }

func (t Tool) schema() json.RawMessage {
	if len(t.Schema) == 0 {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return t.Schema
}
