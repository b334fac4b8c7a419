package acp

import (
	"context"
	"encoding/json"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand-run/errand/internal/util/pace"
)

const (
	steeringMethod = "_session/steering"
	// steeringMeta keeps an agent that is idle from starting a turn of its own, which nobody would follow.
	steeringMeta = `{"steering":{"idleBehavior":"promptRequired"}}`
	// steeringPause is the time between two offers of a reply to an agent that has not begun its turn yet.
	steeringPause = 250 * time.Millisecond
)

// Reply is a message for an agent that is at work.
type Reply struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

type steeringRequest struct {
	SessionID sdk.SessionId      `json:"sessionId"`
	Prompt    []sdk.ContentBlock `json:"prompt"`
	Meta      json.RawMessage    `json:"_meta"`
}

// steer gives the agent a turn's replies, in order, until stop is called or it refuses one.
func (s *session) steer(t Turn, rec *recorder) (stop func()) {
	if !s.steerable || t.Replies == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-ctx.Done():
				return
			case reply := <-t.Replies:
				if !s.inject(ctx, reply.Text) {
					return
				}
				rec.note("reply", reply.Text)
				rec.prompt(reply.Text)
				t.OnReply(reply.ID)
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

// inject reports whether the agent has taken a message into its turn. ctx ends with that turn.
func (s *session) inject(ctx context.Context, text string) bool {
	type result struct {
		Outcome string `json:"outcome"`
	}
	request := steeringRequest{s.id, []sdk.ContentBlock{sdk.TextBlock(text)}, json.RawMessage(steeringMeta)}
	for ctx.Err() == nil {
		response := call[result](s.conn, steeringMethod, request)
		var r reply[result]
		select {
		case r = <-response:
		case <-ctx.Done():
			select { // Its answer may come just after the turn's.
			case r = <-response:
			case <-time.After(cancelGrace):
			}
		}
		if r.value.Outcome != "promptRequired" {
			return r.value.Outcome == "injected"
		}
		pace.Sleep(ctx, steeringPause)
	}
	return false
}
