package fakediscord

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

const (
	guildMessages  = 1 << 9
	directMessages = 1 << 12
	messageContent = 1 << 15
)

const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opHeartbeatAck   = 11
)

// resumePath is the only place where a session can be resumed.
const resumePath = "/resume"

type socket struct {
	*websocket.Conn
	canResume bool
}

// write is called with Fake.mu held. A socket that fails is closed, which its reader
// notices.
func (s *socket) write(v object) {
	_ = s.SetWriteDeadline(time.Now().Add(10 * time.Second))
	if s.WriteJSON(v) != nil {
		_ = s.Close()
	}
}

func (s *socket) refuse(code int, reason string) {
	_ = s.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason))
}

// session outlives its socket, unless that is closed in the ordinary way.
type session struct {
	intents int
	events  []object
	on      *socket
}

func (s *session) dispatch(kind string, data any) {
	event := object{"op": opDispatch, "s": len(s.events) + 1, "t": kind, "d": data}
	s.events = append(s.events, event)
	if s.on != nil {
		s.on.write(event)
	}
}

func (f *Fake) dispatch(kind string, intents int, data any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.intents&intents == intents {
			s.dispatch(kind, data)
		}
	}
}

// Listening is as in fakechat.Fake.
func (f *Fake) Listening() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.on != nil {
			return true
		}
	}
	return false
}

// Disconnect cuts every socket. Their sessions can be resumed.
func (f *Fake) Disconnect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.sockets {
		_ = s.Close()
	}
	for _, s := range f.sessions {
		s.on = nil
	}
}

// Expire cuts every socket, and forgets every session.
func (f *Fake) Expire() {
	f.mu.Lock()
	clear(f.sessions)
	f.mu.Unlock()
	f.Disconnect()
}

// DenyContent turns off the privileged Message Content intent.
func (f *Fake) DenyContent() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.denyContent = true
}

// Interrupt answers the next handshake with a request to reconnect.
func (f *Fake) Interrupt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interrupt = true
}

type greeting struct {
	Token     string
	Intents   int
	SessionID string `json:"session_id"`
	Seq       int
}

func (f *Fake) serveSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	s := &socket{conn, strings.HasPrefix(r.URL.Path, resumePath)}
	f.mu.Lock()
	f.sockets[s] = true
	s.write(object{"op": opHello, "d": object{"heartbeat_interval": 41250}})
	f.mu.Unlock()
	for err == nil {
		err = f.receive(s)
	}
	_ = s.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.sockets, s)
	for id, session := range f.sessions {
		if session.on != s {
			continue
		}
		session.on = nil
		if websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseGoingAway) {
			delete(f.sessions, id)
		}
	}
}

func (f *Fake) receive(s *socket) error {
	var packet struct {
		Op int
		D  json.RawMessage
	}
	if err := s.ReadJSON(&packet); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var g greeting
	switch {
	case packet.Op == opHeartbeat:
		s.write(object{"op": opHeartbeatAck})
	case packet.Op != opIdentify && packet.Op != opResume:
		s.refuse(4001, "Unknown opcode.")
	case json.Unmarshal(packet.D, &g) != nil:
		s.refuse(4002, "Error while decoding payload.")
	case strings.TrimPrefix(g.Token, "Bot ") != token:
		s.refuse(4004, "Authentication failed.")
	case f.interrupt:
		f.interrupt = false
		s.write(object{"op": opReconnect})
	case packet.Op == opResume:
		session := f.sessions[g.SessionID]
		if session == nil || !s.canResume || g.Seq > len(session.events) {
			s.write(object{"op": opInvalidSession, "d": false})
			break
		}
		session.on = s
		for _, event := range session.events[g.Seq:] {
			s.write(event)
		}
		session.dispatch("RESUMED", object{})
	case f.denyContent && g.Intents&messageContent != 0:
		s.refuse(4014, "Disallowed intent(s).")
	default:
		id := f.newID()
		f.sessions[id] = &session{intents: g.Intents, on: s}
		f.sessions[id].dispatch("READY", object{
			"v": 9, "session_id": id, "user": user(BotID), "guilds": []object{},
			"resume_gateway_url": "ws://" + f.server.Listener.Addr().String() + resumePath,
		})
	}
	return nil
}
