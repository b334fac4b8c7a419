package discord

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"strings"

	"github.com/bwmarrin/discordgo"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

// isVoiceMessage is one of a message's flags.
const isVoiceMessage = 1 << 13

// received is a message, with only the fields that errand reads. The library's own type refuses a whole
// message for one component that it does not know.
type received struct {
	ID, Content string

	ChannelID string `json:"channel_id"`
	GuildID   string `json:"guild_id"`
	WebhookID string `json:"webhook_id"`
	Type      discordgo.MessageType
	Flags     int
	Author    user
	Mentions  []user

	Attachments []struct {
		Filename, URL string

		Size int64
	}
	Stickers                 []struct{ Name string } `json:"sticker_items"`
	Embeds, Components, Poll json.RawMessage

	// Forwarded have no author.
	Forwarded []struct{ Message received } `json:"message_snapshots"`
	Reference struct {
		MessageID string `json:"message_id"`
	} `json:"message_reference"`
	// RepliesTo is nil if that message was deleted.
	RepliesTo *received `json:"referenced_message"`
}

type user struct {
	ID, Username string

	Bot, System bool
}

// words returns a message's text with people's names for their mentions, and none of the user botID.
func (m received) words(botID string) string {
	var mentions []string
	for _, u := range m.Mentions {
		for _, mention := range []string{"<@" + u.ID + ">", "<@!" + u.ID + ">"} {
			if u.ID == botID {
				mentions = append(mentions, mention+" ", "", mention, "")
			} else {
				mentions = append(mentions, mention, "@"+u.Username)
			}
		}
	}
	return strings.TrimSpace(strings.NewReplacer(mentions...).Replace(m.Content))
}

// extras returns a message's stickers and its poll.
func (m received) extras() string {
	var lines []string
	for _, sticker := range m.Stickers {
		lines = append(lines, "[sticker: "+sticker.Name+"]")
	}
	poll := chat.LayoutText(m.Poll)
	if poll != "" {
		lines = append(lines, "[poll: "+strings.ReplaceAll(poll, "\n", " | ")+"]")
	}
	return chat.Lines(lines...)
}

func (m received) layout() string {
	return chat.Lines(chat.LayoutText(m.Embeds), chat.LayoutText(m.Components))
}

// quote returns all that a message shows.
func (s *service) quote(m received) chat.Quote {
	q := chat.Quote{
		Author: m.Author.Username, Text: chat.Lines(m.words(""), m.extras(), m.layout()), Files: s.attachments(m),
	}
	for _, forwarded := range m.Forwarded {
		inner := s.quote(forwarded.Message)
		q.Text, q.Files = chat.Lines(q.Text, inner.Text), append(q.Files, inner.Files...)
	}
	return q
}

// reply returns what a message replies to, or nil.
func (s *service) reply(m received) *chat.Reply {
	switch {
	case m.RepliesTo != nil:
		return chat.ReplyTo(m.RepliesTo.ID, s.quote(*m.RepliesTo))
	case m.Type == discordgo.MessageTypeReply:
		return chat.ReplyTo(m.Reference.MessageID, chat.Quote{Text: "[Discord no longer has this message]"})
	}
	return nil
}

func (s *service) attachments(m received) []chat.Attachment {
	var files []chat.Attachment
	for _, a := range m.Attachments {
		files = append(files, chat.Attachment{
			Name: a.Filename, Size: a.Size, Voice: m.Flags&isVoiceMessage != 0,
			Download: func(ctx context.Context, w io.Writer) error {
				if !s.keeps(a.URL) {
					return &channel.Failure{Cause: "it is not on Discord's own servers", Permanent: true}
				}
				return chat.Download(ctx, a.URL, w) // The address is signed, and takes no token.
			},
		})
	}
	return files
}

// keeps reports whether an address is one of those at which the service keeps files.
func (s *service) keeps(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	base, err := url.Parse(s.baseURL)
	atBase := err == nil && base.Host != "" && u.Scheme == base.Scheme && u.Host == base.Host
	return atBase || u.Scheme == "https" && (u.Host == "cdn.discordapp.com" || u.Host == "media.discordapp.net")
}
