package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	// backlog is how many events may wait for the handler before the socket does.
	backlog = 1024

	intents = discordgo.IntentGuilds | discordgo.IntentGuildMessages | discordgo.IntentDirectMessages |
		discordgo.IntentMessageContent
)

// errDropped is the end of a connection that worked. Discord ends connections routinely.
var errDropped = errors.New("the connection was closed")

// listener is one call of Listen.
type listener struct {
	*service
	handler chat.Handler
	queue   chan func() error
	// session is the zero value while there is none to resume. sequence numbers its last event.
	session  gatewaySession
	sequence atomic.Int64
}

func (s *service) Listen(ctx context.Context, h chat.Handler) error {
	l := &listener{service: s, handler: h, queue: make(chan func() error, backlog)}
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	worker.Go(func() { l.work(ctx) })

	// Discord resets the token of a bot that begins a thousand sessions in a day.
	sessions := pace.New(90*time.Second, 20)
	backoff := chat.Backoff
	for {
		began, err := l.connect(ctx)
		if ctx.Err() != nil {
			return nil
		}
		f := fatal(err)
		if f != nil {
			return f
		}
		dropped := errors.Is(err, errDropped)
		if dropped {
			backoff.Reset()
		}
		wait := backoff.Next()
		if !dropped && wait < backoff.Max { // An outage is not worth a line every few seconds.
			s.log.Warn("cannot connect to Discord; trying again", "cause",
				plain.Cut(plain.Line(s.secrets.Hide(chat.WhyNoAnswer(err))), maxCause))
		}
		if limit, ok := errors.AsType[*channel.Failure](err); ok {
			wait = max(wait, limit.RetryAfter)
		}
		if began && sessions.Wait(ctx, "") != nil || !pace.Sleep(ctx, wait) {
			return nil
		}
	}
}

// handleEvent queues the work that an event calls for.
func (l *listener) handleEvent(ctx context.Context, p packet) error {
	switch p.Event {
	case "READY":
		if err := json.Unmarshal(p.Data, &l.session); err != nil {
			return err
		}
		if memory, ok := l.handler.(chat.Memory); ok {
			me := l.session.Bot
			l.enqueue(ctx, func() error { return l.catchUp(ctx, memory, me) })
		}
	case "MESSAGE_CREATE":
		var m received
		if err := json.Unmarshal(p.Data, &m); err != nil {
			return err
		}
		in, ok := l.incoming(m, l.session.Bot)
		if ok {
			l.enqueue(ctx, func() error { return l.handler.Message(ctx, in) })
		}
	case "INTERACTION_CREATE":
		var i interaction
		if err := json.Unmarshal(p.Data, &i); err != nil {
			return err
		}
		l.press(ctx, i)
	}
	return nil
}

// fatal returns a failure if Discord closed the socket for good.
func fatal(err error) *channel.Failure {
	closed, ok := errors.AsType[*websocket.CloseError](err)
	if !ok || closed.Code != 4004 && (closed.Code < 4010 || closed.Code > 4014) {
		return nil
	}
	f := &channel.Failure{
		Cause:     fmt.Sprintf("Discord closed the connection with %d, %q", closed.Code, closed.Text),
		Permanent: true,
	}
	switch closed.Code {
	case 4004:
		f.Cause += ": " + tokenAdvice
	case 4014:
		f.Cause += ": turn on Message Content Intent on the Bot page of the developer portal"
	}
	return f
}

func (l *listener) enqueue(ctx context.Context, job func() error) {
	select {
	case l.queue <- job:
	case <-ctx.Done():
	}
}

// work does the jobs in order.
func (l *listener) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case job := <-l.queue:
			l.retryUntilDone(ctx, job)
		}
	}
}

// retryUntilDone repeats a job until it succeeds, since Discord never sends an event again.
func (l *listener) retryUntilDone(ctx context.Context, job func() error) {
	chat.RetryUntilDone(ctx, job, func(err error) {
		l.log.Warn("cannot take a message from Discord; trying again", "cause", l.secrets.Hide(err.Error()))
	})
}
