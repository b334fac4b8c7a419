package fakemodel

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// events writes server-sent events.
type events struct{ w io.Writer }

// send writes one event, with no name if that is empty.
func (e *events) send(name, format string, args ...any) {
	if name != "" {
		fmt.Fprintf(e.w, "event: %s\n", name)
	}
	fmt.Fprintf(e.w, "data: "+format+"\n\n", args...)
}

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // A string always can be.
	return quoted
}

// pieces splits text in two, so that a caller has to join them.
func pieces(s string) []string {
	if s == "" {
		return nil
	}
	half := len(s) / 2
	for half > 0 && !utf8.RuneStart(s[half]) {
		half--
	}
	if half == 0 {
		return []string{s}
	}
	return []string{s[:half], s[half:]}
}

// block is a part of a message's content, in any API.
type block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text"`
	Thinking  *string         `json:"thinking"`
	Signature string          `json:"signature"`
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	ToolUseID string          `json:"tool_use_id"`
	Content   content         `json:"content"`
	IsError   bool            `json:"is_error"`
	ImageURL  json.RawMessage `json:"image_url,omitempty"`
	Source    struct {
		Type      string `json:"type"`
		MediaType string `json:"media_type"`
		Data      string `json:"data"`
	} `json:"source,omitzero"`
}

// content is a list of blocks, or a string that stands for one of text.
type content []block

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]block)(c))
	}
	var text string
	err := json.Unmarshal(data, &text)
	if text != "" {
		*c = content{{Type: "text", Text: text}}
	}
	return err
}

// text joins content that may hold nothing else.
func (c content) text() (string, error) {
	text := ""
	for _, b := range c {
		if b.Type != "text" && b.Type != "input_text" && b.Type != "output_text" {
			return "", fmt.Errorf("a block of the type %q is not allowed here", b.Type)
		}
		if blank(b.Text) {
			return "", errors.New("text content blocks must contain non-whitespace text")
		}
		if text != "" {
			text += "\n\n"
		}
		text += b.Text
	}
	return text, nil
}

// sign stands for a provider's signature or encryption. It needs no memory, so it holds across a restart.
func sign(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

var errNoStream = errors.New("stream: this server only streams")
