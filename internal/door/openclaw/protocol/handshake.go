package protocol

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
)

const (
	version     = 4
	firstMethod = "connect"
)

// connectParams leaves out what a client says about itself: only its token counts.
type connectParams struct {
	MinProtocol int    `json:"minProtocol"`
	MaxProtocol int    `json:"maxProtocol"`
	Role        string `json:"role"`
	Auth        struct {
		Token    string `json:"token"`
		Password string `json:"password"`
	} `json:"auth"`
}

type hello struct {
	Type     string `json:"type"`
	Protocol int    `json:"protocol"`
	Server   struct {
		Version string `json:"version"`
		ConnID  string `json:"connId"`
	} `json:"server"`
	Features struct {
		Methods []string `json:"methods"`
		Events  []string `json:"events"`
	} `json:"features"`
	Snapshot struct {
		Presence     emptyList `json:"presence"`
		Health       struct{}  `json:"health"`
		StateVersion struct {
			Presence int `json:"presence"`
			Health   int `json:"health"`
		} `json:"stateVersion"`
		UptimeMs int64 `json:"uptimeMs"`
	} `json:"snapshot"`
	Auth struct {
		Role   string  `json:"role"`
		Scopes []scope `json:"scopes"`
	} `json:"auth"`
	Policy struct {
		MaxPayload       int   `json:"maxPayload"`
		MaxBufferedBytes int   `json:"maxBufferedBytes"`
		TickIntervalMs   int64 `json:"tickIntervalMs"`
	} `json:"policy"`
}

// handshake authenticates a client, and returns its token's context with the id of the last event before its
// greeting. leave is nil if it was refused.
func (c *conn) handshake(ctx context.Context) (_ context.Context, leave context.CancelFunc, lastEvent int64) {
	c.socket.SetReadLimit(maxHandshake)
	c.send(event{
		Type:    "event",
		Event:   "connect.challenge",
		Payload: timestamp{uuid.NewString(), c.service.Ledger.Now()},
	})
	late := time.AfterFunc(handshakeTimeout, func() { c.close(websocket.StatusPolicyViolation, "handshake timeout") })
	req, err := c.read(ctx)
	late.Stop()
	if err != nil && !isFailure(err) {
		return nil, nil, 0
	}
	if ctx, leave, err = c.authenticate(ctx, req); err == nil {
		if lastEvent, err = c.service.Ledger.LastEventID(ctx); err == nil {
			c.reply(req.ID, c.greet(ctx), nil)
			return ctx, leave, lastEvent
		}
		leave()
	}
	c.reply(req.ID, nil, err)
	f := failureOf(err)
	switch {
	case f.Details.Code == protocolMismatch:
		c.close(websocket.StatusProtocolError, "protocol mismatch")
	case f.Details.Code != "":
		c.close(websocket.StatusPolicyViolation, "unauthorized")
	case f.Code == codeInvalid:
		c.close(websocket.StatusPolicyViolation, "invalid handshake")
	default:
		c.close(websocket.StatusInternalError, "the ledger cannot be read")
	}
	return nil, nil, 0
}

func (c *conn) authenticate(ctx context.Context, req request) (context.Context, context.CancelFunc, error) {
	var p connectParams
	switch {
	case req.Type != "req" || req.Method != firstMethod || json.Unmarshal(req.Params, &p) != nil:
		return nil, nil, refusal("invalid handshake: the first request must be connect, with its params")
	case p.MinProtocol > version || p.MaxProtocol < version:
		return nil, nil, refusal("protocol mismatch: errand speaks version %d", version).with(details{
			Code:             protocolMismatch,
			ExpectedProtocol: version,
		})
	case cmp.Or(p.Role, "operator") != "operator":
		return nil, nil, refusal("invalid handshake: errand has only the role operator")
	}
	secret, why := cmp.Or(p.Auth.Token, p.Auth.Password), "AUTH_TOKEN_MISMATCH"
	if secret == "" {
		why = "AUTH_TOKEN_MISSING"
	}
	ctx, leave, err := c.service.Authenticate(ctx, secret)
	if api.HasCode(err, api.CodeUnauthorized) {
		err = refusal("unauthorized: %v", err).with(details{Code: why})
	}
	return ctx, leave, err
}

func (c *conn) greet(ctx context.Context) hello {
	h := hello{Type: "hello-ok", Protocol: version}
	h.Server.Version, h.Server.ConnID = c.service.Gateway.Version, uuid.NewString()
	h.Features.Methods = slices.Sorted(maps.Keys(c.methods))
	h.Features.Events = []string{"connect.challenge", "cron", "task", "tick"}
	h.Snapshot.UptimeMs = time.Since(c.opened).Milliseconds()
	h.Auth.Role = "operator"
	h.Auth.Scopes = c.scopesOf(ctx)
	h.Policy.MaxPayload = maxFrame
	h.Policy.MaxBufferedBytes = maxFrame
	h.Policy.TickIntervalMs = tickEvery.Milliseconds()
	return h
}
