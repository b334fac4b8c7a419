package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// incoming reports false for what no person wrote, such as news of a new member.
func (s *service) incoming(m *models.Message, self *models.User) (chat.Incoming, bool) {
	// With SenderChat, From is a stand-in that many people share.
	if m == nil || m.From == nil || m.From.IsBot || m.SenderChat != nil {
		return chat.Incoming{}, false
	}
	in := chat.Incoming{
		ID:         fmt.Sprintf("%d:%d", m.Chat.ID, m.ID),
		From:       addressOf(m),
		Group:      m.Chat.Type != models.ChatTypePrivate,
		SenderID:   strconv.FormatInt(m.From.ID, 10),
		SenderName: nameOf(m.From),
	}
	if m.ForwardOrigin != nil { // Its words are someone else's, and so can be no command.
		in.Quotes = []chat.Quote{s.quote(m)}
		return in, true
	}
	text, entities := wordsOf(m)
	text, in.Addressed = readable(text, entities, self)
	in.Text, in.Files = strings.TrimSpace(chat.Lines(text, extras(m))), s.attachments(m)
	if in.IsEmpty() && !in.Addressed {
		return chat.Incoming{}, false
	}
	to := repliedTo(m)
	in.Addressed = in.Addressed || to != nil && to.From != nil && to.From.ID == self.ID
	in.Reply = s.reply(m)
	return in, true
}

func addressOf(m *models.Message) chat.Address {
	a := chat.Address{To: strconv.FormatInt(m.Chat.ID, 10)}
	// A chain of replies has a thread id too, but nothing can be posted to that.
	if m.IsTopicMessage {
		a.Thread = strconv.Itoa(m.MessageThreadID)
	}
	return a
}

func nameOf(u *models.User) string {
	return cmp.Or(strings.TrimSpace(u.FirstName+" "+u.LastName), u.Username)
}

// repliedTo returns the message in the same chat that m replies to, or nil. Telegram gives every
// message in a topic as a reply to the topic's opening message, which does not count.
func repliedTo(m *models.Message) *models.Message {
	to := m.ReplyToMessage
	if to == nil || to.ForumTopicCreated != nil || m.IsTopicMessage && to.ID == m.MessageThreadID {
		return nil
	}
	return to
}

// readable puts each link's target after its words. If self is not nil it also takes that bot's name
// out of text, and reports whether text is for it.
func readable(text string, entities []models.MessageEntity, self *models.User) (string, bool) {
	units := utf16.Encode([]rune(text)) // Entities count in these.
	var kept []uint16
	next, addressed := 0, false
	for _, e := range entities {
		start, end := e.Offset, e.Offset+e.Length
		if start < next || end < start || end > len(units) {
			continue
		}
		before, name, named := strings.Cut(string(utf16.Decode(units[start:end])), "@")
		mine := self != nil && strings.EqualFold(name, self.Username)
		switch {
		case e.Type == models.MessageEntityTypeTextLink:
			kept, next = slices.Concat(kept, units[next:end], utf16.Encode([]rune(" ("+e.URL+")"))), end
			continue
		case self == nil:
			continue
		case e.Type == models.MessageEntityTypeBotCommand && !named:
			addressed = addressed || start == 0
			continue
		case e.Type == models.MessageEntityTypeBotCommand && mine:
			start += len(utf16.Encode([]rune(before)))
		case e.Type == models.MessageEntityTypeMention && mine,
			e.Type == models.MessageEntityTypeTextMention && e.User != nil && e.User.ID == self.ID:
			if end < len(units) && units[end] == ' ' {
				end++
			}
		default:
			continue
		}
		kept, next, addressed = append(kept, units[next:start]...), end, true
	}
	return string(utf16.Decode(append(kept, units[next:]...))), addressed
}
