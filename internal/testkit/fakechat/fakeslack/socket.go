package fakeslack

import (
	"net/http"
	"slices"
	"time"

	"github.com/gorilla/websocket"
)

const pingEvery = 10 * time.Second

type socket struct{ *websocket.Conn }

// write is called with Fake.mu held. A socket that fails is closed, which its reader
// notices.
func (s *socket) write(v object) {
	_ = s.SetWriteDeadline(time.Now().Add(pingEvery))
	if s.WriteJSON(v) != nil {
		_ = s.Close()
	}
}

type envelope struct {
	id, kind string
	payload  object
	tries    int
	on       *socket // where it waits for its acknowledgement, or nil
}

// Listening is as in fakechat.Fake.
func (f *Fake) Listening() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.sockets) > 0
}

// Unacked counts the envelopes that the bot has yet to acknowledge.
func (f *Fake) Unacked() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.unacked)
}

// Disconnect cuts every socket.
func (f *Fake) Disconnect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sockets {
		_ = s.Close()
	}
	f.sockets = nil
}

func (f *Fake) offer(kind string, payload object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unacked = append(f.unacked, &envelope{id: f.newID("e"), kind: kind, payload: payload})
	f.flush()
}

// flush sends what is on no socket to the newest. Slack keeps and repeats only
// events: a press or a command that goes unanswered fails before the person's eyes.
func (f *Fake) flush() {
	f.unacked = slices.DeleteFunc(f.unacked, func(e *envelope) bool {
		return e.on == nil && e.kind != "events_api" && (e.tries > 0 || len(f.sockets) == 0)
	})
	for _, e := range f.unacked {
		if e.on == nil && len(f.sockets) > 0 {
			e.on = f.sockets[len(f.sockets)-1]
			e.on.write(object{"type": e.kind, "envelope_id": e.id, "payload": e.payload, "retry_attempt": e.tries})
			e.tries++
		}
	}
}

func (f *Fake) serveSocket(w http.ResponseWriter, r *http.Request) {
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	s := &socket{conn}
	defer f.leave(s)
	f.mu.Lock()
	f.sockets = append(f.sockets, s)
	s.write(object{"type": "hello", "num_connections": len(f.sockets)})
	f.flush()
	f.mu.Unlock()

	go func() {
		for {
			_ = s.WriteControl(websocket.PingMessage, nil, time.Now().Add(pingEvery))
			select {
			case <-r.Context().Done():
				return
			case <-time.After(pingEvery):
			}
		}
	}()
	for {
		var ack struct {
			ID string `json:"envelope_id"`
		}
		if s.ReadJSON(&ack) != nil {
			return
		}
		f.mu.Lock()
		f.unacked = slices.DeleteFunc(f.unacked, func(e *envelope) bool { return e.id == ack.ID })
		f.mu.Unlock()
	}
}

func (f *Fake) leave(s *socket) {
	_ = s.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sockets = slices.DeleteFunc(f.sockets, func(other *socket) bool { return other == s })
	for _, e := range f.unacked {
		if e.on == s {
			e.on = nil
		}
	}
	f.flush()
}
