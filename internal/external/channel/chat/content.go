package chat

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"unicode"
)

// Attachment is a file in a message. Nothing of it is read until Download is called.
type Attachment struct {
	// Name is the sender's choice, and so may be anything.
	Name string
	// Size is zero if the service does not tell it.
	Size int64
	// Voice is set for a recording of someone who speaks.
	Voice bool
	// Download makes one try at copying the file to w. Its errors are as a Service's.
	Download func(ctx context.Context, w io.Writer) error
}

// Quote is what a message shows that its sender did not write: a forwarded message, a link's preview,
// or the message that it replies to.
type Quote struct {
	// Author is empty if the service does not tell.
	Author string
	Text   string
	Files  []Attachment
}

// Reply leads to the message that another replies to.
type Reply struct {
	// MessageID has the form that Post returns. It is empty for a message in another chat.
	MessageID string
	// WholeThread is set if the service has no replies to single messages. MessageID is then
	// that of the thread's first.
	WholeThread bool
	// Read returns the message, for which it may call the service.
	Read func(context.Context) (Quote, error)
}

// ReplyTo returns a Reply to a message that came together with it.
func ReplyTo(messageID string, q Quote) *Reply {
	return &Reply{MessageID: messageID, Read: func(context.Context) (Quote, error) { return q, nil }}
}

// Lines joins the texts that are not blank, one to a line.
func Lines(texts ...string) string {
	var lines []string
	for _, text := range texts {
		if strings.TrimSpace(text) != "" {
			lines = append(lines, text)
		}
	}
	return strings.Join(lines, "\n")
}

// shownFields hold what a reader sees of a layout, in the order in which the services show it.
var shownFields = []string{
	"pretext", "author", "title", "title_link", "summary", "label", "text", "content", "description", "alt_text",
	"expression", "question", "answers", "poll_media", "fields", "rows", "cells", "items", "elements", "blocks",
	"components", "accessory", "buttons", "placeholder", "options", "media", "file", "image", "image_url",
	"caption", "footer",
}

// runsOfText are the types of the parts whose elements follow each other on one line.
var runsOfText = []string{"rich_text_section", "rich_text_quote", "rich_text_preformatted"}

// LayoutText returns the words and addresses in a layout, such as Slack's blocks or Discord's embeds and
// components. It goes by the names of fields and not by the types of parts, since the services keep adding
// types, and a part of a new type must cost no more than itself.
func LayoutText(layout json.RawMessage) string {
	var tree any
	_ = json.Unmarshal(layout, &tree) // A message need have no layout.
	return textOf(tree, false)
}

func textOf(node any, oneLine bool) string {
	switch node := node.(type) {
	case string:
		return node
	case []any:
		var parts []string
		for _, child := range node {
			parts = append(parts, textOf(child, false))
		}
		if oneLine {
			return strings.Join(parts, "")
		}
		return Lines(parts...)
	case map[string]any:
		return textOfPart(node)
	}
	return ""
}

func textOfPart(part map[string]any) string {
	word := func(field string) string { return textOf(part[field], false) }
	var lines []string
	for _, field := range shownFields {
		oneLine := field == "text" || slices.Contains(runsOfText, word("type"))
		lines = append(lines, textOf(part[field], oneLine))
	}
	text := Lines(lines...)
	// A button has a value too, but hides it.
	if part["type"] == nil && part["label"] == nil {
		text = Lines(word("name"), text, word("value"))
	}
	switch {
	case word("user_id") != "":
		return "@" + word("user_id")
	case text == "" || text == word("url"):
		return word("url")
	case word("url") != "":
		return text + " (" + word("url") + ")"
	}
	return text
}

// Command reports whether text is a command for a bot, as "/tasks" and "/tasks@errand" are and "/tmp/x is full"
// is not. It returns a command without the bot's name, and any other text as it is.
func Command(text, botName string) (string, bool) {
	rest, ok := strings.CutPrefix(text, "/")
	if !ok || strings.IndexFunc(rest, unicode.IsLetter) != 0 {
		return text, false
	}
	word := strings.Fields(rest)[0]
	verb, name, named := strings.Cut(word, "@")
	if strings.TrimFunc(verb, unicode.IsLetter) != "" || named && !strings.EqualFold(name, botName) {
		return text, false
	}
	return "/" + verb + rest[len(word):], true
}
