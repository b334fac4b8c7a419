package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

type request struct {
	Type   string          `json:"type"`
	ID     string          `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

type response struct {
	Type    string   `json:"type"`
	ID      string   `json:"id"`
	OK      bool     `json:"ok"`
	Payload any      `json:"payload,omitempty"`
	Error   *failure `json:"error,omitempty"`
}

type event struct {
	Type    string `json:"type"`
	Event   string `json:"event"`
	Payload any    `json:"payload"`
	Seq     int64  `json:"seq,omitempty"`
}

type timestamp struct {
	Nonce string    `json:"nonce,omitempty"`
	At    task.Time `json:"ts"`
}

// conn is one client's connection.
type conn struct {
	*Door
	socket *websocket.Conn

	emitting sync.Mutex
	seq      int64
}

func (c *conn) serve(ctx context.Context) {
	ctx, leave, lastEvent := c.handshake(ctx)
	if leave == nil {
		return
	}
	var work sync.WaitGroup
	defer work.Wait()
	defer leave()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), service.ErrRevoked) {
			c.close(websocket.StatusPolicyViolation, "unauthorized: the token was revoked")
		} else {
			c.close(websocket.StatusGoingAway, "the gateway is stopping")
		}
	})()
	work.Go(func() { c.tick(ctx) })
	if service.May(ctx, service.ReadTasks) {
		work.Go(func() { c.followTasks(ctx, lastEvent) })
	}

	c.socket.SetReadLimit(maxFrame)
	slots := make(chan struct{}, maxInFlight)
	for {
		// A read whose context ends drops the socket, with no word of why.
		req, err := c.read(context.WithoutCancel(ctx))
		switch {
		case isFailure(err):
			c.reply(req.ID, nil, err)
			continue
		case err != nil:
			return
		}
		select {
		case slots <- struct{}{}:
			work.Go(func() {
				defer func() { <-slots }()
				c.answer(ctx, req)
			})
		default:
			c.reply(req.ID, nil, &failure{
				Code: codeUnavailable, Retryable: true,
				Message: fmt.Sprintf("this connection has %d requests in flight, which is the limit; "+
					"wait for an answer, or open another", maxInFlight),
			})
		}
	}
}

// read returns the next request. The connection outlives an error that is a *failure.
func (c *conn) read(ctx context.Context) (req request, err error) {
	_, data, err := c.socket.Read(ctx)
	if err != nil {
		return req, err
	}
	err = json.Unmarshal(data, &req)
	if req.ID == "" || len(req.ID) > maxID {
		req = request{ID: "invalid"}
	}
	if err != nil || req.Type != "req" || req.Method == "" {
		return req, refusal(`invalid request frame: it must be a JSON object with the type "req", a method, `+
			`and an id of at most %d bytes`, maxID)
	}
	return req, nil
}

func (c *conn) answer(ctx context.Context, req request) {
	for next := pendingResponse(func() (any, error) { return c.call(ctx, req) }); next != nil && ctx.Err() == nil; {
		payload, err := next()
		if ctx.Err() != nil {
			return // The close says why.
		}
		next = nil
		if first, ok := payload.(accepted); ok && err == nil {
			next = first.final
		}
		c.reply(req.ID, payload, err)
	}
}

func (c *conn) reply(id string, payload any, err error) {
	res := response{Type: "res", ID: id, OK: err == nil, Payload: payload}
	if err != nil {
		res.Error = failureOf(err)
		res.Payload = res.Error.payload
	}
	c.send(res)
}

func (c *conn) send(frame any) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	if wsjson.Write(ctx, c.socket, frame) != nil {
		_ = c.socket.CloseNow() // The client must not go on as if it had missed nothing.
	}
}

func (c *conn) emit(name string, payload any) {
	c.emitting.Lock()
	defer c.emitting.Unlock()
	c.seq++
	c.send(event{Type: "event", Event: name, Payload: payload, Seq: c.seq})
}

func (c *conn) close(code websocket.StatusCode, reason string) { _ = c.socket.Close(code, reason) }

func (c *conn) tick(ctx context.Context) {
	for ticks := time.Tick(tickEvery); ; {
		select {
		case <-ticks:
			c.emit("tick", timestamp{At: c.service.Ledger.Now()})
		case <-ctx.Done():
			return
		}
	}
}
