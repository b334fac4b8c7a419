// Package protocol is a door onto the service that speaks version 4 of OpenClaw's gateway
// protocol, so that OpenClaw's CLI and the scripts written for it work with errand.
package protocol

import (
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/errand-run/errand/internal/service"
)

// The limits of a connection. docs/openclaw.md lists them.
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
