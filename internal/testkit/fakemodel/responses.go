package fakemodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/model"
)

// responses is OpenAI's Responses API, with nothing stored. Its keys and errors are those of chat.
type responses struct{ chat }

type responsesRequest struct {
	Model           string   `json:"model"`
	Instructions    string   `json:"instructions"`
	MaxOutputTokens int      `json:"max_output_tokens"`
	Include         []string `json:"include"`
	Stream          bool     `json:"stream"`
	Store           *bool    `json:"store"`
	Reasoning       struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
	Input []item `json:"input"`
	Tools []struct {
		Type        string          `json:"type"`
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	} `json:"tools"`
}

type item struct {
	Type             string          `json:"type"`
	ID               string          `json:"id"`
	Role             model.Role      `json:"role"`
	Content          content         `json:"content"`
	Summary          json.RawMessage `json:"summary"`
	EncryptedContent string          `json:"encrypted_content"`
	CallID           string          `json:"call_id"`
	Name             string          `json:"name"`
	Arguments        string          `json:"arguments"`
	Output           content         `json:"output"`
}

// afterReasoning ends the id of an item that came with a reasoning item.
const afterReasoning = "_r"

func (responses) parse(_ http.Header, body []byte) (Request, error) {
	var in responsesRequest
	if err := json.Unmarshal(body, &in); err != nil {
		return Request{}, err
	}
	r := Request{
		API: model.Responses, Model: in.Model, System: in.Instructions, Effort: in.Reasoning.Effort,
		MaxOutput: in.MaxOutputTokens, wantsEncrypted: slices.Contains(in.Include, "reasoning.encrypted_content"),
	}
	switch {
	case !in.Stream:
		return r, errNoStream
	case in.Store == nil || *in.Store:
		return r, errors.New("store: this server stores nothing")
	}
	reasoned := false
	for i, it := range in.Input {
		fromModel := it.Type == "function_call" || it.Role == model.Assistant
		if i > 0 && in.Input[i-1].Type == "reasoning" && !fromModel {
			return r, fmt.Errorf("input.%d: an item of type 'reasoning' was provided without its following item", i-1)
		}
		if strings.HasSuffix(it.ID, afterReasoning) && !reasoned {
			return r, fmt.Errorf("input.%d: item %q was provided without its required 'reasoning' item", i, it.ID)
		}
		reasoned = it.Type == "reasoning" || reasoned && fromModel
		if err := r.takeItem(it); err != nil {
			return r, fmt.Errorf("input.%d: %w", i, err)
		}
	}
	for _, t := range in.Tools {
		if t.Type != "function" {
			return r, fmt.Errorf("tools: unexpected type %q", t.Type)
		}
		if err := r.offer(t.Name, t.Description, t.Parameters); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *Request) takeItem(it item) error {
	switch it.Type {
	case "reasoning":
		thinking, whole := unseal(it.EncryptedContent)
		if !whole || it.Summary == nil {
			return fmt.Errorf("the encrypted content for item %s could not be verified", it.ID)
		}
		r.Thinking = append(r.Thinking, thinking)
	case "message":
		m, err := it.Content.message(it.Role, "input_image")
		if err != nil {
			return err
		}
		r.Messages = append(r.Messages, m)
	case "function_call":
		if len(r.Messages) == 0 || r.Last().Role != model.Assistant {
			r.Messages = append(r.Messages, model.Message{Role: model.Assistant})
		}
		last := &r.Messages[len(r.Messages)-1]
		last.Calls = append(last.Calls, model.Call{ID: it.CallID, Name: it.Name, Arguments: it.Arguments})
	case "function_call_output":
		m, err := it.Output.message(model.ToolResult, "input_image")
		if err != nil {
			return err
		}
		m.CallID = it.CallID
		m.Text, m.Failed = strings.CutPrefix(m.Text, "Error: ")
		r.Messages = append(r.Messages, m)
	default:
		return fmt.Errorf("unexpected type %q", it.Type)
	}
	return nil
}

func (responses) stream(w *events, r Request, reply Reply) {
	send := func(name, format string, args ...any) {
		w.send("response."+name, `{"type":"response.%s",%s}`, name, fmt.Sprintf(format, args...))
	}
	send("created", `"response":{"id":"resp_1","status":"in_progress","error":null,"output":[],"usage":null}`)
	var output []string
	sendItem := func(kind, deltaName, streamed, format string, args ...any) {
		send("output_item.added", `"output_index":%d,"item":{"type":%q}`, len(output), kind)
		for _, piece := range pieces(streamed) {
			send(deltaName+".delta", `"output_index":%d,"delta":%s`, len(output), quote(piece))
		}
		whole := fmt.Sprintf(`{"type":%q,%s}`, kind, fmt.Sprintf(format, args...))
		send("output_item.done", `"output_index":%d,"item":%s`, len(output), whole)
		output = append(output, whole)
	}
	suffix := ""
	if reply.Thinking != "" {
		encrypted := []byte("null")
		if r.wantsEncrypted {
			encrypted = quote(seal(reply.Thinking))
		}
		sendItem("reasoning", "", "", `"id":"rs_%d","summary":[],"encrypted_content":%s`, r.Step(), encrypted)
		suffix = afterReasoning
	}
	if reply.Text != "" {
		sendItem("message", "output_text", reply.Text, `"id":"msg_%d%s","role":"assistant","status":"completed",`+
			`"content":[{"type":"output_text","annotations":[],"text":%s}]`, r.Step(), suffix, quote(reply.Text))
	}
	for _, c := range reply.Calls {
		sendItem("function_call", "function_call_arguments", c.Arguments,
			`"id":%s,"call_id":%s,"name":%s,"arguments":%s`,
			quote("fc_"+c.ID+suffix), quote(c.ID), quote(c.Name), quote(c.Arguments))
	}
	if reply.Fault == ErrorEvent {
		send("failed", `"response":{"status":"failed","error":{"code":"server_error","message":"Overloaded"}}`)
	}
	status, details := "completed", "null"
	switch {
	case reply.unfinished():
		return
	case reply.Fault == CutOff:
		status, details = "incomplete", `{"reason":"max_output_tokens"}`
	case reply.Fault == Refusal:
		status, details = "incomplete", `{"reason":"content_filter"}`
	}
	send(status, `"response":{"status":%q,"error":null,"incomplete_details":%s,"output":[%s],`+
		`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d}}`,
		status, details, strings.Join(output, ","), reply.InputTokens, reply.CacheReadTokens, reply.OutputTokens)
}
