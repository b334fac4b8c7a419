package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"slices"
	"strings"
)

// The Messages API. The SDK's own types cover the whole API in one package, which takes minutes
// to compile and has set-up that every command and every shim would pay for.
type (
	messagesRequest struct {
		Model        string          `json:"model"`
		MaxTokens    int             `json:"max_tokens"`
		Stream       bool            `json:"stream"`
		System       []block         `json:"system,omitempty"`
		Messages     []turn          `json:"messages"`
		Tools        []toolSchema    `json:"tools,omitempty"`
		OutputConfig effortSetting   `json:"output_config,omitzero"`
		CacheControl json.RawMessage `json:"cache_control,omitempty"`
	}
	effortSetting struct {
		Effort string `json:"effort"`
	}
	turn struct {
		Role    Role              `json:"role"`
		Content []json.RawMessage `json:"content"`
	}
	block struct {
		Type   string       `json:"type"`
		Text   string       `json:"text,omitempty"`
		Source *imageSource `json:"source,omitempty"`

		// Thinking is sent back even if it is empty, as it is when the model does not show it.
		Thinking  *string `json:"thinking,omitempty"`
		Signature string  `json:"signature,omitempty"`
		Data      string  `json:"data,omitempty"`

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
	messagesEvent struct {
		eventHead
		Index   int   `json:"index"`
		Block   block `json:"content_block"`
		Message struct {
			Usage messagesUsage `json:"usage"`
		} `json:"message"`
		Delta struct {
			Text        string `json:"text"`
			Thinking    string `json:"thinking"`
			Signature   string `json:"signature"`
			PartialJSON string `json:"partial_json"`
			StopReason  string `json:"stop_reason"`
		} `json:"delta"`
		Usage messagesUsage `json:"usage"`
	}
	messagesUsage struct {
		Uncached   int64 `json:"input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		Output     int64 `json:"output_tokens"`
	}
)

// cacheAll has the server cache the request up to its last block, where the next step's request goes on.
const cacheAll = `{"type":"ephemeral"}`

// messagesExchange speaks Anthropic's Messages API.
type messagesExchange struct {
	*Client
	draft  *draft
	blocks []*draftBlock
	usage  messagesUsage
	// whole is a call whose arguments came in its first event, as from some proxies.
	whole *draftCall
	// kept is set once the draft has been given the blocks.
	kept bool
}

// draftBlock is a content block whose text or thinking is still arriving.
type draftBlock struct {
	block
	index            int
	words, signature []byte
}

func (x *messagesExchange) request(r Request) (string, []byte, error) {
	body := messagesRequest{
		Model:        x.model,
		MaxTokens:    cmp.Or(r.MaxOutput, x.dialect.outputLimit),
		Stream:       true,
		System:       textBlocks(r.System),
		OutputConfig: effortSetting{r.Effort},
	}
	if !x.dialect.noCacheControl {
		body.CacheControl = json.RawMessage(cacheAll)
	}
	for _, t := range r.Tools {
		body.Tools = append(body.Tools, toolSchema{t.Name, t.Description, t.schema()})
	}
	prefix := sha256.New()
	prefix.Write(encode(body.System))
	prefix.Write(encode(body.Tools))
	for _, m := range r.Messages {
		role, blocks := contentOf(m, digest(prefix))
		prefix.Write(encode(turn{role, blocks}))
		last := len(body.Messages) - 1
		if last >= 0 && body.Messages[last].Role == role {
			body.Messages[last].Content = append(body.Messages[last].Content, blocks...)
		} else {
			body.Messages = append(body.Messages, turn{role, blocks})
		}
	}
	x.draft.prefix = digest(prefix)
	data, err := json.Marshal(body)
	return "/messages", data, err
}

func digest(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)[:16]) }

// contentOf returns a message's blocks. Its thinking is among them only if prefix, the digest of all
// that is sent before it, is what it was when the model wrote the message. Leaving one message's
// thinking out changes the prefix of the later ones, so no gap is left, which the server refuses too.
func contentOf(m Message, prefix string) (Role, []json.RawMessage) {
	if m.Role == ToolResult {
		result := block{Type: "tool_result", ToolUseID: m.CallID, Content: blocksOf(m), IsError: m.Failed}
		return User, []json.RawMessage{encode(result)}
	}
	blocks := m.replay(toolUse)
	if blocks != nil && m.Reasoning.Prefix == prefix {
		return m.Role, blocks
	}
	blocks = nil
	for _, b := range blocksOf(m) {
		blocks = append(blocks, encode(b))
	}
	for _, c := range m.Calls {
		blocks = append(blocks, toolUse(c, ""))
	}
	return m.Role, blocks
}

func toolUse(c Call, _ string) json.RawMessage {
	return encode(block{Type: "tool_use", ID: c.ID, Name: c.Name, Input: json.RawMessage(c.Arguments)})
}

func textBlocks(text string) []block {
	if blank(text) {
		return nil
	}
	return []block{{Type: "text", Text: text}}
}

func (x *messagesExchange) addEvent(data []byte) error {
	var e messagesEvent
	err := x.provider.readEvent(data, &e)
	if err != nil {
		return err
	}
	switch e.Type {
	case "message_start":
		x.count(e.Message.Usage)
	case "content_block_start":
		x.startBlock(e)
	case "content_block_delta":
		x.extendBlock(e)
	case "message_delta":
		x.count(e.Usage)
		x.finish(e.Delta.StopReason)
		x.keepBlocks()
	case "message_stop":
		x.draft.endWithoutReason()
		x.keepBlocks()
		return io.EOF
	}
	return nil
}

// count takes the usage so far. An event leaves out the counts that have not changed.
func (x *messagesExchange) count(news messagesUsage) {
	u := &x.usage
	u.Uncached, u.Output = cmp.Or(news.Uncached, u.Uncached), cmp.Or(news.Output, u.Output)
	u.CacheRead, u.CacheWrite = cmp.Or(news.CacheRead, u.CacheRead), cmp.Or(news.CacheWrite, u.CacheWrite)
	x.draft.usage = Usage{
		Input:      u.Uncached + u.CacheRead + u.CacheWrite,
		Output:     u.Output,
		CacheRead:  u.CacheRead,
		CacheWrite: u.CacheWrite,
	}
}

func (x *messagesExchange) startBlock(e messagesEvent) {
	d, b := x.draft, &draftBlock{block: e.Block, index: e.Index, signature: []byte(e.Block.Signature)}
	x.blocks = append(x.blocks, b)
	d.size += len(b.Type) + len(b.Data) + len(b.signature)
	switch b.Type {
	case "text":
		b.words = []byte(b.Text)
		d.say(b.Text)
	case "thinking":
		b.words = []byte(*cmp.Or(b.Thinking, new("")))
		d.size += len(b.words)
	case "redacted_thinking":
	case "tool_use":
		if !present(b.Input) {
			b.Input = nil
		}
		x.whole = d.open(e.Index)
		d.extend(x.whole, b.ID, b.Name, strings.TrimPrefix(string(b.Input), "{}"))
	default:
		d.unknown = "a block of the type " + x.provider.sanitize(b.Type)
	}
}

func (x *messagesExchange) extendBlock(e messagesEvent) {
	d := x.draft
	d.say(e.Delta.Text)
	d.size += len(e.Delta.Thinking) + len(e.Delta.Signature)
	for _, b := range slices.Backward(x.blocks) {
		if b.index == e.Index {
			b.words = append(b.words, e.Delta.Text+e.Delta.Thinking...)
			b.signature = append(b.signature, e.Delta.Signature...)
			break
		}
	}
	c := d.latest(func(c *draftCall) bool { return c.index == e.Index })
	if c == nil || e.Delta.PartialJSON == "" {
		return
	}
	if c == x.whole {
		c.arguments, x.whole = nil, nil
	}
	d.extend(c, "", "", e.Delta.PartialJSON)
}

func (x *messagesExchange) finish(reason string) {
	d := x.draft
	switch reason {
	case "":
	case "end_turn", "tool_use", "stop_sequence":
		d.stop = Finished
	case "max_tokens":
		d.stop = CutOff
	case "model_context_window_exceeded":
		d.stop, d.filledContext = CutOff, true
	case "refusal":
		d.stop = Refused
	case "pause_turn":
		d.stop, d.flaw = Garbled, "a turn that the server paused before its end"
	default:
		d.stop, d.unknown = NotUnderstood, "the stop reason "+x.provider.sanitize(reason)
	}
}

// keepBlocks gives the draft the blocks of a message that has ended, if there is thinking among them.
func (x *messagesExchange) keepBlocks() {
	if x.draft.stop == "" || !turnOn(&x.kept) {
		return
	}
	var parts []part
	thought := false
	for _, b := range x.blocks {
		words := string(b.words)
		switch b.Type {
		case "text":
			for _, text := range textBlocks(words) {
				parts = append(parts, part{Raw: encode(text)})
			}
		case "tool_use":
			parts = append(parts, part{})
		case "thinking":
			thought = true
			signed := block{Type: b.Type, Thinking: &words, Signature: string(b.signature)}
			parts = append(parts, part{Raw: encode(signed)})
		case "redacted_thinking":
			thought = true
			parts = append(parts, part{Raw: encode(block{Type: b.Type, Data: b.Data})})
		}
	}
	if thought {
		x.draft.parts = parts
	}
}
