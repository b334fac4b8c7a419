package telegram

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-telegram/bot"
	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	pollSeconds = 30
	pollTimeout = (pollSeconds + 15) * time.Second
	// pressTimeout is short, as no updates are read while a press is being answered.
	pressTimeout   = 5 * time.Second
	maxPressAnswer = 200
	maxBackoff     = 4 * time.Second
)

// listener polls by itself, because the library confirms an update before its
// handler has finished.
type listener struct {
	*service
	handler chat.Handler
	self    *models.User
	// offset confirms the updates below it.
	offset int64
}

// Listen returns nil when ctx ends.
func (s *service) Listen(ctx context.Context, h chat.Handler) error {
	if s.unusable != nil {
		return s.unusable
	}
	l := listener{service: s, handler: h}
	backoff := pace.Backoff{First: 100 * time.Millisecond, Max: maxBackoff}
	var failing, toldConflict bool
	for {
		unhandled, err := l.pollOnce(ctx)
		r := refused(err)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil && unhandled == nil:
			if failing {
				s.log.Info("hearing Telegram again")
			}
			backoff.Reset()
			failing = false
			continue
		case r.wrongToken():
			return s.failure(err)
		case r.Code == http.StatusConflict:
			if !toldConflict {
				s.log.Warn("another program takes this Telegram bot's messages: stop it or delete its webhook, "+
					"or give errand a bot of its own", "error", s.failure(err))
			}
			toldConflict = true
		case failing: // One line for each spell of trouble is enough.
		case unhandled != nil:
			s.log.Warn("a message from Telegram was not taken in; it will be offered again", "error",
				s.sanitize(unhandled.Error()))
			failing = true
		default:
			s.log.Warn("cannot hear Telegram; trying again", "error", s.failure(err))
			failing = true
		}
		if !pace.Sleep(ctx, max(backoff.Next(), time.Duration(r.Parameters.RetryAfter)*time.Second)) {
			return nil
		}
	}
}

// pollOnce polls once and hands over what came. unhandled is the handler's error, and
// err is Telegram's.
func (l *listener) pollOnce(ctx context.Context) (unhandled, err error) {
	if l.self == nil {
		me, err := l.me(ctx)
		if err != nil {
			return nil, err
		}
		l.self = me
	}
	updates, albums, err := l.pollWhole(ctx)
	if err != nil {
		return nil, err
	}
	// The offset has done its work. After an idle week Telegram starts from a random
	// id, and an old offset could confirm that update unseen.
	l.offset = 0
	for _, raw := range updates {
		var head struct {
			ID int64 `json:"update_id"`
		}
		if err := json.Unmarshal(raw, &head); err != nil {
			return nil, err
		}
		var u models.Update
		if err := json.Unmarshal(raw, &u); err != nil {
			l.log.Warn("an update from Telegram could not be read, and is skipped", "update", head.ID, "error",
				l.sanitize(err.Error()))
		} else if err := l.handle(ctx, u, albums); err != nil {
			return err, nil
		}
		l.offset = head.ID + 1
	}
	return nil, nil
}

func (l *listener) poll(ctx context.Context) ([]json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	form := url.Values{
		"offset":          {strconv.FormatInt(l.offset, 10)},
		"timeout":         {strconv.Itoa(pollSeconds)},
		"allowed_updates": {`["message","callback_query"]`},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.base+"/bot"+l.token+"/getUpdates",
		strings.NewReader(form.Encode()))
	if err != nil {
		return nil, &noResponse{cause: err}
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := l.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Result json.RawMessage `json:"result"`
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	var updates []json.RawMessage
	if err := json.Unmarshal(answer.Result, &updates); err != nil {
		return nil, fmt.Errorf("it has no list of updates: %w", err)
	}
	return updates, nil
}

func (l *listener) handle(ctx context.Context, u models.Update, albums albums) error {
	if u.CallbackQuery != nil {
		return l.press(ctx, u.CallbackQuery)
	}
	parts := []*models.Message{u.Message}
	if u.Message != nil && u.Message.MediaGroupID != "" {
		parts = albums[u.Message.MediaGroupID]
		delete(albums, u.Message.MediaGroupID) // Its other messages are then passed over.
	}
	in, ok := l.joined(parts, l.self)
	if ok {
		return l.handler.Message(ctx, in)
	}
	return nil
}

func (l *listener) press(ctx context.Context, q *models.CallbackQuery) error {
	m := q.Message.Message
	gone := q.Message.InaccessibleMessage
	if gone != nil {
		m = &models.Message{ID: gone.MessageID, Chat: gone.Chat}
	}
	if m == nil {
		return nil
	}
	pressed, err := l.handler.Press(ctx, chat.Press{
		From: addressOf(m), SenderID: strconv.FormatInt(q.From.ID, 10), SenderName: nameOf(&q.From), Data: q.Data,
	})
	if err != nil {
		return err
	}
	// The press has been handled, even if its answer cannot be sent.
	ctx, cancel := context.WithTimeout(ctx, pressTimeout)
	defer cancel()
	_, err = l.bot.AnswerCallbackQuery(ctx, &bot.AnswerCallbackQueryParams{
		CallbackQueryID: q.ID,
		Text:            plain.Cut(pressed.Text, maxPressAnswer),
	})
	if err != nil && !says(err, "query is too old") {
		l.log.Warn("a press of a button in Telegram was not answered", "error", l.failure(err))
	}
	if pressed.Settled {
		_, err = l.bot.EditMessageReplyMarkup(ctx, &bot.EditMessageReplyMarkupParams{
			ChatID:    m.Chat.ID,
			MessageID: m.ID,
		})
		if err != nil && !says(err, "message is not modified") {
			l.log.Warn("used buttons in Telegram were not removed", "error", l.failure(err))
		}
	}
	return nil
}
