package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/google/uuid"
)

func init() { register("agents", (*bench).agents) }

// agents gives both gateways the same frames of OpenClaw's protocol, and the same model.
func (b *bench) agents(ctx context.Context) error {
	model := instantModel()
	defer model.Close()
	_, root, err := b.newErrand()
	if err == nil {
		err = os.WriteFile(filepath.Join(root, "errand.toml"), []byte(modelConfig(model.URL, atOnce)), 0o600)
	}
	if err != nil {
		return err
	}
	d, err := b.runErrand(ctx, root)
	if err != nil {
		return err
	}
	runs := 2000 * *scale
	ours, err := agentRate(ctx, d, runs)
	d.stop()
	if err != nil {
		return err
	}
	measure := fmt.Sprintf("%s agent runs with an instant model, %d at a time", count(runs), atOnce)
	if *alone {
		b.note(measure, perSecond(ours))
		return nil
	}

	if d, err = runOpenClaw(ctx, filepath.Join(b.dir, "openclaw-agents"), model.URL); err != nil {
		return err
	}
	defer d.stop()
	runs = 48 * *scale
	theirs, err := agentRate(ctx, d, runs)
	if err == nil {
		b.compare(measure, perSecond(ours), fmt.Sprintf("OpenClaw %s, over %d runs", perSecond(theirs), runs),
			ours/theirs, 250)
	}
	return err
}

// instantModel answers "done" in OpenAI's format. It parses nothing, since it shares the cores.
func instantModel() *httptest.Server {
	const chunk = `data: {"id":"1","object":"chat.completion.chunk","model":"m","choices":[{"index":0,%s}]%s}` + "\n\n"
	answer := fmt.Sprintf(chunk, `"delta":{"role":"assistant","content":"done"}`, "") +
		fmt.Sprintf(chunk, `"delta":{},"finish_reason":"stop"`,
			`,"usage":{"prompt_tokens":9,"completion_tokens":1,"total_tokens":10}`) +
		"data: [DONE]\n\n"
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, answer)
	}))
}

// agentRate returns how many runs a second a gateway does, each in a new session, after a few
// that warm it up.
func agentRate(ctx context.Context, d daemon, runs int) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, "ws://"+d.address, nil) //nolint:bodyclose // The library owns the body.
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	if _, _, err := conn.Read(ctx); err != nil { // The challenge.
		return 0, err
	}
	err = conn.Write(ctx, websocket.MessageText, fmt.Appendf(nil, connectFrame, d.token))
	if err == nil {
		_, err = nextResponse(ctx, conn)
	}
	if err == nil {
		err = runAgents(ctx, conn, 2*atOnce)
	}
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = runAgents(ctx, conn, runs)
	return float64(runs) / time.Since(start).Seconds(), err
}

const (
	connectFrame = `{"type":"req","id":"0","method":"connect","params":{"minProtocol":4,"maxProtocol":4,` +
		`"role":"operator","scopes":["operator.admin"],` +
		`"client":{"id":"gateway-client","version":"1","platform":"linux","mode":"backend"},"auth":{"token":%q}}}`
	agentFrame = `{"type":"req","id":"%[1]s","method":"agent","params":{"message":"Say done.","agentId":"main",` +
		`"sessionKey":"agent:main:%[1]s",` +
		`"deliver":false,"idempotencyKey":"%[1]s"}}`
)

// runAgents keeps atOnce runs going until n have answered.
func runAgents(ctx context.Context, conn *websocket.Conn, n int) error {
	for sent, done := 0, 0; done < n; {
		for ; sent < min(n, done+atOnce); sent++ {
			if err := conn.Write(ctx, websocket.MessageText,
				fmt.Appendf(nil, agentFrame, uuid.NewString())); err != nil {
				return err
			}
		}
		answer, err := nextResponse(ctx, conn)
		switch {
		case err != nil:
			return err
		case answer.Status == "accepted":
		case len(answer.Result.Payloads) == 1 && answer.Result.Payloads[0].Text == "done":
			done++
		default:
			return fmt.Errorf("a run ended as %+v", answer)
		}
	}
	return nil
}

type response struct {
	Status string
	Result struct{ Payloads []struct{ Text string } }
}

// nextResponse passes over events.
func nextResponse(ctx context.Context, conn *websocket.Conn) (r response, err error) {
	for {
		var frame struct {
			Type           string
			OK             bool
			Payload, Error json.RawMessage
		}
		err := wsjson.Read(ctx, conn, &frame)
		switch {
		case err != nil:
			return r, err
		case frame.Type != "res":
		case !frame.OK:
			return r, fmt.Errorf("the gateway refused a request: %s", frame.Error)
		default:
			err := json.Unmarshal(frame.Payload, &r)
			return r, err
		}
	}
}
