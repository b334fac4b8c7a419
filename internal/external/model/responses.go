package model

import (
	"cmp"
	"encoding/json"
	"io"
	"strings"
)

// The Responses API, as far as a conversation with function calls needs it.
type (
	responsesRequest struct {
		Model           string            `json:"model"`
		Instructions    string            `json:"instructions,omitempty"`
		Input           []json.RawMessage `json:"input"`
		Tools           []responsesTool   `json:"tools,omitempty"`
		Reasoning       effortSetting     `json:"reasoning,omitzero"`
		MaxOutputTokens int               `json:"max_output_tokens,omitempty"`
		Include         []string          `json:"include,omitempty"`
		// Store is false: the transcript is the only record, and each request carries what it needs.
		Store  bool `json:"store"`
		Stream bool `json:"stream"`
	}
	responsesTool struct {
		Type string `json:"type"`
		function
		// Strict is false, since a strict schema can have no optional argument.
		Strict bool `json:"strict"`
	}
	inputItem struct {
		Type      string          `json:"type"`
		ID        string          `json:"id,omitempty"`
		Role      Role            `json:"role,omitempty"`
		Content   json.RawMessage `json:"content,omitempty"`
		CallID    string          `json:"call_id,omitempty"`
		Name      string          `json:"name,omitempty"`
		Arguments string          `json:"arguments,omitempty"`
		Output    json.RawMessage `json:"output,omitempty"`
	}
	outputItem struct {
		Type    string `json:"type"`
		ID      string `json:"id"`
		Phase   string `json:"phase"`
		Content []struct {
			Type    string `json:"type"`
			Text    string `json:"text"`
			Refusal string `json:"refusal"`
		} `json:"content"`
		EncryptedContent string `json:"encrypted_content"`
		CallID           string `json:"call_id"`
		Name             string `json:"name"`
		Arguments        string `json:"arguments"`
	}
	responsesEvent struct {
		eventHead
		Delta    json.RawMessage `json:"delta"`
		Item     json.RawMessage `json:"item"`
		Response response        `json:"response"`
	}
	response struct {
		Status            string            `json:"status"`
		Output            []json.RawMessage `json:"output"`
		Error             json.RawMessage   `json:"error"`
		IncompleteDetails struct {
			Reason string `json:"reason"`
		} `json:"incomplete_details"`
		Usage struct {
			Input   int64        `json:"input_tokens"`
			Output  int64        `json:"output_tokens"`
			Details cachedTokens `json:"input_tokens_details"`
		} `json:"usage"`
	}
)

// responsesExchange speaks OpenAI's Responses API.
type responsesExchange struct {
	*Client
	draft *draft
	// items are the output items that are done.
	items     []json.RawMessage
	itemsSize int
}

func (x *responsesExchange) request(r Request) (string, []byte, error) {
	body := responsesRequest{
		Model:           x.model,
		Instructions:    r.System,
		Reasoning:       effortSetting{r.Effort},
		MaxOutputTokens: r.MaxOutput,
		Stream:          true,
	}
	if !x.dialect.noInclude {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	for _, m := range r.Messages {
		body.Input = append(body.Input, itemsOf(m)...)
	}
	for _, t := range r.Tools {
		tool := responsesTool{Type: "function", function: function{t.Name, t.Description, t.schema()}}
		body.Tools = append(body.Tools, tool)
	}
	data, err := json.Marshal(body)
	return "/responses", data, err
}

func itemsOf(m Message) []json.RawMessage {
	if m.Role == ToolResult {
		result := inputItem{Type: "function_call_output", CallID: m.CallID, Output: responsesContentOf(m)}
		return []json.RawMessage{encode(result)}
	}
	items := m.replay(functionCall)
	if items != nil {
		return items
	}
	if !blank(m.Text) {
		items = append(items, encode(inputItem{Type: "message", Role: m.Role, Content: responsesContentOf(m)}))
	}
	for _, c := range m.Calls {
		items = append(items, functionCall(c, "")) // With its item's id, it would be refused for lack of its reasoning.
	}
	return items
}

func functionCall(c Call, itemID string) json.RawMessage {
	return encode(inputItem{Type: "function_call", ID: itemID, CallID: c.ID, Name: c.Name, Arguments: c.Arguments})
}

func (x *responsesExchange) addEvent(data []byte) error {
	if string(data) == "[DONE]" {
		return io.EOF
	}
	var e responsesEvent
	err := x.provider.readEvent(data, &e)
	if err != nil {
		return err
	}
	switch e.Type {
	case "response.output_text.delta":
		var piece string
		err = json.Unmarshal(e.Delta, &piece)
		x.draft.say(piece)
	case "response.output_item.done":
		x.items = append(x.items, e.Item)
		x.itemsSize += len(e.Item)
		x.draft.size = max(x.draft.size, x.itemsSize)
	case "response.completed", "response.incomplete", "response.failed":
		return cmp.Or(x.finish(e.Response, strings.TrimPrefix(e.Type, "response.")), io.EOF)
	}
	return err
}

// finish reads the last event. status is what its name says of the response.
func (x *responsesExchange) finish(r response, status string) error {
	d := x.draft
	if status == "completed" {
		status = cmp.Or(r.Status, status)
	}
	reason := r.IncompleteDetails.Reason
	switch {
	case status == "failed", present(r.Error):
		return x.provider.streamError(r.Error)
	case status == "completed":
		d.stop = Finished
	case reason == "max_output_tokens":
		d.stop = CutOff
	case reason == "content_filter":
		d.stop = Refused
	default:
		d.stop, d.unknown = NotUnderstood, x.provider.sanitize("the status "+status+" "+reason)
	}
	d.usage = Usage{r.Usage.Input, r.Usage.Output, r.Usage.Details.Read, r.Usage.Details.Write}
	if len(x.items) < len(r.Output) {
		x.items = r.Output
	}
	return x.readItems()
}

// readItems fills the draft from the whole items. The pieces of text that came before were only to show.
func (x *responsesExchange) readItems() error {
	d := x.draft
	var answers, commentary []string
	replayable, worthKeeping := true, false
	d.size = 0
	for _, raw := range x.items {
		var item outputItem
		if err := json.Unmarshal(raw, &item); err != nil {
			return err
		}
		kept := part{Raw: raw}
		switch {
		case item.Type == "function_call":
			d.extend(d.open(len(d.calls)), item.CallID, item.Name, item.Arguments)
			kept = part{ItemID: item.ID}
		case item.Type == "reasoning":
			// The server stores nothing, so a bare id would mean nothing to it.
			replayable = replayable && (item.EncryptedContent != "" || len(item.Content) > 0)
		case item.Type == "message" && item.Phase == "commentary":
			commentary = append(commentary, x.textOf(item))
		case item.Type == "message":
			answers = append(answers, x.textOf(item))
		default:
			d.unknown = "an item of the type " + x.provider.sanitize(item.Type)
		}
		worthKeeping = worthKeeping || item.Type == "reasoning" || item.Phase != ""
		d.parts = append(d.parts, kept)
		d.size += len(kept.Raw)
	}
	if !replayable || !worthKeeping {
		d.parts = nil
	}
	if answers == nil && commentary != nil && len(d.calls) == 0 && d.stop == Finished {
		d.stop, d.flaw = Garbled, "a remark on its work, with neither an answer nor a tool call"
	}
	if answers == nil {
		answers = commentary
	}
	if answers != nil {
		d.text.Reset()
		d.text.WriteString(strings.Join(answers, "\n\n"))
	}
	return nil
}

// textOf returns a message item's text, and notes a refusal in the draft.
func (x *responsesExchange) textOf(item outputItem) string {
	var text strings.Builder
	for _, p := range item.Content {
		switch p.Type {
		case "output_text":
			text.WriteString(p.Text)
		case "refusal":
			text.WriteString(p.Refusal)
			x.draft.stop = Refused
		default:
			x.draft.unknown = "a part of the type " + x.provider.sanitize(p.Type)
		}
	}
	return text.String()
}
