package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"github.com/errand-run/errand/internal/util/pace"
)

// This file speaks the protocol of Discord's gateway. The library's client cannot be told where to
// resume a session, and hides why a socket was closed.

// The opcodes.
const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
)

// maxPacket is far above the largest event, which describes a whole server.
const maxPacket = 64 << 20

type packet struct {
	Op       int             `json:"op"`
	Data     json.RawMessage `json:"d"`
	Sequence int64           `json:"s,omitempty"`
	Event    string          `json:"t,omitempty"`
}

// gatewaySession outlives its socket. When it is resumed on another, Discord sends what was missed.
type gatewaySession struct {
	ID        string `json:"session_id"`
	ResumeURL string `json:"resume_gateway_url"`
	Bot       user   `json:"user"`
}

// socket is one connection to the gateway.
type socket struct {
	conn    *websocket.Conn
	writing sync.Mutex
	// sequence numbers the session's last event.
	sequence *atomic.Int64
	// began is set once a new session has begun on it, and working once any has begun or been resumed.
	began, working bool
}

func send[T any](s *socket, op int, data T) error {
	raw, err := json.Marshal(data)
	s.writing.Lock()
	defer s.writing.Unlock()
	return cmp.Or(err, s.conn.SetWriteDeadline(time.Now().Add(callTimeout)),
		s.conn.WriteJSON(packet{Op: op, Data: raw}))
}

func (s *socket) read(within time.Duration) (p packet, err error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(within)); err != nil {
		return p, err
	}
	err = s.conn.ReadJSON(&p)
	return p, err
}

func (s *socket) beat() error {
	var last *int64 // It is null before the first event.
	sequence := s.sequence.Load()
	if sequence != 0 {
		last = &sequence
	}
	return send(s, opHeartbeat, last)
}

// keepBeating sends heartbeats until ctx ends. Discord asks that the first come at a random time.
func (s *socket) keepBeating(ctx context.Context, every time.Duration) {
	wait := rand.N(every) //nolint:gosec // It only spreads the load.
	for pace.Sleep(ctx, wait) && s.beat() == nil {
		wait = every
	}
}

// dial connects to where the session can be resumed, or else to the gateway's usual address.
func (l *listener) dial(ctx context.Context) (*websocket.Conn, error) {
	address := l.session.ResumeURL
	if address == "" {
		usual, err := l.call(ctx, request{method: http.MethodGet, url: discordgo.EndpointGateway})
		if err != nil {
			return nil, err
		}
		address = usual.URL
	}
	dialer := websocket.Dialer{Proxy: http.ProxyFromEnvironment, HandshakeTimeout: l.handshake}
	address = strings.TrimSuffix(address, "/") + "/?encoding=json&v=" + discordgo.APIVersion
	conn, _, err := dialer.DialContext(ctx, address, nil) //nolint:bodyclose // The library does.
	if err != nil {
		l.session.ResumeURL = "" // That host may be gone for good.
	}
	return conn, err
}

// connect opens a socket, and returns when that has ended. began is set if a new session began on it.
func (l *listener) connect(ctx context.Context) (began bool, err error) {
	conn, err := l.dial(ctx)
	if err != nil {
		return false, err
	}
	conn.SetReadLimit(maxPacket)
	open, cut := context.WithCancel(ctx)
	defer cut()
	context.AfterFunc(open, func() { _ = conn.Close() }) // To close it in the ordinary way would end the session.

	s := &socket{conn: conn, sequence: &l.sequence}
	every, err := l.greet(s)
	if err != nil {
		return false, err
	}
	go s.keepBeating(open, every)
	for err == nil {
		silence := l.handshake
		if s.working {
			silence = 2 * every // Discord answers each heartbeat.
		}
		var p packet
		if p, err = s.read(silence); err == nil {
			err = l.handlePacket(ctx, s, p)
		}
	}
	if websocket.IsCloseError(err, 4007, 4009) { // The session cannot be resumed.
		l.session = gatewaySession{}
	}
	if s.working && fatal(err) == nil {
		return s.began, errDropped
	}
	return s.began, err
}

// greet begins or resumes a session, and returns the time between heartbeats.
func (l *listener) greet(s *socket) (every time.Duration, err error) {
	p, err := s.read(l.handshake)
	if err != nil {
		return 0, err
	}
	var hello struct {
		Milliseconds float64 `json:"heartbeat_interval"`
	}
	if p.Op != opHello || json.Unmarshal(p.Data, &hello) != nil || hello.Milliseconds < 1 {
		return 0, fmt.Errorf("it began with the opcode %d, and no time between heartbeats", p.Op)
	}
	every = time.Duration(hello.Milliseconds) * time.Millisecond
	if l.session.ID != "" {
		return every, send(s, opResume, struct {
			Token     string `json:"token"`
			SessionID string `json:"session_id"`
			Sequence  int64  `json:"seq"`
		}{l.token, l.session.ID, l.sequence.Load()})
	}
	l.sequence.Store(0)
	return every, send(s, opIdentify, struct {
		Token      string            `json:"token"`
		Intents    discordgo.Intent  `json:"intents"`
		Properties map[string]string `json:"properties"`
	}{l.token, intents, map[string]string{"os": runtime.GOOS, "browser": "errand", "device": "errand"}})
}

// handlePacket returns an error if the socket has no more use.
func (l *listener) handlePacket(ctx context.Context, s *socket, p packet) error {
	switch p.Op {
	case opHeartbeat:
		return s.beat()
	case opReconnect:
		return errors.New("it asked for a new connection")
	case opInvalidSession:
		if string(p.Data) != "true" { // That would mean that it can still be resumed.
			l.session = gatewaySession{}
		}
		return errors.New("it refused the session")
	case opDispatch:
		s.began = s.began || p.Event == "READY"
		s.working = s.working || s.began || p.Event == "RESUMED"
		l.sequence.Store(p.Sequence)
		if err := l.handleEvent(ctx, p); err != nil {
			l.log.Warn("an event from Discord could not be read, and is skipped", "event", p.Event, "cause", err)
		}
	}
	return nil
}
