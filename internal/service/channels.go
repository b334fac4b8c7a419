package service

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/task"
)

// checkTime bounds a call to a chat service that a person waits for.
const checkTime = 20 * time.Second

// Channels checks each chat account's tokens.
func (s *Service) Channels(ctx context.Context) (api.Channels, error) {
	if err := Authorize(ctx, ReadGateway); err != nil {
		return api.Channels{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	accounts := s.Config().Accounts()
	checked := make([]api.ChatAccount, len(accounts))
	var wg sync.WaitGroup
	for i, a := range accounts {
		wg.Go(func() {
			bot, deaf, err := s.Chats.Check(ctx, a)
			c := api.ChatAccount{
				Channel:      a.Channel,
				AccountID:    cmp.Or(a.ID, "default"),
				OK:           err == nil,
				Bot:          bot,
				NotListening: s.Admission.Line(deaf),
				AllowFrom:    []string{},
			}
			if err != nil {
				c.Error, c.NotListening = s.Admission.Line(err.Error()), ""
			}
			for _, id := range a.AllowFrom {
				c.AllowFrom = append(c.AllowFrom, id.Text)
			}
			checked[i] = c
		})
	}
	wg.Wait()
	return api.Channels{Accounts: checked}, nil
}

// TestChannel sends a message now, and returns where it went.
func (s *Service) TestChannel(ctx context.Context, in api.ChannelTest) (task.Origin, error) {
	if err := Authorize(ctx, ChangeGateway); err != nil {
		return task.Origin{}, err
	}
	if in.Chat == (api.Chat{}) {
		in.Chat = s.Admission.DefaultChat()
	}
	origin, err := s.Admission.ResolveChat(in.Chat)
	if err = cmp.Or(err, input.CheckSize("the text", len(in.Text), input.MaxLabel)); err != nil {
		return origin, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTime)
	defer cancel()
	text := cmp.Or(s.Admission.Line(in.Text), "This is a test message from errand.")
	if err := s.Chats.Send(ctx,
		channel.Message{ID: uuid.NewString(), Origin: origin, Text: text, Form: channel.Plain}); err != nil {
		return origin, &api.Error{
			Status:  http.StatusFailedDependency,
			Code:    api.CodeNotSent,
			Message: "the message was not sent: " + s.Admission.Line(err.Error()),
		}
	}
	return origin, nil
}

// DefaultRoute returns where an agent speaks up when its session has no route, or nil.
func (s *Service) DefaultRoute() *task.Route {
	origin, _ := s.Admission.DefaultOrigin() // Each command that uses it reports the error.
	if origin == nil {
		return nil
	}
	return &task.Route{Origin: *origin}
}
