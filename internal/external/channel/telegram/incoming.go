package telegram

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// incoming reports false for what no person wrote, such as news of a new member.
func incoming(m *models.Message, self *models.User) (chat.Incoming, bool) {
	// With SenderChat, From is a stand-in that many people share.
	if m == nil || m.From == nil || m.From.IsBot || m.SenderChat != nil {
		return chat.Incoming{}, false
	}
	text, entities := m.Text, m.Entities
	if text == "" {
		text, entities = m.Caption, m.CaptionEntities
	}
	note := attachmentNote(m)
	if text == "" && note == "" {
		return chat.Incoming{}, false
	}
	text, addressed := withoutMention(text, entities, self)
	return chat.Incoming{
		ID:         fmt.Sprintf("%d:%d", m.Chat.ID, m.ID),
		From:       addressOf(m),
		Group:      m.Chat.Type != models.ChatTypePrivate,
		Addressed:  addressed || repliesTo(m, self),
		SenderID:   strconv.FormatInt(m.From.ID, 10),
		SenderName: nameOf(m.From),
		Text:       strings.TrimSpace(text + "\n" + note),
	}, true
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

// repliesTo allows for Telegram giving every message in a topic as a reply to the
// topic's opening message.
func repliesTo(m *models.Message, self *models.User) bool {
	to := m.ReplyToMessage
	if to == nil || to.ForumTopicCreated != nil || m.IsTopicMessage && to.ID == m.MessageThreadID {
		return false
	}
	return to.From != nil && to.From.ID == self.ID
}

// withoutMention takes the bot's name out of text, and reports whether text is for it.
func withoutMention(text string, entities []models.MessageEntity, self *models.User) (string, bool) {
	units := utf16.Encode([]rune(text)) // Entities count in these.
	var kept []uint16
	next, addressed := 0, false
	for _, e := range entities {
		start, end := e.Offset, e.Offset+e.Length
		if start < next || end < start || end > len(units) {
			continue
		}
		before, name, named := strings.Cut(string(utf16.Decode(units[start:end])), "@")
		mine := strings.EqualFold(name, self.Username)
		switch {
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

func attachmentNote(m *models.Message) string {
	switch {
	case len(m.Photo) > 0:
		return "[photo]"
	case m.Video != nil, m.VideoNote != nil, m.Animation != nil:
		return "[video]"
	case m.Voice != nil:
		return "[voice message]"
	case m.Audio != nil:
		return "[audio]"
	case m.Document != nil:
		return "[" + strings.TrimSpace("file "+m.Document.FileName) + "]"
	case m.Sticker != nil:
		return "[sticker]"
	case m.Location != nil:
		return "[location]"
	case m.Contact != nil:
		return "[contact]"
	case m.Poll != nil:
		return "[poll]"
	}
	return ""
}
