package discord

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/bwmarrin/discordgo"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// incoming reports false for anything but a person's message.
func incoming(m *discordgo.Message, me *discordgo.User) (chat.Incoming, bool) {
	if m == nil || me == nil || m.Author == nil || m.Author.Bot || m.Author.System || m.WebhookID != "" ||
		m.Type != discordgo.MessageTypeDefault && m.Type != discordgo.MessageTypeReply {
		return chat.Incoming{}, false
	}
	isMe := func(u *discordgo.User) bool { return u != nil && u.ID == me.ID }
	var mentions []string
	for _, u := range m.Mentions {
		for _, mention := range []string{"<@" + u.ID + ">", "<@!" + u.ID + ">"} {
			if isMe(u) {
				mentions = append(mentions, mention+" ", "", mention, "")
			} else {
				mentions = append(mentions, mention, "@"+u.Username)
			}
		}
	}
	text, isCommand := command(strings.TrimSpace(strings.NewReplacer(mentions...).Replace(m.Content)), me.Username)
	for _, a := range m.Attachments {
		text += " [file: " + a.Filename + "]"
	}
	for _, sticker := range m.StickerItems {
		text += " [sticker: " + sticker.Name + "]"
	}
	return chat.Incoming{
		ID: m.ID, From: chat.Address{To: m.ChannelID}, Group: m.GuildID != "",
		Addressed: isCommand || slices.ContainsFunc(m.Mentions, isMe) ||
			m.ReferencedMessage != nil && isMe(m.ReferencedMessage.Author),
		SenderID: m.Author.ID, SenderName: m.Author.Username, Text: strings.TrimSpace(text),
	}, true
}

// command reports whether text is a command for this bot, as "/tasks" and
// "/tasks@errand" are and "/tmp/x is full" is not.
func command(text, botName string) (string, bool) {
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

// press tells Discord at once that an answer will come, since it allows three seconds
// and the handler may be behind.
func (l *listener) press(ctx context.Context, i *discordgo.Interaction) {
	data, ok := i.Data.(discordgo.MessageComponentInteractionData)
	user := i.User
	if i.Member != nil {
		user = i.Member.User
	}
	if !ok || user == nil {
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
			Data:       data.CustomID,
		})
		if err == nil {
			outcome <- pressed
		}
		return err
	})
}
