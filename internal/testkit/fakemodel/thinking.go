package fakemodel

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/external/model"
)

// seal stands for encryption: the text can be read back, and a change shows.
func seal(text string) string {
	return base64.StdEncoding.EncodeToString([]byte(text)) + "." + sign(text)
}

func unseal(sealed string) (text string, whole bool) {
	encoded, _, _ := strings.Cut(sealed, ".")
	data, _ := base64.StdEncoding.DecodeString(encoded)
	return string(data), seal(string(data)) == sealed
}

// thinkingDeltas returns the fields of the chunks in which a vendor streams thinking.
func (c chat) thinkingDeltas(thinking string) (deltas []string) {
	const detail = `"reasoning_details":[{"type":"reasoning.text","format":"anthropic-claude-v1","index":0,%q:%s}]`
	for _, piece := range pieces(thinking) {
		switch c.vendor {
		case DeepSeek:
			deltas = append(deltas, fmt.Sprintf(`"content":null,"reasoning_content":%s`, quote(piece)))
		case OpenRouter:
			deltas = append(deltas, fmt.Sprintf(`"reasoning":%s,`+detail, quote(piece), "text", quote(piece)))
		case Ollama:
			deltas = append(deltas, fmt.Sprintf(`"content":"","reasoning":%s`, quote(piece)))
		}
	}
	if c.vendor == OpenRouter && thinking != "" {
		deltas = append(deltas, fmt.Sprintf(detail, "signature", quote(sign(thinking))))
	}
	return deltas
}

// takeThinking applies a vendor's rules to what comes back with a message of Chat Completions.
// No vendor takes another's fields.
func (c chat) takeThinking(r *Request, m chatMessage) error {
	calls := len(m.ToolCalls) > 0
	signed := calls && m.ToolCalls[0].ExtraContent != nil
	switch {
	case m.ReasoningContent != nil && c.vendor != DeepSeek,
		m.ReasoningDetails != nil && c.vendor != OpenRouter,
		signed && c.vendor != Gemini:
		return errors.New("extra inputs are not permitted")
	case m.Role != model.Assistant:
	case c.vendor == DeepSeek && m.ReasoningContent == nil && calls:
		return errors.New("the `reasoning_content` in the thinking mode must be passed back to the API")
	case c.vendor == Gemini && calls && !signed:
		return errors.New("function call is missing a thought_signature in functionCall parts")
	case m.ReasoningContent != nil && !blank(*m.ReasoningContent):
		r.Thinking = append(r.Thinking, *m.ReasoningContent)
	case signed:
		signature := m.ToolCalls[0].ExtraContent.Google.ThoughtSignature
		thinking, whole := unseal(signature)
		if whole {
			r.Thinking = append(r.Thinking, thinking)
		} else if signature != "skip_thought_signature_validator" {
			return errors.New("corrupted thought signature")
		}
	}
	for _, detail := range m.ReasoningDetails {
		if detail.Signature != sign(detail.Text) {
			return errors.New("invalid `signature` in `thinking` block")
		}
		r.Thinking = append(r.Thinking, detail.Text)
	}
	return nil
}

// prefix is the start of a request of the Messages API: its system prompt, its tools and some messages.
type prefix struct {
	digest string
	// messages counts its Messages.
	messages int
}

// signThinking binds a thinking block to the request so far, and to the block before it.
func (r Request) signThinking(thinking, before string) string {
	link := sign(before)
	return link + "." + sign(thinking, link, r.prefixes[len(r.prefixes)-1].digest)
}

// takeThinkingBlocks checks the thinking blocks of the request's next message, and returns its other
// blocks. Blocks may be left out from the start of a conversation, but not from between others.
func (r *Request) takeThinkingBlocks(m turn) (rest content, err error) {
	for i, b := range m.Content {
		if b.Type != "thinking" {
			rest = append(rest, b)
			continue
		}
		if b.Thinking == nil || b.Signature == "" {
			return nil, fmt.Errorf("content.%d: a `thinking` block needs the fields thinking and signature", i)
		}
		link, signature, _ := strings.Cut(b.Signature, ".")
		gap := r.lastSignature != "" && link != sign(r.lastSignature)
		if gap || signature != sign(*b.Thinking, link, r.prefixes[len(r.prefixes)-1].digest) {
			return nil, fmt.Errorf("content.%d: Invalid `signature` in `thinking` block. "+
				"The block is bound to a different conversation", i)
		}
		r.Thinking, r.lastSignature = append(r.Thinking, *b.Thinking), b.Signature
	}
	return rest, nil
}
