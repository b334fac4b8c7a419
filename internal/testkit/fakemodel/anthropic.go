package fakemodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/errand-run/errand/internal/external/model"
)

// messages is Anthropic's Messages.
type messages struct{}

type messagesRequest struct {
	Model        string  `json:"model"`
	MaxTokens    int     `json:"max_tokens"`
	Stream       bool    `json:"stream"`
	System       content `json:"system"`
	Messages     []turn  `json:"messages"`
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
	CacheControl struct {
		Type string `json:"type"`
	} `json:"cache_control"`
	Tools []struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		InputSchema json.RawMessage `json:"input_schema"`
	} `json:"tools"`
}

type turn struct {
	Role    model.Role `json:"role"`
	Content content    `json:"content"`
}

const statusOverloaded = 529

func (messages) authorized(h http.Header, key string) bool {
	return h.Get("X-Api-Key") == key || h.Get("Authorization") == "Bearer "+key
}

func (messages) parse(h http.Header, body []byte) (Request, error) {
	var in messagesRequest
	if err := json.Unmarshal(body, &in); err != nil {
		return Request{}, err
	}
	system, err := in.System.text()
	r := Request{API: model.Anthropic, Model: in.Model, System: system, MaxOutput: in.MaxTokens}
	r.Effort, r.wantsCache = in.OutputConfig.Effort, in.CacheControl.Type == "ephemeral"
	switch {
	case err != nil:
		return r, fmt.Errorf("system: %w", err)
	case h.Get("Anthropic-Version") == "":
		return r, errors.New("anthropic-version: header is required")
	case !in.Stream:
		return r, errNoStream
	case in.MaxTokens <= 0:
		return r, errors.New("max_tokens: field required")
	}
	start, _ := json.Marshal(in.Tools) // It has just been read from JSON.
	r.prefixes = []prefix{{digest: sign(system, string(start))}}
	for i, m := range in.Messages {
		if m.Content, err = r.takeThinkingBlocks(m); err != nil {
			return r, fmt.Errorf("messages.%d.%w", i, err)
		}
		if i > 0 && in.Messages[i-1].Role == m.Role {
			return r, fmt.Errorf("messages.%d: roles must alternate between user and assistant", i)
		}
		parts, err := split(m.Role, m.Content)
		if err != nil {
			return r, fmt.Errorf("messages.%d: %w", i, err)
		}
		r.Messages = append(r.Messages, parts...)
		rest, _ := json.Marshal(m)
		r.prefixes = append(r.prefixes, prefix{sign(r.prefixes[i].digest, string(rest)), len(r.Messages)})
	}
	for _, t := range in.Tools {
		if err := r.offer(t.Name, t.Description, t.InputSchema); err != nil {
			return r, err
		}
	}
	return r, nil
}

// split gives each of a message's tool results a message of its own.
func split(role model.Role, blocks content) (parts []model.Message, err error) {
	if role != model.User && role != model.Assistant {
		return nil, fmt.Errorf("unexpected role %q", role)
	}
	rest := model.Message{Role: role}
	var texts content
	for _, b := range blocks {
		switch {
		case b.Type == "tool_use":
			if !validName(b.ID) {
				return nil, fmt.Errorf("the id %q does not match %s", b.ID, namePattern)
			}
			rest.Calls = append(rest.Calls, model.Call{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
		case b.Type == "tool_result" && role == model.User && len(texts) == 0:
			result, err := b.Content.message(model.ToolResult, "image")
			if err != nil {
				return nil, err
			}
			result.CallID, result.Failed = b.ToolUseID, b.IsError
			parts = append(parts, result)
		default:
			texts = append(texts, b)
		}
	}
	said, err := texts.message(role, "image")
	rest.Text, rest.Images = said.Text, said.Images
	if len(parts) == 0 || len(parts) < len(blocks) {
		parts = append(parts, rest)
	}
	return parts, err
}

func (messages) errorBody(p problem) []byte {
	details := ""
	switch p.code {
	case badKey:
		p.message = "invalid x-api-key"
	case noModel:
		p.message = "model: " + p.message
	case contextFull:
		p.message = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", p.tokens, p.limit)
	case noCredit:
		p.message = "You have reached your API usage limits."
		details = `,"details":{"error_code":"enforced_spend_limit_reached"}`
	}
	kind := "invalid_request_error"
	switch {
	case p.status == http.StatusUnauthorized:
		kind = "authentication_error"
	case p.status == http.StatusPaymentRequired:
		kind = "billing_error"
	case p.status == http.StatusForbidden:
		kind = "permission_error"
	case p.status == http.StatusNotFound:
		kind = "not_found_error"
	case p.status == http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case p.status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case p.status == statusOverloaded:
		kind = "overloaded_error"
	case p.status >= 500:
		kind = "api_error"
	}
	return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s%s},"request_id":"req_1"}`, kind,
		quote(p.message), details)
}

func (m messages) stream(w *events, r Request, reply Reply) {
	send := func(name, format string, args ...any) {
		w.send(name, `{"type":%q%s}`, name, fmt.Sprintf(format, args...))
	}
	send("message_start", `,"message":{"id":"msg_1","type":"message","role":"assistant","model":%s,"content":[],`+
		`"stop_reason":null,"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,`+
		`"cache_creation_input_tokens":%d,"output_tokens":1}}`, quote(r.Model),
		reply.InputTokens-reply.CacheReadTokens-reply.cacheWriteTokens, reply.CacheReadTokens, reply.cacheWriteTokens)
	send("ping", "")
	index := 0
	sendBlock := func(start, kind, field, whole string) {
		send("content_block_start", `,"index":%d,"content_block":%s`, index, start)
		for _, piece := range pieces(whole) {
			send("content_block_delta", `,"index":%d,"delta":{"type":%q,%q:%s}`, index, kind, field, quote(piece))
		}
		if field == "thinking" {
			signature := r.signThinking(whole, r.lastSignature)
			send("content_block_delta", `,"index":%d,"delta":{"type":"signature_delta","signature":%q}`, index,
				signature)
		}
		send("content_block_stop", `,"index":%d`, index)
		index++
	}
	if reply.Thinking != "" {
		sendBlock(`{"type":"thinking","thinking":"","signature":""}`, "thinking_delta", "thinking", reply.Thinking)
	}
	if reply.Text != "" {
		sendBlock(`{"type":"text","text":""}`, "text_delta", "text", reply.Text)
	}
	for _, c := range reply.Calls {
		start := fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, quote(c.ID), quote(c.Name))
		sendBlock(start, "input_json_delta", "partial_json", c.Arguments)
	}
	if reply.Fault == ErrorEvent {
		w.send("error", "%s", m.errorBody(problem{status: statusOverloaded, message: "Overloaded"}))
	}
	reason := "end_turn"
	switch {
	case reply.unfinished():
		return
	case reply.Fault == CutOff:
		reason = "max_tokens"
	case reply.Fault == Refusal:
		reason = "refusal"
	case len(reply.Calls) > 0:
		reason = "tool_use"
	}
	send("message_delta", `,"delta":{"stop_reason":%q,"stop_sequence":null},"usage":{"output_tokens":%d}`, reason,
		reply.OutputTokens)
	send("message_stop", "")
}
