package discord

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/bwmarrin/discordgo"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// incoming reports false for anything but a person's message.
func (s *service) incoming(m received, me user) (chat.Incoming, bool) {
	if m.Author.ID == "" || m.Author.Bot || m.Author.System || m.WebhookID != "" ||
		m.Type != discordgo.MessageTypeDefault && m.Type != discordgo.MessageTypeReply {
		return chat.Incoming{}, false
	}
	isMe := func(u user) bool { return u.ID == me.ID }
	text, isCommand := chat.Command(m.words(me.ID), me.Username)
	in := chat.Incoming{
		ID: m.ID, From: chat.Address{To: m.ChannelID}, Group: m.GuildID != "",
		Addressed: isCommand || slices.ContainsFunc(m.Mentions, isMe) || m.RepliesTo != nil && isMe(m.RepliesTo.Author),
		SenderID:  m.Author.ID, SenderName: m.Author.Username,
		Text: chat.Lines(text, m.extras()), Files: s.attachments(m), Reply: s.reply(m),
	}
	for _, forwarded := range m.Forwarded {
		in.Quotes = append(in.Quotes, s.quote(forwarded.Message))
	}
	previews := m.layout()
	if previews != "" {
		in.Quotes = append(in.Quotes, chat.Quote{Text: previews})
	}
	return in, true
}

// interaction is what errand reads of a press of a button.
type interaction struct {
	ID, Token string

	AppID     string `json:"application_id"`
	ChannelID string `json:"channel_id"`
	// Member is for a server, and User for a private chat.
	Member struct{ User user }
	User   user
	Data   struct {
		CustomID string `json:"custom_id"`
	}
}

// press tells Discord at once that an answer will come, since it allows three seconds
// and the handler may be behind.
func (l *listener) press(ctx context.Context, i interaction) {
	user := cmp.Or(i.Member.User, i.User)
	if i.Data.CustomID == "" || user.ID == "" {
		return
	}
	tell := func(method, url string, body any) error {
		_, err := l.call(ctx, request{method: method, url: url, body: body})
		return err
	}
	outcome := make(chan chat.Pressed, 1)
	go func() {
		err := tell(http.MethodPost, discordgo.EndpointInteractionResponse(i.ID, i.Token),
			discordgo.InteractionResponse{Type: discordgo.InteractionResponseDeferredMessageUpdate})
		var pressed chat.Pressed
		select {
		case pressed = <-outcome:
		case <-ctx.Done():
		}
		if pressed.Text != "" {
			m := newQuietMessage(pressed.Text, "")
			m.Flags |= discordgo.MessageFlagsEphemeral
			err = errors.Join(err, tell(http.MethodPost, discordgo.EndpointFollowupMessage(i.AppID, i.Token), m))
		}
		if pressed.Settled {
			err = errors.Join(err,
				tell(http.MethodPatch, discordgo.EndpointInteractionResponseActions(i.AppID, i.Token),
					newQuietMessage("", "")))
		}
		if err != nil && ctx.Err() == nil {
			l.log.Warn("a press in Discord was taken, but not answered", "cause", err)
		}
	}()
	l.enqueue(ctx, func() error {
		pressed, err := l.handler.Press(ctx, chat.Press{
			From:       chat.Address{To: i.ChannelID},
			SenderID:   user.ID,
			SenderName: user.Username,
			Data:       i.Data.CustomID,
		})
		if err == nil {
			outcome <- pressed
		}
		return err
	})
}
