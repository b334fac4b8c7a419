package fakemodel

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/errand-run/errand/internal/external/model"
)

// chat is OpenAI's chat completions.
type chat struct {
	strict bool
	vendor Vendor
}

type chatMessage struct {
	Role       model.Role `json:"role"`
	Content    content    `json:"content"`
	ToolCallID string     `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string `json:"id"`
		Type     string `json:"type"`
		Function struct {
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		} `json:"function"`
		ExtraContent *struct {
			Google struct {
				ThoughtSignature string `json:"thought_signature"`
			} `json:"google"`
		} `json:"extra_content"`
	} `json:"tool_calls"`
	ReasoningContent *string `json:"reasoning_content"`
	ReasoningDetails []struct {
		Text      string `json:"text"`
		Signature string `json:"signature"`
	} `json:"reasoning_details"`
}

type chatRequest struct {
	Model               string `json:"model"`
	MaxTokens           int    `json:"max_tokens"`
	MaxCompletionTokens int    `json:"max_completion_tokens"`
	Stream              bool   `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ReasoningEffort string        `json:"reasoning_effort"`
	Messages        []chatMessage `json:"messages"`
	Tools           []struct {
		Type     string `json:"type"`
		Function struct {
			Name        string          `json:"name"`
			Description string          `json:"description"`
			Parameters  json.RawMessage `json:"parameters"`
		} `json:"function"`
	} `json:"tools"`
}

func (chat) authorized(h http.Header, key string) bool {
	return h.Get("Authorization") == "Bearer "+key
}

func (c chat) parse(_ http.Header, body []byte) (Request, error) {
	var in chatRequest
	if err := json.Unmarshal(body, &in); err != nil {
		return Request{}, err
	}
	r := Request{
		API: model.OpenAI, Model: in.Model, Effort: in.ReasoningEffort,
		MaxOutput: cmp.Or(in.MaxCompletionTokens, in.MaxTokens), wantsUsage: in.StreamOptions.IncludeUsage,
	}
	switch {
	case !in.Stream:
		return r, errNoStream
	case r.MaxOutput < 0 || in.MaxTokens != 0 && in.MaxCompletionTokens != 0:
		return r, errors.New("max_tokens: set one positive limit at most")
	case in.Tools != nil && len(in.Tools) == 0 || len(in.Tools) > 128:
		return r, errors.New("tools: expected an array with 1 to 128 items")
	}
	for i, m := range in.Messages {
		message, err := m.Content.message(m.Role, "image_url")
		if message.Images != nil && m.Role != model.User {
			err = errors.New("image URLs are only allowed for messages with role 'user'")
		}
		if err != nil {
			return r, fmt.Errorf("messages.%d: %w", i, err)
		}
		text := message.Text
		switch {
		case i == 0 && (m.Role == "system" || m.Role == "developer"):
			r.System = text
			continue
		case m.Role == model.ToolResult:
			message.CallID = m.ToolCallID
			// The protocol has no field for this, so errand marks the text.
			message.Text, message.Failed = strings.CutPrefix(text, "Error: ")
		case m.Role != model.User && m.Role != model.Assistant:
			return r, fmt.Errorf("messages.%d: unexpected role %q", i, m.Role)
		case c.strict && m.Role == model.User && i > 0 && in.Messages[i-1].Role == model.ToolResult:
			return r, errors.New("unexpected role 'user' after role 'tool'")
		}
		if err := c.takeThinking(&r, m); err != nil {
			return r, fmt.Errorf("messages.%d: %w", i, err)
		}
		for _, call := range m.ToolCalls {
			if call.Type != "function" || len(call.ID) > 40 {
				return r, fmt.Errorf(
					"messages.%d: a tool call needs the type function and an id of 40 characters at most", i)
			}
			message.Calls = append(message.Calls, model.Call{
				ID:        call.ID,
				Name:      call.Function.Name,
				Arguments: call.Function.Arguments,
			})
		}
		r.Messages = append(r.Messages, message)
	}
	for _, t := range in.Tools {
		if t.Type != "function" {
			return r, fmt.Errorf("tools: unexpected type %q", t.Type)
		}
		if err := r.offer(t.Function.Name, t.Function.Description, t.Function.Parameters); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (chat) errorBody(p problem) []byte {
	kind := "invalid_request_error"
	switch {
	case p.code == badKey:
		// The real service quotes a part of the key, and some others all of it.
		p.message = "Incorrect API key provided: " + strings.TrimPrefix(p.message, "Bearer ") + "."
	case p.code == noModel:
		p.message = "The model `" + p.message + "` does not exist or you do not have access to it."
	case p.code == contextFull:
		p.message = fmt.Sprintf(
			"This model's maximum context length is %d tokens. However, your messages resulted in %d tokens.", p.limit,
			p.tokens)
	case p.code == noCredit:
		kind, p.message = noCredit, "You exceeded your current quota, please check your plan and billing details."
	case p.status == http.StatusTooManyRequests:
		kind, p.code = "requests", "rate_limit_exceeded"
	case p.status >= 500:
		kind = "server_error"
	}
	code := []byte("null")
	if p.code != "" {
		code = quote(p.code)
	}
	return fmt.Appendf(nil, `{"error":{"message":%s,"type":%q,"param":null,"code":%s}}`, quote(p.message), kind, code)
}

func (c chat) stream(w *events, r Request, reply Reply) {
	head := fmt.Sprintf(`"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":%s`, quote(r.Model))
	if c.vendor == Ollama {
		head += `,"system_fingerprint":"fp_ollama"`
	}
	delta := func(format string, args ...any) {
		w.send("", `{%s,"choices":[{"index":0,"delta":{%s},"finish_reason":null}]}`, head, fmt.Sprintf(format, args...))
	}
	delta(`"role":"assistant","content":""`)
	for _, fields := range c.thinkingDeltas(reply.Thinking) {
		delta("%s", fields)
	}
	for _, piece := range pieces(reply.Text) {
		delta(`"content":%s`, quote(piece))
	}
	for i, call := range reply.Calls {
		extra := ""
		if c.vendor == Gemini && i == 0 {
			extra = fmt.Sprintf(`,"extra_content":{"google":{"thought_signature":%s}}`, quote(seal(reply.Thinking)))
		}
		delta(`"tool_calls":[{"index":%d,"id":%s,"type":"function","function":{"name":%s,"arguments":""}%s}]`,
			i, quote(call.ID), quote(call.Name), extra)
		for _, piece := range pieces(call.Arguments) {
			delta(`"tool_calls":[{"index":%d,"function":{"arguments":%s}}]`, i, quote(piece))
		}
	}
	if reply.Fault == ErrorEvent {
		w.send("", "%s", c.errorBody(problem{status: http.StatusServiceUnavailable, message: "Overloaded"}))
	}
	reason := "stop"
	switch {
	case reply.unfinished():
		return
	case reply.Fault == CutOff:
		reason = "length"
	case reply.Fault == Refusal:
		reason = "content_filter"
	case len(reply.Calls) > 0:
		reason = "tool_calls"
	}
	w.send("", `{%s,"choices":[{"index":0,"delta":{},"finish_reason":%q}]}`, head, reason)
	if r.wantsUsage {
		w.send("", `{%s,"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,`+
			`"prompt_tokens_details":{"cached_tokens":%d}}}`,
			head, reply.InputTokens, reply.OutputTokens, reply.InputTokens+reply.OutputTokens, reply.CacheReadTokens)
	}
	w.send("", "[DONE]")
}
