package acp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

var errDisconnected = errors.New("the agent closed its output")

// conn is a JSON-RPC connection to an agent.
//
// The SDK matches responses to calls and serves the agent's requests, but it
// does not read the agent's output itself: it hangs up on a long line or a
// backlog of notifications. conn reads the output, handles updates in place and
// passes the rest on.
type conn struct {
	rpc   *sdk.Connection
	toRPC *io.PipeWriter

	// turn is the prompt in progress. Updates outside one are not its output.
	turn atomic.Pointer[activeTurn]
	// recorder is that of the turn in progress, from before its prompt.
	recorder atomic.Pointer[recorder]
	// gone is closed once all the agent's output has been handled.
	gone chan struct{}
	// responded says that a response was read since the latest call began.
	responded atomic.Bool
	// noise is the latest text in the output that was no protocol message.
	noise atomic.Pointer[string]
}

func connect(stdin io.Writer) *conn {
	fromConn, toRPC := io.Pipe()
	c := &conn{toRPC: toRPC, gone: make(chan struct{})}
	c.rpc = sdk.NewConnection(c.serve, forgivingWriter{stdin}, fromConn)
	c.rpc.SetLogger(slog.New(slog.DiscardHandler))
	return c
}

// close ends pending calls. Output is still drained, so that the agent does
// not block on a full pipe while it shuts down.
func (c *conn) close() {
	_ = c.toRPC.Close() // Closing a pipe cannot fail.
}

// forgivingWriter hides write errors. They mean that the agent has died, which
// the end of its output reports too, and only after its last words.
type forgivingWriter struct{ w io.Writer }

func (f forgivingWriter) Write(p []byte) (int, error) {
	_, _ = f.w.Write(p)
	return len(p), nil
}

func (c *conn) read(stdout io.Reader) {
	defer close(c.gone)
	lines := newLineReader(stdout)
	splitter := splitter{onMessage: c.route, onNoise: c.logNoise}
	for {
		line, shortened, err := lines.next()
		splitter.split(line, shortened)
		if err != nil {
			return
		}
	}
}

func (c *conn) logNoise(text string) {
	line := oneLine(text, maxTitleBytes)
	if line != "" {
		c.noise.Store(&line)
	}
	rec := c.recorder.Load()
	if rec != nil {
		rec.noise(text)
	}
}

// route handles one message, whose JSON is line.
func (c *conn) route(m *message, line []byte) {
	turn := c.turn.Load()
	switch {
	case m.Method == "":
		c.responded.Store(true)
		c.forward(line)
	case m.hasID():
		if m.shortened && turn != nil {
			turn.noteShortened(m.Params.ToolCall.ID)
		}
		c.forward(line)
	case m.Method == sdk.ProtocolMethodCancelRequest:
		c.forward(line)
	case m.Method == sdk.ClientMethodSessionUpdate && turn != nil && turn.session.id == m.Params.SessionID:
		m.Params.Update.shortened = m.shortened
		turn.update(&m.Params.Update)
	}
}

func (c *conn) forward(line []byte) {
	// These fail only after close, when nobody is listening.
	_, _ = c.toRPC.Write(line)
	_, _ = c.toRPC.Write([]byte{'\n'})
}

// serve answers a request from the agent. Errand offers no files or terminals,
// so the agent has only permission to ask for.
func (c *conn) serve(ctx context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	request, ok := decode[permissionRequest](params)
	if !ok {
		return nil, sdk.NewInvalidParams(nil)
	}
	outcome := sdk.NewRequestPermissionOutcomeCancelled()
	t := c.turn.Load()
	if t != nil {
		outcome = t.requestPermission(ctx, &request)
	}
	return sdk.RequestPermissionResponse{Outcome: outcome}, nil
}

type reply[T any] struct {
	value T
	err   error
}

// call sends a request and returns where its one reply will arrive. It does
// not block, even if the agent reads nothing.
func call[T any](c *conn, method string, params any) <-chan reply[T] {
	c.responded.Store(false)
	response := make(chan reply[T], 1)
	go func() {
		value, err := sdk.SendRequest[T](c.rpc, context.Background(), method, params)
		response <- reply[T]{value, err}
	}()

	result := make(chan reply[T], 1)
	go func() {
		select {
		case r := <-response:
			result <- r
		case <-c.gone:
			result <- lastReply(c, response)
		}
	}()
	return result
}

// lastReply settles a call to an agent that has gone. If it responded just
// before it left, the response is still on its way through the SDK.
func lastReply[T any](c *conn, response <-chan reply[T]) reply[T] {
	if c.responded.Load() {
		select {
		case r := <-response:
			return r
		case <-time.After(cancelGrace): // It responded to some other id.
		}
	}
	return reply[T]{err: errDisconnected}
}
