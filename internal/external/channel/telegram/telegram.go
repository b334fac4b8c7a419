// Package telegram is a chat.Service for Telegram: the Bot API to send, and long polling
// to listen.
package telegram

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	callTimeout   = 30 * time.Second
	uploadTimeout = 5 * time.Minute
	perSecond     = 30
	maxPhoto      = 10 << 20
	maxFile       = 50 << 20
)

type service struct {
	token, base string
	log         *slog.Logger
	client      client
	bot         *bot.Bot
	// unusable is what every call returns when the account cannot make a URL.
	unusable error

	chats, groups, all *pace.Pacer

	mu sync.Mutex
	// moved has the ids of the supergroups that groups have become. Telegram says it
	// again after a restart.
	moved map[string]string
}

// New returns the service for an account. It makes no call.
func New(a chat.Account) chat.Service {
	s := &service{
		token:  strings.TrimSpace(a.Token),
		base:   strings.TrimRight(cmp.Or(a.BaseURL, "https://api.telegram.org"), "/"),
		log:    cmp.Or(a.Log, slog.New(slog.DiscardHandler)),
		client: newClient(),
		chats:  pace.New(time.Second, 5),
		groups: pace.New(time.Minute/20, 10),
		all:    pace.New(time.Second/perSecond, perSecond),
		moved:  map[string]string{},
	}
	var err error
	s.bot, err = bot.New(s.token, bot.WithSkipGetMe(), bot.WithServerURL(s.base), bot.WithHTTPClient(0, s.client))
	if err != nil || strings.Trim(strings.ToLower(s.token), nameChars+":-") != "" {
		s.unusable = permanent("the Telegram bot token is empty or has stray characters: copy it again from @BotFather")
	} else if u, err := url.Parse(s.base); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		s.unusable = permanent("Telegram's base URL is not an http or https URL: correct it in the config")
	}
	return s
}

func permanent(format string, args ...any) error {
	return &channel.Failure{Cause: fmt.Sprintf(format, args...), Permanent: true}
}

func (s *service) Render(markdown string) []chat.Part { return markup.Render(markdown, dialect{}) }

func (s *service) Check(ctx context.Context) (string, error) {
	me, err := s.me(ctx)
	if err != nil {
		return "", s.failure(err)
	}
	return "@" + me.Username, nil
}

func (s *service) me(ctx context.Context) (*models.User, error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.bot.GetMe(ctx)
}

// target is an address as the Bot API takes it.
type target struct {
	chat  string
	topic int
}

type call func(ctx context.Context, at target) error

func (s *service) resolve(to chat.Address) (target, error) {
	if s.unusable != nil {
		return target{}, s.unusable
	}
	to, err := ParseAddress(to)
	if err != nil {
		return target{}, permanent("%v", err)
	}
	topic, _ := strconv.Atoi(to.Thread) // 0 is no topic.
	return target{to.To, topic}, nil
}

// paced makes a call when the chat's turn has come.
func (s *service) paced(ctx context.Context, at target, timeout time.Duration, do call) error {
	if isGroup(at.chat) && s.groups.Wait(ctx, at.chat) != nil || s.chats.Wait(ctx, at.chat) != nil ||
		s.all.Wait(ctx, "") != nil {
		return &noResponse{cause: ctx.Err()}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return do(ctx, at)
}

// pacedAcrossMigration is paced, and repeats the call at a group's new id if it has become a supergroup.
func (s *service) pacedAcrossMigration(ctx context.Context, at target, timeout time.Duration, do call) error {
	s.mu.Lock()
	now := target{cmp.Or(s.moved[at.chat], at.chat), at.topic}
	s.mu.Unlock()
	err := s.paced(ctx, now, timeout, do)
	id := refused(err).Parameters.MigrateTo
	if id == 0 {
		return err
	}
	now.chat = strconv.FormatInt(id, 10)
	s.mu.Lock()
	s.moved[at.chat] = now.chat
	s.mu.Unlock()
	s.log.Info("a Telegram group became a supergroup; its messages go to the new id", "old", at.chat, "new", now.chat)
	return s.paced(ctx, now, timeout, do)
}

// withPlainFallback sends a part's markup and, if that is refused, its plain text.
func withPlainFallback(p chat.Part, send func(text string, mode models.ParseMode) error) error {
	if p.Markup != "" {
		err := send(p.Markup, models.ParseModeHTML)
		if p.Plain == "" || !says(err, "entit", "too long", "empty", "url") {
			return err
		}
	}
	return send(p.Plain, "")
}

// noPreview keeps Telegram from fetching the addresses in a task's output.
func noPreview() *models.LinkPreviewOptions {
	return &models.LinkPreviewOptions{IsDisabled: new(true)}
}

func keyboard(buttons []chat.Button) models.ReplyMarkup {
	if len(buttons) == 0 {
		return nil
	}
	var row []models.InlineKeyboardButton
	for _, b := range buttons {
		row = append(row, models.InlineKeyboardButton{Text: b.Label, CallbackData: b.Data})
	}
	return &models.InlineKeyboardMarkup{InlineKeyboard: [][]models.InlineKeyboardButton{row}}
}

func (s *service) Post(ctx context.Context, to chat.Address, p chat.Post) (string, error) {
	asked, err := s.resolve(to)
	if err != nil {
		return "", err
	}
	var id string
	err = withPlainFallback(p.Part, func(text string, mode models.ParseMode) error {
		return s.pacedAcrossMigration(ctx, asked, callTimeout, func(ctx context.Context, at target) error {
			m, err := s.bot.SendMessage(ctx, &bot.SendMessageParams{
				ChatID: at.chat, MessageThreadID: at.topic, Text: text, ParseMode: mode,
				LinkPreviewOptions: noPreview(), ReplyMarkup: keyboard(p.Buttons),
			})
			if err != nil {
				return err
			}
			// A supergroup numbers its messages anew, so the id must say which chat it is of.
			id = strconv.Itoa(m.ID)
			if at != asked {
				id += " " + at.chat
			}
			return nil
		})
	})
	return id, s.failure(err)
}

func (s *service) Edit(ctx context.Context, to chat.Address, messageID string, p chat.Part) error {
	number, moved, _ := strings.Cut(messageID, " ")
	at, err := s.resolve(chat.Address{To: cmp.Or(moved, to.To)})
	if err != nil {
		return err
	}
	id, err := strconv.Atoi(number)
	if err != nil {
		return permanent("%q is not the id of a Telegram message", plain.Cut(messageID, 80))
	}
	err = withPlainFallback(p, func(text string, mode models.ParseMode) error {
		return s.paced(ctx, at, callTimeout, func(ctx context.Context, at target) error {
			_, err := s.bot.EditMessageText(ctx, &bot.EditMessageTextParams{
				ChatID: at.chat, MessageID: id, Text: text, ParseMode: mode, LinkPreviewOptions: noPreview(),
			})
			return err
		})
	})
	if says(err, "message is not modified") {
		return nil
	}
	return s.failure(err)
}

type attachment int

const (
	document attachment = iota
	photo
	video
	audio
)

func attachmentFor(f chat.File) attachment {
	content, ext := http.DetectContentType(f.Data), strings.ToLower(path.Ext(f.Name))
	switch {
	case (content == "image/png" || content == "image/jpeg" || content == "image/webp") && len(f.Data) <= maxPhoto:
		return photo
	case content == "audio/mpeg" || ext == ".mp3" || ext == ".m4a":
		return audio
	case content == "video/mp4" || ext == ".mp4":
		return video
	}
	return document
}

func (s *service) Upload(ctx context.Context, to chat.Address, f chat.File) error {
	at, err := s.resolve(to)
	if err != nil {
		return err
	}
	f.Name = cmp.Or(plain.Line(f.Name), "file")
	if len(f.Data) > maxFile {
		return permanent("%s is over Telegram's limit of 50 MB for a file", plain.Cut(f.Name, 80))
	}
	kind := attachmentFor(f)
	err = s.pacedAcrossMigration(ctx, at, uploadTimeout, s.upload(kind, f))
	// Telegram has many words for a picture of the wrong shape, and for a group that
	// allows only some kinds.
	if kind != document && refused(err).Code == http.StatusBadRequest && !says(err, "not found") {
		err = s.pacedAcrossMigration(ctx, at, uploadTimeout, s.upload(document, f))
	}
	return s.failure(err)
}

func (s *service) upload(kind attachment, f chat.File) call {
	return func(ctx context.Context, at target) (err error) {
		file := &models.InputFileUpload{Filename: f.Name, Data: bytes.NewReader(f.Data)}
		switch kind {
		case photo:
			_, err = s.bot.SendPhoto(ctx, &bot.SendPhotoParams{ChatID: at.chat, MessageThreadID: at.topic, Photo: file})
		case video:
			_, err = s.bot.SendVideo(ctx, &bot.SendVideoParams{ChatID: at.chat, MessageThreadID: at.topic, Video: file})
		case audio:
			_, err = s.bot.SendAudio(ctx, &bot.SendAudioParams{ChatID: at.chat, MessageThreadID: at.topic, Audio: file})
		case document:
			_, err = s.bot.SendDocument(ctx, &bot.SendDocumentParams{
				ChatID:          at.chat,
				MessageThreadID: at.topic,
				Document:        file,
			})
		}
		return err
	}
}
