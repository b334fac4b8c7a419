package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/slack-go/slack"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

// This file reads what a message shows besides its text.

type file struct {
	ID, Name, Subtype string

	Size int64
	URL  string `json:"url_private"`
	// External is set for a document that another service keeps.
	External bool `json:"is_external"`
}

// attachments returns the files that Slack keeps, and a line for each of the others.
func (s *service) attachments(files []file) (kept []chat.Attachment, links string) {
	for _, f := range files {
		if f.External {
			links = chat.Lines(links, f.Name+" ("+f.URL+")")
			continue
		}
		kept = append(kept, chat.Attachment{
			Name: f.Name, Size: f.Size,
			// The library's type for the history leaves the subtype out.
			Voice:    f.Subtype == "slack_audio" || strings.HasPrefix(f.Name, "audio_message."),
			Download: func(ctx context.Context, w io.Writer) error { return s.download(ctx, f, w) },
		})
	}
	return kept, links
}

func (s *service) download(ctx context.Context, f file, w io.Writer) error {
	return s.call(ctx, uploadTimeout, false, func(ctx context.Context) error {
		if f.URL == "" { // An event gives only the id of a file from another organisation.
			info, _, _, err := s.api.GetFileInfoContext(ctx, f.ID, 0, 0)
			if err != nil {
				return err
			}
			f.URL = info.URLPrivate
		}
		err := s.api.GetFileContext(ctx, f.URL, w) // It sends the token to no host but Slack's.
		refused, _ := errors.AsType[slack.StatusCodeError](err)
		if refused.Code == http.StatusFound || refused.Code == http.StatusForbidden {
			return &channel.Failure{
				Cause: "Slack does not let the bot read it: give the app the scope files:read, " +
					"and install it again",
				Permanent: true,
			}
		}
		return err
	})
}

// otherBlocks returns the text of a message's blocks, less the rich text that its own text repeats.
func otherBlocks(e message) string {
	var lines []string
	for _, raw := range e.Blocks {
		var block struct{ Type string }
		_ = json.Unmarshal(raw, &block) // One with no type is read like any other.
		if block.Type != "rich_text" || e.Text == "" {
			text, _ := originalText(chat.LayoutText(raw), "")
			lines = append(lines, text)
		}
	}
	return chat.Lines(lines...)
}

// quotes returns what Slack calls a message's attachments: forwarded messages, previews, tables and cards.
func (s *service) quotes(e message) []chat.Quote {
	var quotes []chat.Quote
	for _, raw := range e.Attachments {
		var card struct {
			Author   string `json:"author_name"`
			Fallback string
			Files    []file
		}
		_ = json.Unmarshal(raw, &card) // A field of another type costs only itself.
		text, _ := originalText(cmp.Or(chat.LayoutText(raw), card.Fallback), "")
		files, links := s.attachments(card.Files)
		quotes = append(quotes, chat.Quote{Author: card.Author, Text: chat.Lines(text, links), Files: files})
	}
	return quotes
}

// threadStart returns a thread's first message. It asks for the channel's history, which a bot may
// read even where it may not read the thread.
func (l *listener) threadStart(ctx context.Context, channelID, ts string) (chat.Quote, error) {
	var found []slack.Message
	err := l.query(ctx, func(ctx context.Context) error {
		answer, err := l.api.GetConversationHistoryContext(ctx, &slack.GetConversationHistoryParameters{
			ChannelID: channelID, Latest: ts, Inclusive: true, Limit: 1,
		})
		if err == nil {
			found = answer.Messages
		}
		return err
	})
	if err != nil || len(found) == 0 || found[0].Timestamp != ts {
		return chat.Quote{}, err // If it was deleted, people do not see it either.
	}
	e := asEvent(channelID, found[0])
	text, _ := originalText(e.Text, "")
	blocks := otherBlocks(e)
	if strings.Contains(blocks, text) { // A bot's text is often a copy, for notifications.
		text = ""
	}
	files, links := l.attachments(e.Files)
	q := chat.Quote{Author: found[0].Username, Text: chat.Lines(text, blocks, links), Files: files}
	if e.User != "" {
		q.Author = l.name(ctx, e.User)
	}
	for _, inner := range l.quotes(e) {
		q.Text, q.Files = chat.Lines(q.Text, inner.Text), append(q.Files, inner.Files...)
	}
	return q, nil
}
