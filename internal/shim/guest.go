package shim

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/errand-run/errand/internal/external/acp"
)

// guest is the shim that a keeper is serving.
type guest struct {
	*link[toKeeper, toShim]
	asked atomic.Int32
	// open maps the number of each open question to its chan acp.Answer.
	open sync.Map
}

// turn returns a turn whose output and questions go to the shim.
func (g *guest) turn() acp.Turn {
	return acp.Turn{
		Log: writerFunc(func(p []byte) (int, error) {
			g.send(toShim{Log: p})
			return len(p), nil
		}),
		Transcript: writerFunc(func(p []byte) (int, error) {
			g.send(toShim{Transcript: p})
			return len(p), nil
		}),
		OnTool:  func(tool acp.ToolUse) { g.send(toShim{Tool: new(toolUse(tool))}) },
		OnState: func(state acp.State) { g.send(toShim{State: &state}) },
		Ask:     g.ask,
	}
}

func (g *guest) ask(ctx context.Context, p acp.Permission) acp.Answer {
	number, answered := int(g.asked.Add(1)), make(chan acp.Answer, 1)
	g.open.Store(number, answered)
	defer g.open.Delete(number)
	g.send(toShim{Ask: &question{Number: number, Title: p.Title}})
	select {
	case answer := <-answered:
		return answer
	case <-ctx.Done():
		g.send(toShim{Withdraw: number})
		return acp.Answer{Decision: acp.Cancelled}
	}
}

// listen takes the shim's messages until it releases the agent, or stops the task
// by its word or by its death.
func (g *guest) listen(stop context.CancelCauseFunc, released chan<- struct{}) {
	for {
		m, err := g.receive()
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
		case m.Answer != nil:
			answered, ok := g.open.LoadAndDelete(m.Answer.Number)
			if ok {
				answered.(chan acp.Answer) <- acp.Answer{Decision: m.Answer.Decision, Reason: m.Answer.Reason}
			}
		}
	}
}
