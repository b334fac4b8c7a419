package fakemodel

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/internal/external/model"
)

// Request is what a caller asked, in the same form for every API.
type Request struct {
	// Context ends when the caller goes, or the server is closed.
	Context context.Context
	API     model.API
	Model   string
	System  string
	// Messages are as they were sent. The client joins the user's messages that
	// follow each other into one.
	Messages []model.Message
	// Tools has the names of those on offer.
	Tools     []string
	MaxOutput int
	Effort    string
	// Thinking has the Thinking of each earlier reply that came back whole.
	Thinking []string
	// Tokens is the request's size, with its tools, at four bytes to a token.
	Tokens int

	wantsUsage, wantsCache, wantsEncrypted bool
	// prefixes has a digest of the request up to each of its messages in the Messages API.
	prefixes []prefix
	// lastSignature is that of the last thinking block that came back.
	lastSignature string
}

// First returns the text of the user's first message.
func (r Request) First() string { return r.Messages[0].Text }

// Last returns the last message, which is the user's or a tool's result.
func (r Request) Last() model.Message { return r.Messages[len(r.Messages)-1] }

// News returns what the user has said since the assistant's last message.
func (r Request) News() string {
	var texts []string
	for _, m := range r.unanswered(model.User) {
		texts = append(texts, m.Text)
	}
	return strings.Join(texts, "\n\n")
}

// Results returns the tools' results since the assistant's last message.
func (r Request) Results() []model.Message { return r.unanswered(model.ToolResult) }

func (r Request) unanswered(role model.Role) []model.Message {
	var found []model.Message
	for _, m := range r.Messages {
		switch m.Role {
		case model.Assistant:
			found = nil
		case role:
			found = append(found, m)
		}
	}
	return found
}

// Step counts the assistant's messages. A script that goes by it gives the same
// answer when a request is repeated.
func (r Request) Step() int {
	n := 0
	for _, m := range r.Messages {
		if m.Role == model.Assistant {
			n++
		}
	}
	return n
}

// Offers reports whether the model may call a tool.
func (r Request) Offers(tool string) bool { return slices.Contains(r.Tools, tool) }

// Reply is a script's answer. The zero value is an empty reply that ends properly.
type Reply struct {
	Text string
	// Thinking comes first, signed, in the form that the API or the Vendor has for it.
	Thinking string
	// Calls that have no ID are given one.
	Calls []model.Call
	// The tokens are counted if they are zero.
	InputTokens, OutputTokens int64
	// CacheReadTokens is a part of InputTokens. The Messages API has a cache that counts them.
	CacheReadTokens  int64
	cacheWriteTokens int64

	// Status, if set, is sent in place of a reply, with Text as the error's message.
	Status     int
	RetryAfter time.Duration
	Fault      Fault
}

// Fault is a way for a reply to go wrong.
type Fault int

// The faults. All but the last two come after the reply's text and calls.
const (
	BreakOff    Fault = iota + 1 // the connection is dropped
	EndEarly                     // the response ends cleanly, with no stop reason
	ErrorEvent                   // an overload error, after the status 200
	Stall                        // nothing more, until the caller goes
	CutOff                       // stopped at the limit on its length
	Refusal                      // stopped by the provider's filter
	NeverAnswer                  // not even a status, until the caller goes
	OutOfCredit                  // the 429 that is about billing
)

// Say is a reply with text.
func Say(text string) Reply { return Reply{Text: text} }

// Call is a reply that calls a tool. The arguments are sent as they are, also if
// they are not JSON.
func Call(name, arguments string) Reply { return Reply{}.Call(name, arguments) }

// Empty is a reply with neither text nor calls.
func Empty() Reply { return Reply{} }

// Fail is an HTTP error, with no Retry-After if that is zero. A millisecond makes
// the caller's retries quick.
func Fail(status int, retryAfter time.Duration) Reply {
	return Reply{Status: status, RetryAfter: retryAfter}
}

// Hang never answers.
func Hang() Reply { return Reply{Fault: NeverAnswer} }

// Call adds a call to a reply.
func (r Reply) Call(name, arguments string) Reply {
	r.Calls = append(slices.Clip(r.Calls), model.Call{Name: name, Arguments: arguments})
	return r
}

// After gives a reply the thinking that comes before it.
func (r Reply) After(thinking string) Reply {
	r.Thinking = thinking
	return r
}

// Using sets the tokens that a reply reports.
func (r Reply) Using(input, output int64) Reply {
	r.InputTokens, r.OutputTokens = input, output
	return r
}

// Then makes a reply go wrong.
func (r Reply) Then(f Fault) Reply {
	r.Fault = f
	return r
}

// InOrder is a script that gives each reply once, and then repeats the last.
func InOrder(replies ...Reply) func(Request) Reply {
	var n atomic.Int64
	return func(Request) Reply { return replies[min(int(n.Add(1)), len(replies))-1] }
}

// unfinished reports whether the stream ends before its stop reason.
func (r Reply) unfinished() bool {
	return r.Fault == BreakOff || r.Fault == EndEarly || r.Fault == ErrorEvent || r.Fault == Stall
}
