package shim

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/errand-run/errand/internal/external/acp"
)

// shimConn is a keeper's connection to the shim that it is serving.
type shimConn struct {
	*link[toKeeper, toShim]
	replies *replyQueue
	asked   atomic.Int32
	// open maps the number of each open question to its chan acp.Answer.
	open sync.Map
}

// turn returns a turn whose output and questions go to the shim.
func (sc *shimConn) turn() acp.Turn {
	return acp.Turn{
		Log: writerFunc(func(p []byte) (int, error) {
			sc.send(toShim{Log: p})
			return len(p), nil
		}),
		Transcript: writerFunc(func(p []byte) (int, error) {
			sc.send(toShim{Transcript: p})
			return len(p), nil
		}),
		OnTool:  func(tool acp.ToolUse) { sc.send(toShim{Tool: new(toolUse(tool))}) },
		OnState: func(state acp.State) { sc.send(toShim{State: &state}) },
		Ask:     sc.ask,
		Replies: sc.replies.waiting,
		OnReply: func(id string) { sc.send(toShim{Replied: id}) },
	}
}

func (sc *shimConn) ask(ctx context.Context, p acp.Permission) acp.Answer {
	number, answered := int(sc.asked.Add(1)), make(chan acp.Answer, 1)
	sc.open.Store(number, answered)
	defer sc.open.Delete(number)
	sc.send(toShim{Ask: &permissionRequest{Number: number, Title: p.Title}})
	select {
	case answer := <-answered:
		return answer
	case <-ctx.Done():
		sc.send(toShim{Withdraw: number})
		return acp.Answer{Decision: acp.Cancelled}
	}
}

// listen takes the shim's messages until it releases the agent. If the shim asks for a stop, or
// dies, listen stops the turn.
func (sc *shimConn) listen(stop context.CancelCauseFunc, released chan<- struct{}) {
	for {
		m, err := sc.receive()
		switch {
		case err != nil, m.Stop == errCancelled.Error():
			stop(errCancelled)
			return
		case m.Stop != "":
			stop(errors.New(m.Stop))
			return
		case m.Release:
			close(released)
			return
		case m.Reply != nil:
			sc.replies.add(*m.Reply)
		case m.Answer != nil:
			answered, ok := sc.open.LoadAndDelete(m.Answer.Number)
			if ok {
				answered.(chan acp.Answer) <- acp.Answer{Decision: m.Answer.Decision, Reason: m.Answer.Reason}
			}
		}
	}
}
