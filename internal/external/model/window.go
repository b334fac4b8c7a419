package model

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// Ollama, and some other local servers, answer a request that is too long for their context window
// by dropping its oldest messages, with no error. The job is the oldest, so such a reply is worthless.
// The only sign is the count of input tokens, which this file compares with what was sent.

// smallestWindow is the least context that a server is run with.
const smallestWindow = 2048

// window is what a client knows of the model's context.
type window struct {
	// size is in the model's own tokens, and zero until the server has said it or has dropped something.
	size int
	// askedOllama is set once the server has been asked for the size.
	askedOllama bool
	// last is the last request that the model saw whole, and lastCount its tokens as the server counted them.
	last      Request
	lastCount int
	// overestimate is how far RequestTokens is known to be too high for the system prompt and the tools.
	overestimate int
}

// ContextTokens returns the size of the model's context by the measure of RequestTokens, or zero
// if the server has given no sign of it.
func (c *Client) ContextTokens() int {
	if c.window.size == 0 {
		return 0
	}
	return c.window.size + c.window.overestimate
}

// checkWindow returns a failure if the model did not have the whole request before it as it wrote a reply.
func (c *Client) checkWindow(ctx context.Context, r Request, d *draft) *failure {
	if d.filledContext {
		return &failure{kind: contextFull, cause: ErrContextFull.Error() + " (the reply filled it)", advice: sendLess}
	}
	w, counted := &c.window, int(d.reported().Input)
	// A server keeps the system prompt whatever it drops, so a count below its size is meaningless.
	if counted <= fewestTokens(r.System) {
		return nil
	}
	// The other APIs define an error for a request that is too long. Of their servers only Ollama is
	// known to drop messages, so there a low count is believed only if the server turns out to be that.
	isChat := c.dialect.api == OpenAI
	mayBeOllama := d.fromOllama || !isChat && c.provider.BaseURL != "" && w.dropped(r, counted)
	if mayBeOllama && turnOn(&w.askedOllama) {
		w.size = c.ollamaWindow(ctx)
	}
	dropped := (isChat || w.size > 0) && w.dropped(r, counted)
	// Once the reply reaches the end of the window, Ollama drops the start of the request to make room.
	ranOver := d.fromOllama && w.size > 0 && counted+int(d.usage.Output) >= w.size
	if !ranOver && !dropped {
		w.last, w.lastCount = r, counted
		fixed := RequestTokens(Request{System: r.System, Tools: r.Tools})
		w.overestimate = min(max(RequestTokens(r)-counted, 0), fixed/4)
		return nil
	}
	if w.size == 0 {
		w.size = max(nextPowerOfTwo(max(counted, w.lastCount)), 2*smallestWindow)
	}
	return &failure{
		kind: contextFull,
		cause: fmt.Sprintf("%s (it holds about %d tokens, and the server drops the oldest messages without an error)",
			ErrContextFull, w.size),
		advice: "raise the server's context length, which for Ollama is OLLAMA_CONTEXT_LENGTH, or send less",
	}
}

// dropped reports whether the server, which counted so many tokens, has left out a part of a request.
func (w *window) dropped(r Request, counted int) bool {
	fewest := fewestTokens(r.System) + fewestTokensIn(r.Messages)
	for _, t := range r.Tools {
		fewest += fewestTokens(t.Description)
	}
	if fewest > smallestWindow && counted < fewest {
		return true
	}
	most := RequestTokens(r) - w.overestimate
	added, grown := w.addedSinceLast(r)
	if grown {
		most = w.lastCount + RequestTokens(Request{Messages: added})
		// The count must grow with the request. Behind a router it can also vary with the server that
		// answers, so a shortfall counts only where the request has passed a size that windows have.
		passedSize := max(nextPowerOfTwo(w.lastCount), 2*smallestWindow) <= most+most/32
		if passedSize && counted < w.lastCount+fewestTokensIn(added) {
			return true
		}
	}
	// The loss of one short message does not show in the count, so what may not have fitted is not trusted.
	// A lone message is not dropped but cut, to half of the window and a few tokens.
	return w.size > 0 && most > w.size && (len(r.Messages) > 1 || counted <= w.size/2+8)
}

// addedSinceLast returns the messages that a request has gained, if it is otherwise the last one.
func (w *window) addedSinceLast(r Request) (added []Message, grown bool) {
	n := len(w.last.Messages)
	if n == 0 || n >= len(r.Messages) || r.System != w.last.System || len(r.Tools) != len(w.last.Tools) {
		return nil, false
	}
	same := func(a, b Message) bool {
		return a.Text == b.Text && slices.Equal(a.Calls, b.Calls) && (a.Reasoning == nil) == (b.Reasoning == nil)
	}
	// A template may leave out the reasoning of earlier turns once the user has spoken again.
	added = r.Messages[n:]
	userSpoke := slices.ContainsFunc(added, func(m Message) bool { return m.Role == User })
	hasReasoning := slices.ContainsFunc(w.last.Messages, func(m Message) bool { return m.Reasoning != nil })
	return added, slices.EqualFunc(w.last.Messages, r.Messages[:n], same) && (!userSpoke || !hasReasoning)
}

func nextPowerOfTwo(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// ollamaWindow asks Ollama for the context that it has loaded the model with. It returns zero if that
// cannot be learnt, as behind a proxy that passes on only OpenAI's API.
func (c *Client) ollamaWindow(ctx context.Context) int {
	type loaded struct {
		Models []struct {
			Name          string `json:"name"`
			ContextLength int    `json:"context_length"`
		} `json:"models"`
	}
	running, _ := getJSON[loaded](ctx, c.provider, strings.TrimSuffix(c.provider.url(""), "/v1")+"/api/ps")
	for _, m := range running.Models {
		if strings.EqualFold(m.Name, c.model) || strings.EqualFold(m.Name, c.model+":latest") {
			return max(m.ContextLength, 0)
		}
	}
	return 0
}
