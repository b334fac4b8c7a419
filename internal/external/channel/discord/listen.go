package discord

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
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

// retryBackoff spaces the tries of a connection, a call or a handler that keeps failing.
var retryBackoff = pace.Backoff{First: 100 * time.Millisecond, Max: 5 * time.Second}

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
	me      atomic.Pointer[discordgo.User]
	queue   chan func() error
	session *gatewaySession
}

// gatewaySession is a session on the gateway. The library resumes it on each new socket, and
// Discord then sends what was missed.
type gatewaySession struct {
	*discordgo.Session
	// Since the socket was opened, Discord has begun a session, or resumed one.
	begun, resumed atomic.Bool
}

// notifyingConn tells when the library closes a socket. Its Disconnect event does not say
// which, and can come twice.
type notifyingConn struct {
	net.Conn
	closed func()
}

func (w notifyingConn) Close() error {
	defer w.closed()
	return w.Conn.Close()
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
	backoff := retryBackoff
	for {
		if l.session == nil {
			l.session = l.newGatewaySession(ctx)
		}
		used := l.session
		err := l.connect(ctx)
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
				plain.Cut(plain.Line(s.secrets.Hide(causeOf(err))), maxCause))
		}
		if limit, ok := errors.AsType[*discordgo.RateLimitError](err); ok {
			wait = max(wait, limit.RetryAfter)
		}
		if used.begun.Load() && sessions.Wait(ctx, "") != nil || !pace.Sleep(ctx, wait) {
			return nil
		}
	}
}

func (l *listener) newGatewaySession(ctx context.Context) *gatewaySession {
	k := &gatewaySession{Session: l.newSession()}
	k.Identify.Intents, k.SyncEvents, k.StateEnabled = intents, true, false
	k.Client = (&requestTransport{baseURL: l.baseURL}).client()
	k.Client.Timeout = callTimeout
	k.AddHandler(func(_ *discordgo.Session, event any) {
		switch event := event.(type) {
		case *discordgo.Ready:
			l.me.Store(event.User)
			k.begun.Store(true)
			if memory, ok := l.handler.(chat.Memory); ok {
				l.enqueue(ctx, func() error { return l.catchUp(ctx, memory) })
			}
		case *discordgo.Resumed:
			k.resumed.Store(true)
		case *discordgo.MessageCreate:
			m, ok := incoming(event.Message, l.me.Load())
			if ok {
				l.enqueue(ctx, func() error { return l.handler.Message(ctx, m) })
			}
		case *discordgo.InteractionCreate:
			l.press(ctx, event.Interaction)
		}
	})
	return k
}

// connect opens a socket, and returns when that has ended. It drops a session that cannot be resumed.
func (l *listener) connect(ctx context.Context) error {
	k := l.session
	k.begun.Store(false)
	k.resumed.Store(false)
	// The library takes no context, so its socket is closed from under it.
	socket, cut := context.WithCancel(ctx)
	defer cut()
	k.Dialer = &websocket.Dialer{
		Proxy: http.ProxyFromEnvironment,
		NetDialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(socket, network, address)
			if err != nil {
				return nil, err
			}
			context.AfterFunc(socket, func() { conn.Close() })
			return notifyingConn{conn, cut}, nil
		},
	}
	opened := make(chan error, 1)
	go func() { opened <- k.Open() }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(l.handshake):
		// Open never returns if Discord asks for a reconnection during the handshake.
		l.session = nil
		return context.DeadlineExceeded
	case err := <-opened:
		if err != nil {
			if websocket.IsCloseError(err, 4007, 4009) { // The session cannot be resumed.
				l.session = nil
			}
			return err
		}
	}
	<-socket.Done()
	if !k.begun.Load() && !k.resumed.Load() {
		// The library tells why a socket was closed only in a handshake, so make a new one.
		l.session = nil
		return errors.New("the connection was closed before a session began")
	}
	return errDropped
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
	backoff := retryBackoff
	for ctx.Err() == nil {
		err := job()
		if err == nil {
			return
		}
		pause := backoff.Next()
		if pace.Sleep(ctx, pause) && pause < backoff.Max {
			l.log.Warn("cannot take a message from Discord; trying again", "cause", l.secrets.Hide(err.Error()))
		}
	}
}
