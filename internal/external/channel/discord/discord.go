// Package discord is a chat.Service for Discord: the REST API to send, and the gateway
// to listen.
package discord

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bwmarrin/discordgo"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/secret"
)

const (
	maxNonce      = 25
	buttonsPerRow = 5
)

type service struct {
	token   string
	baseURL string
	rest    *discordgo.Session
	secrets secret.Set
	log     *slog.Logger
	global  *pace.Pacer
	private sync.Map // the private chat's id, by user id

	handshake time.Duration // the time limit on opening a socket
}

// New returns the service for an account.
func New(a chat.Account) chat.Service {
	s := &service{
		token:   strings.TrimPrefix(a.Token, "Bot "),
		baseURL: a.BaseURL,
		log:     cmp.Or(a.Log, slog.New(slog.DiscardHandler)),
		// Ten at once and then forty a second is never more than fifty in any second.
		global:    pace.New(time.Second/40, 10),
		handshake: callTimeout,
	}
	s.secrets, s.rest = secret.Set{s.token}, s.newSession()
	return s
}

// newSession returns a session that prints nothing and tries nothing twice.
func (s *service) newSession() *discordgo.Session {
	session, _ := discordgo.New("Bot " + s.token) // It has no way to fail.
	session.LogLevel = discordgo.LogError - 1
	session.MaxRestRetries, session.ShouldRetryOnRateLimit, session.ShouldReconnectOnError = 0, false, false
	return session
}

// message is the library's MessageSend, which has no nonce, with what errand uses.
type message struct {
	Content         string                           `json:"content,omitempty"`
	Nonce           string                           `json:"nonce,omitempty"`
	EnforceNonce    bool                             `json:"enforce_nonce,omitempty"`
	Flags           discordgo.MessageFlags           `json:"flags,omitempty"`
	Components      []discordgo.ActionsRow           `json:"components"`
	AllowedMentions discordgo.MessageAllowedMentions `json:"allowed_mentions"`
}

// newQuietMessage returns a message that pings nobody and unfurls nothing. Discord drops a
// second one with the same key that comes within a few minutes.
func newQuietMessage(content, key string) message {
	m := message{
		Content: content, Flags: discordgo.MessageFlagsSuppressEmbeds, Components: []discordgo.ActionsRow{},
		AllowedMentions: discordgo.MessageAllowedMentions{Parse: []discordgo.AllowedMentionType{}},
	}
	if key != "" {
		sum := sha256.Sum256([]byte(key))
		m.Nonce, m.EnforceNonce = hex.EncodeToString(sum[:])[:maxNonce], true
	}
	return m
}

func (s *service) Check(ctx context.Context) (string, error) {
	me, err := s.call(ctx, request{method: http.MethodGet, url: discordgo.EndpointUser("@me"), bucket: "me"})
	return me.Username, err
}

func (s *service) Render(markdown string) []chat.Part { return markup.Render(markdown, dialect{}) }

func (s *service) Post(ctx context.Context, to chat.Address, p chat.Post) (string, error) {
	id, err := s.resolve(ctx, to)
	if err != nil {
		return "", err
	}
	m := newQuietMessage(p.Markup, p.Key)
	for buttons := range slices.Chunk(p.Buttons, buttonsPerRow) {
		var row discordgo.ActionsRow
		for _, b := range buttons {
			row.Components = append(row.Components, discordgo.Button{
				Label:    b.Label,
				CustomID: b.Data,
				Style:    discordgo.SecondaryButton,
			})
		}
		m.Components = append(m.Components, row)
	}
	return s.write(ctx, posting(id), m, p.Plain)
}

func (s *service) Edit(ctx context.Context, to chat.Address, messageID string, p chat.Part) error {
	id, err := s.resolve(ctx, to)
	if err != nil {
		return err
	}
	r := request{
		method:  http.MethodPatch,
		url:     discordgo.EndpointChannelMessage(id, messageID),
		bucket:  "edit " + id,
		visible: true,
	}
	_, err = s.write(ctx, r, newQuietMessage(p.Markup, ""), p.Plain)
	return err
}

func (s *service) Upload(ctx context.Context, to chat.Address, f chat.File) error {
	id, err := s.resolve(ctx, to)
	if err != nil {
		return err
	}
	r := posting(id)
	r.body, r.file = newQuietMessage("", f.Key), &discordgo.File{Name: f.Name, Reader: bytes.NewReader(f.Data)}
	_, err = s.call(ctx, r)
	return err
}

func posting(id string) request {
	return request{
		method:  http.MethodPost,
		url:     discordgo.EndpointChannelMessages(id),
		bucket:  "post " + id,
		visible: true,
	}
}

// write sends a message, and again as plain text if its content is refused.
func (s *service) write(ctx context.Context, r request, m message, plain string) (string, error) {
	r.body = m
	a, err := s.call(ctx, r)
	if (a.Code == discordgo.ErrCodeInvalidFormBody || a.Code == discordgo.ErrCodeCannotSendEmptyMessage) &&
		plain != m.Content {
		m.Content = plain
		r.body = m
		a, err = s.call(ctx, r)
	}
	return a.ID, err
}

// resolve returns the id of the channel to post in.
func (s *service) resolve(ctx context.Context, to chat.Address) (string, error) {
	user, person := strings.CutPrefix(to.To, personPrefix)
	if !person {
		return cmp.Or(to.Thread, to.To), nil
	}
	known, ok := s.private.Load(user)
	if ok {
		return known.(string), nil
	}
	opened, err := s.call(ctx, request{
		method: http.MethodPost, url: discordgo.EndpointUserChannels("@me"), bucket: "private",
		body: map[string]string{"recipient_id": user},
	})
	if err == nil {
		s.private.Store(user, opened.ID)
	}
	return opened.ID, err
}
