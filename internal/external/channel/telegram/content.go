package telegram

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// wordsOf returns a message's text or its caption, with the entities in that.
func wordsOf(m *models.Message) (string, []models.MessageEntity) {
	if m.Text != "" {
		return m.Text, m.Entities
	}
	return m.Caption, m.CaptionEntities
}

// quote returns all that a message shows.
func (s *service) quote(m *models.Message) chat.Quote {
	text, entities := wordsOf(m)
	text, _ = readable(text, entities, nil)
	q := chat.Quote{Text: chat.Lines(text, extras(m)), Files: s.attachments(m)}
	switch {
	case m.ForwardOrigin != nil:
		q.Author = originName(m.ForwardOrigin)
	case m.SenderChat != nil:
		q.Author = m.SenderChat.Title
	case m.From != nil:
		q.Author = nameOf(m.From)
	}
	return q
}

func originName(o *models.MessageOrigin) string {
	switch {
	case o.MessageOriginUser != nil:
		return nameOf(&o.MessageOriginUser.SenderUser)
	case o.MessageOriginHiddenUser != nil:
		return o.MessageOriginHiddenUser.SenderUserName
	case o.MessageOriginChat != nil:
		return o.MessageOriginChat.SenderChat.Title
	case o.MessageOriginChannel != nil:
		return o.MessageOriginChannel.Chat.Title
	}
	return ""
}

// reply returns what a message replies to, or nil.
func (s *service) reply(m *models.Message) *chat.Reply {
	var id string
	var q chat.Quote
	to, other := repliedTo(m), m.ExternalReply
	switch {
	case to != nil:
		id, q = strconv.Itoa(to.ID), s.quote(to)
	case other != nil: // Of a message in another chat, Telegram gives the text only as m.Quote.
		q = s.quote(&models.Message{
			ForwardOrigin: &other.Origin, Photo: other.Photo, Document: other.Document, Voice: other.Voice,
			Audio: other.Audio, Video: other.Video, VideoNote: other.VideoNote, Animation: other.Animation,
			Sticker: other.Sticker, Contact: other.Contact, Location: other.Location, Venue: other.Venue,
			Poll: other.Poll, Checklist: other.Checklist,
		})
	default:
		return nil
	}
	if m.Quote != nil {
		q.Text = chat.Lines(q.Text, "[the part that the reply quotes: "+m.Quote.Text+"]")
	}
	return chat.ReplyTo(id, q)
}

// extras returns what a message shows besides its words and its files.
func extras(m *models.Message) string {
	var lines []string
	note := func(format string, args ...any) { lines = append(lines, "["+fmt.Sprintf(format, args...)+"]") }
	if m.RichMessage != nil {
		layout, _ := json.Marshal(m.RichMessage) // It was read from JSON.
		lines = append(lines, chat.LayoutText(layout))
	}
	switch {
	case m.Venue != nil:
		at := m.Venue.Location
		note("place: %s, %s, at %.6f, %.6f", m.Venue.Title, m.Venue.Address, at.Latitude, at.Longitude)
	case m.Location != nil:
		note("location: %.6f, %.6f", m.Location.Latitude, m.Location.Longitude)
	case m.Contact != nil:
		note("contact: %s, %s", strings.TrimSpace(m.Contact.FirstName+" "+m.Contact.LastName), m.Contact.PhoneNumber)
	case m.Sticker != nil:
		note("sticker: %s", m.Sticker.Emoji)
	case m.Dice != nil:
		note("dice: %s %d", m.Dice.Emoji, m.Dice.Value)
	case m.Poll != nil:
		note("poll: %s", chat.Lines(m.Poll.Question, m.Poll.Description))
		for _, option := range m.Poll.Options {
			note("option: %s; votes: %d", option.Text, option.VoterCount)
		}
	case m.Checklist != nil:
		note("checklist: %s", m.Checklist.Title)
		for _, item := range m.Checklist.Tasks {
			note("item: %s; done: %t", item.Text, item.CompletionDate != 0)
		}
	case m.Story != nil, m.PaidMedia != nil, m.Game != nil, m.Invoice != nil, m.Giveaway != nil, m.Widget != nil:
		note("a story, a game or other content that errand cannot read")
	}
	if m.ReplyMarkup != nil {
		for _, row := range m.ReplyMarkup.InlineKeyboard {
			for _, button := range row {
				note("button: %s", strings.TrimSpace(button.Text+" "+button.URL))
			}
		}
	}
	return chat.Lines(lines...)
}

// attachments returns a message's file, if it has one.
func (s *service) attachments(m *models.Message) []chat.Attachment {
	var id string
	var a chat.Attachment
	sizes := m.Photo
	if m.LivePhoto != nil && len(sizes) == 0 {
		sizes = m.LivePhoto.Photo
	}
	switch {
	case len(sizes) > 0:
		largest := sizes[0]
		for _, size := range sizes {
			if size.Width > largest.Width {
				largest = size
			}
		}
		id, a.Name, a.Size = largest.FileID, "photo.jpg", int64(largest.FileSize)
	case m.Voice != nil:
		id, a.Name, a.Size, a.Voice = m.Voice.FileID, voiceName(m.Voice.MimeType), m.Voice.FileSize, true
	case m.VideoNote != nil:
		id, a.Name, a.Size, a.Voice = m.VideoNote.FileID, "video-note.mp4", int64(m.VideoNote.FileSize), true
	case m.Video != nil:
		id, a.Name, a.Size = m.Video.FileID, cmp.Or(m.Video.FileName, "video.mp4"), m.Video.FileSize
	case m.Animation != nil:
		id, a.Name, a.Size = m.Animation.FileID, cmp.Or(m.Animation.FileName, "animation.mp4"), m.Animation.FileSize
	case m.Audio != nil:
		id, a.Name, a.Size = m.Audio.FileID, cmp.Or(m.Audio.FileName, "audio.mp3"), m.Audio.FileSize
	case m.Document != nil:
		id, a.Name, a.Size = m.Document.FileID, m.Document.FileName, m.Document.FileSize
	default:
		return nil
	}
	a.Download = func(ctx context.Context, w io.Writer) error {
		file, err := s.bot.GetFile(ctx, &bot.GetFileParams{FileID: id})
		if err != nil {
			return s.failure(err)
		}
		return chat.Download(ctx, s.bot.FileDownloadLink(file), w)
	}
	return []chat.Attachment{a}
}

// voiceName gives a recording the ending by which a transcriber knows its format.
func voiceName(mimeType string) string {
	switch mimeType {
	case "audio/mpeg":
		return "voice.mp3"
	case "audio/mp4", "audio/m4a", "audio/x-m4a":
		return "voice.m4a"
	}
	return "voice.ogg"
}
