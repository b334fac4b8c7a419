package model

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxReply counts the text, the calls and the reasoning together, in bytes.
	maxReply = 4 << 20
	maxCalls = 256
)

// draft is a reply that is still arriving.
type draft struct {
	preview preview
	text    strings.Builder
	calls   []*draftCall
	size    int
	usage   Usage

	// stop is empty until the server has said why the reply ended. flaw goes with Garbled.
	stop Stop
	flaw string
	// unknown names something in the stream that this package does not understand.
	unknown string
	// filledContext is set if the reply ended because the context had no more room.
	filledContext bool
	fromOllama    bool

	// These become the reply's Reasoning.
	parts   []part
	prefix  string
	thought *strings.Builder
	details []*draftDetail
}

type draftCall struct {
	// index is what the server numbers the call's pieces with.
	index     int
	id, name  string
	arguments []byte
	extra     json.RawMessage
}

// draftDetail is one of OpenRouter's reasoning_details, whose text or summary comes in pieces.
type draftDetail struct {
	reasoningDetail
	text, summary []byte
}

func (d *draft) say(piece string) {
	d.size += len(piece)
	if piece == "" || d.size > maxReply {
		return
	}
	d.text.WriteString(piece)
	d.preview.update(d.text.String())
}

// think adds a piece of reasoning_content. An empty one counts too, and is sent back as such.
func (d *draft) think(piece string) {
	if d.thought == nil {
		d.thought = &strings.Builder{}
	}
	d.thought.WriteString(piece)
	d.size += len(piece)
}

func (d *draft) addDetail(piece reasoningDetail) {
	d.size += len(piece.Text) + len(piece.Summary) + len(piece.Data) + len(piece.Signature)
	var last *draftDetail
	if len(d.details) > 0 {
		last = d.details[len(d.details)-1]
	}
	// A signature ends a text, and encrypted data always comes whole.
	if last == nil || last.Type != piece.Type || last.Index != piece.Index || last.Signature != "" || piece.Data != "" {
		last = &draftDetail{reasoningDetail: piece}
		d.details = append(d.details, last)
		d.size += len(encode(reasoningDetail{Type: piece.Type, ID: piece.ID, Format: piece.Format}))
	}
	last.text = append(last.text, piece.Text...)
	last.summary = append(last.summary, piece.Summary...)
	last.Signature = piece.Signature
}

// endWithoutReason is for a stream's last event. Some servers never say why a reply ended, so it is
// taken as finished if it has something in it, and none of its calls stops in the middle.
func (d *draft) endWithoutReason() {
	halfCall := slices.ContainsFunc(d.calls, func(c *draftCall) bool {
		return len(c.arguments) > 0 && !json.Valid(c.arguments)
	})
	if d.stop == "" && (d.text.Len() > 0 || len(d.calls) > 0) && !halfCall {
		d.stop = Finished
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

// reply returns what a whole draft comes to. source is that of its Reasoning.
func (d *draft) reply(r Request, source string) Reply {
	text, closed := withoutThinking(d.text.String())
	reply := Reply{Text: text, Calls: d.wholeCalls(), Stop: d.stop, Flaw: d.flaw, Usage: d.reported()}
	switch {
	case d.unknown != "":
		reply.Stop, reply.Flaw = NotUnderstood, d.unknown
	case reply.Stop != Finished, len(reply.Calls) > 0:
	case !closed:
		reply.Stop, reply.Flaw = Garbled, "thinking that never ends in an answer"
	case hasCallAsText(text, r.Tools):
		reply.Stop, reply.Flaw = Garbled, "a tool call written as text"
	}

	u := &reply.Usage
	written := Tokens(Message{Text: d.text.String(), Calls: reply.Calls})
	if u.Input <= 0 {
		u.Input = int64(RequestTokens(r))
	}
	if u.Output <= 0 {
		u.Output = int64(max(written, d.size/4))
	}
	reply.Reasoning = d.reasoning(source, int(u.Output)-written)
	return reply
}

// reported returns the server's own counts, which are zero if it gave none.
func (d *draft) reported() Usage {
	u := d.usage
	u.CacheRead, u.CacheWrite = max(u.CacheRead, 0), max(u.CacheWrite, 0)
	// Some proxies report the cached tokens beside the input, and not as a part of it.
	if u.CacheRead+u.CacheWrite > u.Input {
		u.Input += u.CacheRead + u.CacheWrite
	}
	return u
}

func (d *draft) wholeCalls() (calls []Call) {
	for i, c := range d.calls {
		call := Call{ID: c.id, Name: c.name, Arguments: string(c.arguments)}
		if call.ID == "" || slices.ContainsFunc(calls, func(earlier Call) bool { return earlier.ID == call.ID }) {
			call.ID = rand.Text()[:9] // The one form that Mistral takes.
		}
		// A call that was cut off before its arguments is not a call without any.
		if blank(call.Arguments) && (d.stop == Finished || i < len(d.calls)-1) {
			call.Arguments = "{}"
		}
		calls = append(calls, call)
	}
	return calls
}

// reasoning returns what must be sent back with the reply, or nil. unseen is how many of the
// reply's tokens are in neither its text nor its calls.
func (d *draft) reasoning(source string, unseen int) *Reasoning {
	r := &Reasoning{ID: rand.Text(), Source: source, Parts: d.parts, Prefix: d.prefix}
	if d.thought != nil {
		r.Content = new(d.thought.String())
	}
	for _, detail := range d.details {
		detail.Text, detail.Summary = string(detail.text), string(detail.summary)
		r.Details = append(r.Details, detail.reasoningDetail)
	}
	if r.Parts != nil || r.Content != nil || r.Details != nil {
		r.Tokens = max(unseen, 0)
	}
	if slices.ContainsFunc(d.calls, func(c *draftCall) bool { return c.extra != nil }) {
		for _, c := range d.calls {
			r.CallExtras = append(r.CallExtras, c.extra)
		}
	}
	if r.Parts == nil && r.Content == nil && r.Details == nil && r.CallExtras == nil {
		return nil
	}
	return r
}
