package model

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxReply counts the text and the calls together, in bytes.
	maxReply = 4 << 20
	maxCalls = 256
)

// draft is a reply that is still arriving.
type draft struct {
	onText func(string)
	text   strings.Builder
	calls  []*draftCall
	size   int
	// stop is empty until the server has said why the reply ended.
	stop          Stop
	input, output int64
}

type draftCall struct {
	// index is what the server numbers the call's pieces with.
	index     int
	id, name  string
	arguments []byte
}

func (d *draft) say(piece string) {
	d.size += len(piece)
	if piece == "" || d.size > maxReply {
		return
	}
	d.text.WriteString(piece)
	if d.onText != nil {
		d.onText(piece)
	}
}

func (d *draft) open(index int) *draftCall {
	c := &draftCall{index: index}
	d.calls = append(d.calls, c)
	return c
}

// latest returns the last call that matches, or nil.
func (d *draft) latest(match func(*draftCall) bool) *draftCall {
	for _, c := range slices.Backward(d.calls) {
		if match(c) {
			return c
		}
	}
	return nil
}

// extend adds a piece to a call. Some servers repeat the id and the name in each.
func (d *draft) extend(c *draftCall, id, name, arguments string) {
	if c.id == "" {
		c.id = id
		d.size += len(id)
	}
	if c.name == "" {
		c.name = name
		d.size += len(name)
	}
	c.arguments = append(c.arguments, arguments...)
	d.size += len(arguments)
}

func (d *draft) checkSize() error {
	switch {
	case d.size > maxReply:
		return tooLong(fmt.Sprintf("the reply is longer than %d MiB", maxReply>>20))
	case len(d.calls) > maxCalls:
		return tooLong(fmt.Sprintf("the reply has more than %d tool calls", maxCalls))
	}
	return nil
}

func tooLong(cause string) *failure {
	return &failure{cause: cause, advice: "limit the model's output, or use another model"}
}

func (d *draft) reply(r Request) Reply {
	reply := Reply{Text: d.text.String(), Stop: d.stop, InputTokens: d.input, OutputTokens: d.output}
	for i, c := range d.calls {
		call := Call{ID: c.id, Name: c.name, Arguments: string(c.arguments)}
		if call.ID == "" || slices.ContainsFunc(reply.Calls, func(earlier Call) bool { return earlier.ID == call.ID }) {
			call.ID = rand.Text()[:9] // The one form that Mistral takes.
		}
		// A call that was cut off before its arguments is not a call without any.
		if blank(call.Arguments) && (d.stop == Finished || i < len(d.calls)-1) {
			call.Arguments = "{}"
		}
		reply.Calls = append(reply.Calls, call)
	}
	if reply.InputTokens <= 0 {
		reply.InputTokens = int64(inputTokens(r))
	}
	if reply.OutputTokens <= 0 {
		reply.OutputTokens = int64(Tokens(Message{Text: reply.Text, Calls: reply.Calls}))
	}
	return reply
}
