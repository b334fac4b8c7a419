package codex

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

const apiKey = "test"

// Step is the model's answer to one request.
type Step struct {
	play func(*exchange)
}

// Say streams text, a word at a time.
func Say(text string) Step {
	return Step{func(x *exchange) {
		message := item{Type: "message", Role: "assistant", ID: x.id("msg"), Content: []part{{Type: "output_text"}}}
		x.send(event{Type: "response.output_item.added", Item: &message})
		for word := range strings.SplitAfterSeq(text, " ") {
			x.send(event{Type: "response.output_text.delta", Delta: word})
		}
		message.Content[0].Text = text
		x.complete(&message)
	}}
}

// Shell has the agent run a command in its sandbox, which needs no permission.
// The agent waits 10 seconds for it at most.
func Shell(command string) Step { return execute(arguments{Cmd: command}) }

// Escalated has the agent ask permission to run a command outside its sandbox.
// If that is denied, the turn ends with no further request.
func Escalated(command string) Step {
	return execute(arguments{Cmd: command, Permissions: "require_escalated", Justification: "the test needs it"})
}

func execute(args arguments) Step {
	return Step{func(x *exchange) {
		x.complete(&item{Type: "function_call", CallID: x.id("call"), Name: "exec_command", Arguments: x.encode(args)})
	}}
}

// CallTool has the agent call a tool of an MCP server, with arguments in JSON.
func CallTool(server, tool, arguments string) Step {
	return Step{func(x *exchange) {
		x.complete(&item{Type: "function_call", CallID: x.id("call"), Namespace: "mcp__" + server, Name: tool, Arguments: arguments})
	}}
}

// Recall says whether the conversation so far holds text: "yes" or "no".
func Recall(text string) Step {
	return Step{func(x *exchange) {
		answer := "no"
		if bytes.Contains(x.request, []byte(text)) {
			answer = "yes"
		}
		Say(answer).play(x)
	}}
}

// Status fails the request with an HTTP status.
func Status(code int) Step {
	return Step{func(x *exchange) { x.refuse(code, "scripted failure") }}
}

// Hold keeps the agent waiting until release is closed, then plays a step.
func Hold(release <-chan struct{}, then Step) Step {
	return Step{func(x *exchange) {
		select {
		case <-release:
			then.play(x)
		case <-x.abandoned:
		case <-x.model.closing:
		}
	}}
}

// model is a mock of OpenAI's Responses API.
type model struct {
	t       testing.TB
	steps   []Step
	closing chan struct{}

	requests, played atomic.Int64
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{model: m, w: w, abandoned: r.Context().Done(), number: m.requests.Add(1)}
	// The server notices that a client has gone only once the body is read.
	body, err := io.ReadAll(r.Body)
	switch {
	case r.Method != http.MethodPost || r.URL.Path != "/v1/responses":
		x.refuse(http.StatusNotFound, "Invalid URL ("+r.Method+" "+r.URL.Path+")")
	case r.Header.Get("Authorization") != "Bearer "+apiKey:
		x.refuse(http.StatusUnauthorized, "Incorrect API key provided")
	case err != nil || !json.Valid(body):
		x.refuse(http.StatusBadRequest, "The body is not valid JSON")
	default:
		n := int(m.played.Add(1))
		if n > len(m.steps) {
			m.t.Errorf("the model got request %d, but its script has %d steps", n, len(m.steps))
			x.refuse(http.StatusBadRequest, "The script has ended")
			return
		}
		x.request = body
		m.steps[n-1].play(x)
	}
}

// exchange is one request being answered.
type exchange struct {
	model     *model
	w         http.ResponseWriter
	abandoned <-chan struct{}
	number    int64
	request   []byte
}

func (x *exchange) id(prefix string) string { return fmt.Sprintf("%s_%d", prefix, x.number) }

func (x *exchange) send(e event) {
	x.w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(x.w, "data: %s\n\n", x.encode(e)) // The agent may have been killed.
}

func (x *exchange) complete(output *item) {
	x.send(event{Type: "response.output_item.done", Item: output})
	x.send(event{Type: "response.completed", Response: &response{ID: x.id("resp")}})
}

func (x *exchange) refuse(code int, message string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(code)
	_, _ = fmt.Fprintf(x.w, `{"error":{"message":%s,"type":"invalid_request_error"}}`, x.encode(message))
}

func (x *exchange) encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		x.model.t.Error(err)
	}
	return string(data)
}

type event struct {
	Type     string    `json:"type"`
	Item     *item     `json:"item,omitempty"`
	Delta    string    `json:"delta,omitempty"`
	Response *response `json:"response,omitempty"`
}

type response struct {
	ID string `json:"id"`
}

// item is a message or a function call.
type item struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	Role      string `json:"role,omitempty"`
	Content   []part `json:"content,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments,omitempty"`
}

type part struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// arguments are those of codex's exec_command tool.
type arguments struct {
	Cmd           string `json:"cmd"`
	Permissions   string `json:"sandbox_permissions,omitempty"`
	Justification string `json:"justification,omitempty"`
}
