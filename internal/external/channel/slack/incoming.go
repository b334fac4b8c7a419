package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/slack-go/slack/socketmode"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

type bot struct{ id, name string }

// message is what the events message and app_mention have in common.
type message struct {
	Type, Subtype, User, Text, Channel, TS string

	BotID  string `json:"bot_id"`
	Thread string `json:"thread_ts"`
	// Parent wrote the thread's first message.
	Parent string `json:"parent_user_id"`
	Files  []file

	Blocks, Attachments []json.RawMessage
}

// envelope returns an event's envelope, even one that the library could not read.
// Left unacknowledged, that would count against the app.
func envelope(event socketmode.Event) (request socketmode.Request) {
	if event.Request != nil {
		return *event.Request
	}
	if bad, ok := event.Data.(*socketmode.ErrorBadMessage); ok {
		_ = json.Unmarshal(bad.Message, &request)
	}
	return request
}

// messageIn returns the event in an envelope. One that cannot be read has no type.
func messageIn(request socketmode.Request) message {
	var payload struct{ Event message }
	if json.Unmarshal(request.Payload, &payload) != nil {
		return message{}
	}
	return payload.Event
}

// incoming reports false for anything but a new message from a person.
func (l *listener) incoming(e message) (chat.Incoming, bool) {
	b := l.me
	if e.Type != "message" && e.Type != "app_mention" || e.BotID != "" || e.User == "" || e.User == b.id ||
		!slices.Contains([]string{"", "file_share", "thread_broadcast", "me_message"}, e.Subtype) {
		return chat.Incoming{}, false
	}
	text, mentioned := originalText(e.Text, b.id)
	text, command := chat.Command(text, b.name)
	files, links := l.attachments(e.Files)
	m := chat.Incoming{
		ID: e.Channel + ":" + e.TS, From: chat.Address{To: e.Channel, Thread: e.Thread},
		Group: !isPrivate(e.Channel), Addressed: mentioned || command || e.Parent == b.id, SenderID: e.User,
		Text: chat.Lines(text, otherBlocks(e), links), Files: files, Quotes: l.quotes(e),
	}
	if e.Thread != "" && e.Thread != e.TS {
		m.Reply = &chat.Reply{
			MessageID: e.Thread, WholeThread: true,
			Read: func(ctx context.Context) (chat.Quote, error) { return l.threadStart(ctx, e.Channel, e.Thread) },
		}
	}
	if m.Group && mentioned {
		m.From.Thread = cmp.Or(e.Thread, e.TS)
	}
	return m, true
}

func isPrivate(channel string) bool { return strings.HasPrefix(channel, "D") }

// commandText turns what follows /errand into a command.
func commandText(text string) string {
	text, _ = originalText(text, "")
	return "/" + cmp.Or(strings.TrimPrefix(text, "/"), "help")
}

// originalText undoes what Slack's client made of a person's words, and takes out the
// mentions of the bot.
func originalText(text, botID string) (_ string, mentioned bool) {
	var b strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "<")
		inside, after, found := strings.Cut(rest, ">")
		if !found {
			break
		}
		b.WriteString(before)
		text = after
		target, label, _ := strings.Cut(inside, "|")
		switch {
		case target == "@"+botID:
			mentioned, text = true, strings.TrimPrefix(after, " ")
		case strings.HasPrefix(target, "@"), strings.HasPrefix(target, "#"):
			b.WriteString(target[:1] + cmp.Or(label, target[1:]))
		case strings.HasPrefix(target, "!"):
			b.WriteString(cmp.Or(label, "@"+target[1:]))
		case strings.HasSuffix(target, label): // Slack linked a bare address.
			b.WriteString(cmp.Or(label, target))
		default:
			b.WriteString(label + " (" + target + ")")
		}
	}
	text = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(b.String() + text)
	return strings.TrimSpace(text), mentioned
}
