package realagent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// Request is one that the model has had.
type Request struct {
	Model, Effort string
}

// wireRequest has the members of a request, in any of the APIs, that tests look at.
type wireRequest struct {
	Model string            `json:"model"`
	Tools []json.RawMessage `json:"tools"`
	// Text has a Format if the answer is to be JSON.
	Text struct{ Format json.RawMessage } `json:"text"`

	Effort       string                  `json:"reasoning_effort"`
	Reasoning    struct{ Effort string } `json:"reasoning"`
	OutputConfig struct{ Effort string } `json:"output_config"`
}

func (w wireRequest) summary(path string) Request {
	return Request{
		Model:  cmp.Or(w.Model, path), // Gemini names it there.
		Effort: cmp.Or(w.Effort, w.Reasoning.Effort, w.OutputConfig.Effort),
	}
}

// api is one provider's protocol, and the tools of the agent that speaks it.
type api interface {
	// serves reports whether a path is that of a request for a reply.
	serves(path string) bool
	shell(command string, escalated bool) toolCall
	write(f file) toolCall
	// stream sends a reply. Unless it is whole, it stops after the text.
	stream(x *exchange, r reply, whole bool)
	// refusal returns the response for a fault that has an HTTP status.
	refusal(f Fault) (status int, body string)
}

// subscriptionAPI is an api whose provider sells plans with an allowance.
type subscriptionAPI interface {
	// limitReached sets the headers of the response for an allowance that is used up, and returns its body.
	limitReached(header http.Header, reset time.Time) (body string)
}

type reply struct {
	text string
	call *toolCall
	// atLimit says that the reply ends at the limit on its length.
	atLimit bool
	// isTitle marks the answer to a request that an agent makes on the side.
	isTitle bool
}

type toolCall struct {
	namespace, name string
	// arguments are JSON, unless the tool takes free text.
	arguments string
	freeText  bool
}

// model serves an api from a script.
type model struct {
	t       testing.TB
	api     api
	closing chan struct{}

	mu       sync.Mutex
	steps    []Step
	requests []Request
	served   int
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The server notices that a client has gone only once the body is read.
	body, err := io.ReadAll(r.Body)
	x := &exchange{w: w, body: body}
	var request wireRequest
	keys := r.Header.Get("Authorization") + r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key")
	switch {
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired) // Codex then does without its WebSocket.
	case r.Method != http.MethodPost || !m.api.serves(r.URL.Path):
		http.NotFound(w, r)
	case !strings.Contains(keys, Key):
		m.refuse(x, Unauthorized)
	case err != nil || json.Unmarshal(body, &request) != nil:
		m.refuse(x, BadRequest)
	default:
		// For its newest models Codex lists the tools in the input, even when it asks for a title.
		offersTools := len(request.Tools) > 0 ||
			bytes.Contains(body, []byte("exec_command")) && request.Text.Format == nil
		step := m.next(x, request.summary(r.URL.Path), offersTools)
		if step.held {
			select {
			case <-step.release:
			case <-r.Context().Done():
				return
			case <-m.closing:
				return
			}
		}
		m.play(x, step)
	}
}

// next returns the step for a request. One for a title or a summary does not move the script on.
func (m *model) next(x *exchange, request Request, offersTools bool) Step {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.served++
	x.number = m.served

	played := len(m.requests)
	if played > 0 && played == len(m.steps) && m.steps[played-1].fault != "" {
		return m.steps[played-1]
	}
	if bytes.Contains(x.body, []byte("CONTEXT CHECKPOINT COMPACTION")) { // Codex asks for a summary.
		return Say(saidIn(m.steps[:played]))
	}
	if !offersTools {
		return Step{text: "A title", isTitle: true}
	}
	if played == len(m.steps) {
		m.t.Errorf("the model got a request after the %d steps of its script", played)
		return Fail(BadRequest)
	}
	m.requests = append(m.requests, request)
	return m.steps[played]
}

func saidIn(steps []Step) string {
	said := "So far the model has said:"
	for _, step := range steps {
		said += " " + step.text
	}
	return said
}

func (m *model) play(x *exchange, step Step) {
	r := reply{text: step.text, call: step.mcp, isTitle: step.isTitle}
	switch {
	case !bytes.Contains(x.body, []byte(step.needed)):
		r = reply{text: "Nobody told me " + step.needed}
	case step.fault == Dropped:
		m.api.stream(x, reply{text: halfReply}, false)
		panic(http.ErrAbortHandler)
	case step.fault == Unfinished:
		m.api.stream(x, reply{text: halfReply}, false)
		return
	case step.fault == LengthLimit:
		r = reply{text: halfReply, atLimit: true}
	case step.fault == planLimit:
		body := m.api.(subscriptionAPI).limitReached(x.w.Header(), time.Now().Add(step.resetsIn))
		x.refuse(http.StatusTooManyRequests, body)
		return
	case step.fault != "":
		m.refuse(x, step.fault)
		return
	case step.recall != "" && bytes.Contains(x.body, []byte(step.recall)):
		r.text = "yes"
	case step.recall != "":
		r.text = "no"
	case step.command != "":
		r.call = new(m.api.shell(step.command, false))
	case step.escalated != "":
		r.call = new(m.api.shell(step.escalated, true))
	case step.write != nil:
		r.call = new(m.api.write(*step.write))
	}
	m.api.stream(x, r, true)
}

func (m *model) refuse(x *exchange, fault Fault) {
	x.refuse(m.api.refusal(fault))
}

func (x *exchange) refuse(status int, body string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Retry-After-Ms", "1") // Or opencode would try for over a minute.
	x.w.WriteHeader(status)
	_, _ = io.WriteString(x.w, body) // The agent may have been killed.
}

// exchange is one request being answered.
type exchange struct {
	w      http.ResponseWriter
	body   []byte
	number int
}

// id returns an id that no other reply has, as JSON.
func (x *exchange) id(prefix string) string { return fmt.Sprintf(`"%s_%d"`, prefix, x.number) }

// send writes one server-sent event, whose name may be empty.
func (x *exchange) send(name, format string, args ...any) {
	x.w.Header().Set("Content-Type", "text/event-stream")
	if name != "" {
		fmt.Fprintf(x.w, "event: %s\n", name)
	}
	fmt.Fprintf(x.w, "data: %s\n\n", fmt.Sprintf(format, args...))
	_ = http.NewResponseController(x.w).Flush() // The agent may have been killed.
}

// quote returns text as JSON.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}
