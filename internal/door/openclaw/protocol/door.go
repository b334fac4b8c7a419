// Package protocol is a door onto the service that speaks version 4 of OpenClaw's gateway
// protocol, so that OpenClaw's CLI and the scripts written for it work with errand.
//
// It differs from OpenClaw's own gateway in these:
//
//   - The token alone decides, whatever scopes a client asks for. operator.write needs admin, since a turn can run
//     commands.
//   - tasks.list is in order of creation, and cron.list oldest first, unless sortBy is given.
//   - tasks.cancel waits 3 seconds for the end. If the task is still running then, the cancel is stored all the
//     same.
//   - tasks.history has messages only for built-in agents, and cron.runs for all jobs looks at the newest 10,000.
//   - A run survives a restart, and its idempotency key lasts as long as its task. Its delivery follows the answer.
//   - The parameters to and channel need deliver, and never choose the session. sessionId is refused.
//   - chat.abort stops only the runs that are tasks.
//   - set-heartbeats outlasts a restart, as the file heartbeats.off in the state root.
//   - health and status list no channels, recent sessions, queued events or presence.
package protocol

import (
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/errand-run/errand/internal/service"
)

// The limits of a connection.
const (
	maxHandshake = 64 << 10
	// maxFrame has room for the largest prompt, however it is escaped.
	maxFrame    = 8 << 20
	maxID       = 256
	maxInFlight = 32

	handshakeTimeout = 10 * time.Second
	// writeTimeout is how long a client has to take each frame. Nothing is buffered for it.
	writeTimeout = 10 * time.Second
	tickEvery    = 10 * time.Second
)

// Door takes WebSocket connections on the path /.
type Door struct {
	service *service.Service
	refresh func()
	opened  time.Time
	methods map[string]method
}

// New returns a door. refresh picks up edits to the config, and is called before each request.
func New(s *service.Service, refresh func()) *Door {
	d := &Door{service: s, refresh: refresh, opened: time.Now()}
	d.methods = d.allMethods()
	return d
}

// Serves reports whether a request asks for the protocol.
func (*Door) Serves(req *http.Request) bool {
	return req.URL.Path == "/" && strings.EqualFold(req.Header.Get("Upgrade"), "websocket")
}

func (d *Door) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	// With no options, this refuses a page from another origin.
	socket, err := websocket.Accept(w, req, nil)
	if err != nil {
		return // It has answered.
	}
	defer func() { _ = socket.CloseNow() }()
	(&conn{Door: d, socket: socket}).serve(req.Context())
}
