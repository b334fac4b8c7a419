package model

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"
)

// failedPrefix marks a failed tool's result, for which OpenAI's protocols have no field.
const failedPrefix = "Error: "

// unsigned is what Gemini takes in place of a thought signature, for a call that it did not make.
const unsigned = `{"google":{"thought_signature":"skip_thought_signature_validator"}}`

// The request of Chat Completions, with the fields that other servers have added.
type (
	chatRequest struct {
		Model               string        `json:"model"`
		Messages            []chatMessage `json:"messages"`
		Tools               []chatTool    `json:"tools,omitempty"`
		MaxTokens           int           `json:"max_tokens,omitempty"`
		MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
		ReasoningEffort     string        `json:"reasoning_effort,omitempty"`
		Stream              bool          `json:"stream"`
		StreamOptions       struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	chatMessage struct {
		Role             Role              `json:"role"`
		Content          json.RawMessage   `json:"content,omitempty"`
		ToolCalls        []chatCall        `json:"tool_calls,omitempty"`
		ToolCallID       string            `json:"tool_call_id,omitempty"`
		ReasoningContent *string           `json:"reasoning_content,omitempty"`
		ReasoningDetails []reasoningDetail `json:"reasoning_details,omitempty"`
	}
	chatCall struct {
		ID       string `json:"id"`
		Type     string `json:"type"`
		Function struct {
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		} `json:"function"`
		ExtraContent json.RawMessage `json:"extra_content,omitempty"`
	}
	chatTool struct {
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	function struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		Parameters  json.RawMessage `json:"parameters"`
	}
	// reasoningDetail is one of OpenRouter's reasoning_details.
	reasoningDetail struct {
		Type      string `json:"type"`
		ID        string `json:"id,omitempty"`
		Format    string `json:"format,omitempty"`
		Index     int    `json:"index"`
		Text      string `json:"text,omitempty"`
		Summary   string `json:"summary,omitempty"`
		Data      string `json:"data,omitempty"`
		Signature string `json:"signature,omitempty"`
	}
)

// The events of its stream.
type (
	chunk struct {
		eventHead
		Choices []struct {
			Delta        chatDelta `json:"delta"`
			FinishReason string    `json:"finish_reason"`
		} `json:"choices"`
		Usage       *chatUsage `json:"usage"`
		Fingerprint string     `json:"system_fingerprint"`
	}
	chatDelta struct {
		Content          chatContent       `json:"content"`
		Refusal          string            `json:"refusal"`
		ToolCalls        []callPiece       `json:"tool_calls"`
		ReasoningContent *string           `json:"reasoning_content"`
		ReasoningDetails []reasoningDetail `json:"reasoning_details"`
	}
	// chatContent is a string or, from Mistral, a list of typed parts.
	chatContent []contentPart
	contentPart struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	callPiece struct {
		Index    *int   `json:"index"`
		ID       string `json:"id"`
		Function struct {
			Name      string          `json:"name"`
			Arguments json.RawMessage `json:"arguments"`
		} `json:"function"`
		ExtraContent json.RawMessage `json:"extra_content"`
	}
	chatUsage struct {
		Prompt     int64        `json:"prompt_tokens"`
		Completion int64        `json:"completion_tokens"`
		Total      int64        `json:"total_tokens"`
		Details    cachedTokens `json:"prompt_tokens_details"`
		// CacheHits is DeepSeek's name for the cached tokens.
		CacheHits int64 `json:"prompt_cache_hit_tokens"`
	}
	cachedTokens struct {
		Read  int64 `json:"cached_tokens"`
		Write int64 `json:"cache_write_tokens"`
	}
)

func (c *chatContent) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '[':
		return json.Unmarshal(data, (*[]contentPart)(c))
	case '{':
		*c = chatContent{{}}
		return json.Unmarshal(data, &(*c)[0])
	}
	*c = chatContent{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

// chatExchange speaks Chat Completions.
type chatExchange struct {
	*Client
	draft   *draft
	refused bool
}

func (x *chatExchange) request(r Request) (string, []byte, error) {
	body := chatRequest{Model: x.model, MaxTokens: r.MaxOutput, ReasoningEffort: r.Effort, Stream: true}
	body.StreamOptions.IncludeUsage = true
	if x.dialect.newLimitField {
		body.MaxTokens, body.MaxCompletionTokens = 0, r.MaxOutput
	}
	if !blank(r.System) {
		body.Messages = append(body.Messages, chatMessage{Role: "system", Content: encode(r.System)})
	}
	for _, m := range r.Messages {
		body.Messages = append(body.Messages, x.message(m))
	}
	for _, t := range r.Tools {
		body.Tools = append(body.Tools, chatTool{"function", function{t.Name, t.Description, t.schema()}})
	}
	data, err := json.Marshal(body)
	return "/chat/completions", data, err
}

func (x *chatExchange) message(m Message) chatMessage {
	kept := cmp.Or(m.Reasoning, &Reasoning{})
	out := chatMessage{
		Role:             m.Role,
		Content:          chatContentOf(m),
		ToolCallID:       m.CallID,
		ReasoningContent: kept.Content,
		ReasoningDetails: kept.Details,
	}
	if m.Role == Assistant && out.ReasoningContent == nil && x.dialect.needsContent {
		out.ReasoningContent = new(" ") // Some servers take an empty one for none.
	}
	for i, c := range m.Calls {
		call := chatCall{ID: c.ID, Type: "function"}
		call.Function.Name, call.Function.Arguments = c.Name, c.Arguments
		if i < len(kept.CallExtras) && present(kept.CallExtras[i]) {
			call.ExtraContent = kept.CallExtras[i]
		} else if i == 0 && x.dialect.needsSignature {
			call.ExtraContent = json.RawMessage(unsigned)
		}
		out.ToolCalls = append(out.ToolCalls, call)
	}
	return out
}

// markedText returns a message's text, which for a tool's failure says that it is one.
func markedText(m Message) string {
	if m.Failed {
		return failedPrefix + strings.TrimPrefix(m.Text, failedPrefix)
	}
	return m.Text
}

func (x *chatExchange) addEvent(data []byte) error {
	d := x.draft
	if string(data) == "[DONE]" {
		if x.refused {
			d.stop = Refused
		}
		d.endWithoutReason()
		return io.EOF
	}
	var c chunk
	if err := x.provider.readEvent(data, &c); err != nil {
		return err
	}
	d.fromOllama = d.fromOllama || c.Fingerprint == "fp_ollama"
	u := c.Usage
	if u != nil {
		d.usage = Usage{
			Input:      u.Prompt,
			Output:     max(u.Completion, u.Total-u.Prompt), // Gemini counts its thinking only in the total.
			CacheRead:  max(u.Details.Read, u.CacheHits),
			CacheWrite: u.Details.Write,
		}
	}
	for _, choice := range c.Choices {
		if err := x.add(choice.Delta); err != nil {
			return err
		}
		if err := x.finish(choice.FinishReason); err != nil {
			return err
		}
	}
	return nil
}

func (x *chatExchange) add(delta chatDelta) error {
	d := x.draft
	for _, p := range delta.Content {
		switch p.Type {
		case "text", "output_text":
			d.say(p.Text)
		case "thinking", "reasoning", "reference":
		default:
			d.unknown = "a part of the type " + x.provider.sanitize(p.Type)
		}
	}
	d.say(delta.Refusal)
	x.refused = x.refused || delta.Refusal != ""
	if delta.ReasoningContent != nil {
		d.think(*delta.ReasoningContent)
	}
	for _, piece := range delta.ReasoningDetails {
		d.addDetail(piece)
	}
	for _, piece := range delta.ToolCalls {
		piece.addTo(d)
		if err := d.checkSize(); err != nil {
			return err
		}
	}
	return nil
}

// finish reads a finish_reason. OpenAI has four, and each other server a few of its own.
func (x *chatExchange) finish(reason string) error {
	d := x.draft
	reason = strings.ToLower(reason)
	is := func(reasons ...string) bool { return slices.Contains(reasons, reason) }
	switch {
	case is("", "null"):
	case is("error", "abort", "insufficient_system_resource", "network_error"):
		d.stop = ""
		return io.EOF
	case x.refused, strings.HasPrefix(reason, "content_filter"), is("refusal", "safety", "recitation", "sensitive"):
		d.stop = Refused
	case is("length", "max_tokens"):
		d.stop = CutOff
	case is("model_length", "model_context_window_exceeded"):
		d.stop, d.filledContext = CutOff, true
	case strings.Contains(reason, "malformed_function_call"):
		d.stop, d.flaw = Garbled, "a tool call that the server could not read"
	case is("stop", "tool_calls", "function_call", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token"):
		d.stop = cmp.Or(d.stop, Finished)
	default:
		d.stop, d.unknown = NotUnderstood, "the finish reason "+x.provider.sanitize(reason)
	}
	return nil
}

// addTo finds the call that a piece belongs to. OpenAI numbers them, but other
// servers leave out the index or the id, or give every call the same one.
func (p callPiece) addTo(d *draft) {
	name, arguments := p.Function.Name, ""
	raw := p.Function.Arguments
	if present(raw) && json.Unmarshal(raw, &arguments) != nil {
		arguments = string(raw)
	}
	index := 0
	var c *draftCall
	if p.Index != nil {
		index = *p.Index
	} else if p.ID != "" {
		c = d.latest(func(c *draftCall) bool { return c.id == p.ID })
	}
	if c == nil {
		c = d.latest(func(c *draftCall) bool { return p.Index == nil || c.index == index })
	}
	if c == nil && name == "" && arguments == "" && p.ID == "" {
		return
	}
	if c == nil || name != "" && c.name != "" && (name != c.name || p.ID != "" && p.ID != c.id ||
		strings.HasPrefix(arguments, "{") && json.Valid(c.arguments)) {
		c = d.open(index)
	}
	d.extend(c, p.ID, name, arguments)
	if present(p.ExtraContent) {
		c.extra = p.ExtraContent
		d.size += len(c.extra)
	}
}
