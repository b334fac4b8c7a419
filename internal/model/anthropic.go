package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
)

const (
	// anthropicVersion is the one that the SDK's own client sends.
	anthropicVersion = "2026-10-21"
	// defaultMaxOutput is there because this protocol requires a limit.
	defaultMaxOutput = 8192
)

// Only the SDK's stream decoder is used. Its client and types cover the whole API in
// one package, which takes minutes to compile and has set-up that every command and
// every shim would pay for.
type (
	messagesRequest struct {
		Model     string       `json:"model"`
		MaxTokens int          `json:"max_tokens"`
		Stream    bool         `json:"stream"`
		System    []block      `json:"system,omitempty"`
		Messages  []turn       `json:"messages"`
		Tools     []toolSchema `json:"tools,omitempty"`
	}
	turn struct {
		Role    Role    `json:"role"`
		Content []block `json:"content"`
	}
	block struct {
		Type string `json:"type"`
		Text string `json:"text,omitempty"`

		ID    string          `json:"id,omitempty"`
		Name  string          `json:"name,omitempty"`
		Input json.RawMessage `json:"input,omitempty"`

		ToolUseID string  `json:"tool_use_id,omitempty"`
		Content   []block `json:"content,omitempty"`
		IsError   bool    `json:"is_error,omitempty"`
	}
	toolSchema struct {
		Name        string          `json:"name"`
		Description string          `json:"description,omitempty"`
		InputSchema json.RawMessage `json:"input_schema"`
	}
	event struct {
		Type    string `json:"type"`
		Index   int    `json:"index"`
		Block   block  `json:"content_block"`
		Message struct {
			Usage *usage `json:"usage"`
		} `json:"message"`
		Delta struct {
			Text        string `json:"text"`
			PartialJSON string `json:"partial_json"`
			StopReason  string `json:"stop_reason"`
		} `json:"delta"`
		Usage usage `json:"usage"`
	}
	usage struct {
		Input      int64 `json:"input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		Output     int64 `json:"output_tokens"`
	}
)

func (u usage) input() int64 { return u.Input + u.CacheWrite + u.CacheRead }

func streamAnthropic(ctx context.Context, t *try, r Request, d *draft) error {
	request, err := messagesCall(ctx, t.provider, r)
	if err != nil {
		return err
	}
	response, err := t.Do(request) //nolint:bodyclose // ask closes it, after reading it to its end.
	if err != nil {
		return err
	}
	stream := ssestream.NewStream[event](ssestream.NewDecoder(response), nil)
	defer func() { _ = stream.Close() }()
	// whole is a call whose arguments came in its first event, as from some proxies.
	var whole *draftCall
	for stream.Next() {
		switch e := stream.Current(); e.Type {
		case "message_start":
			if e.Message.Usage != nil {
				d.input = e.Message.Usage.input()
			}
		case "content_block_start":
			d.say(e.Block.Text)
			if e.Block.Type == "tool_use" {
				whole = d.open(e.Index)
				if !present(e.Block.Input) {
					e.Block.Input = nil
				}
				d.extend(whole, e.Block.ID, e.Block.Name, strings.TrimPrefix(string(e.Block.Input), "{}"))
			}
		case "content_block_delta":
			d.say(e.Delta.Text)
			if c := d.latest(func(c *draftCall) bool { return c.index == e.Index }); c != nil && e.Delta.PartialJSON != "" {
				if c == whole {
					c.arguments, whole = nil, nil
				}
				d.extend(c, "", "", e.Delta.PartialJSON)
			}
		case "message_delta":
			d.input, d.output = max(d.input, e.Usage.input()), max(d.output, e.Usage.Output)
			d.stop = cmp.Or(stopFor(e.Delta.StopReason), d.stop)
		case "message_stop":
			return nil
		}
		if err := d.checkSize(); err != nil {
			return err
		}
	}
	return stream.Err()
}

func stopFor(reason string) Stop {
	switch reason {
	case "":
		return ""
	case "max_tokens", "model_context_window_exceeded":
		return CutOff
	case "refusal":
		return Refused
	}
	return Finished
}

func messagesCall(ctx context.Context, p Provider, r Request) (*http.Request, error) {
	body, err := json.Marshal(newMessagesRequest(r))
	if err != nil {
		return nil, err
	}
	base := strings.TrimSuffix(strings.TrimRight(cmp.Or(p.BaseURL, "https://api.anthropic.com"), "/"), "/v1")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/v1/messages", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Anthropic-Version", anthropicVersion)
	if p.Key != "" {
		request.Header.Set("Authorization", "Bearer "+p.Key)
		request.Header.Set("X-Api-Key", p.Key) // Compatible servers may know only the older header.
	}
	return request, nil
}

func newMessagesRequest(r Request) messagesRequest {
	request := messagesRequest{Model: r.Model, MaxTokens: cmp.Or(r.MaxOutput, defaultMaxOutput), Stream: true, System: textBlocks(r.System)}
	for _, m := range r.Messages {
		role, blocks := m.Role, textBlocks(m.Text)
		if role == ToolResult {
			role, blocks = User, []block{{Type: "tool_result", ToolUseID: m.CallID, Content: blocks, IsError: m.Failed}}
		}
		for _, c := range m.Calls {
			blocks = append(blocks, block{Type: "tool_use", ID: c.ID, Name: c.Name, Input: json.RawMessage(c.Arguments)})
		}
		if last := len(request.Messages) - 1; last >= 0 && request.Messages[last].Role == role {
			request.Messages[last].Content = append(request.Messages[last].Content, blocks...)
		} else {
			request.Messages = append(request.Messages, turn{role, blocks})
		}
	}
	for _, t := range r.Tools {
		request.Tools = append(request.Tools, toolSchema{t.Name, t.Description, t.schema()})
	}
	return request
}

func textBlocks(text string) []block {
	if blank(text) {
		return nil
	}
	return []block{{Type: "text", Text: text}}
}
