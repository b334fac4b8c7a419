package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

// failedPrefix marks a failed tool's result, for which this protocol has no field.
const failedPrefix = "Error: "

// chunk is an event of the stream. go-openai's own type has no place for an error,
// and refuses arguments that come as an object.
type chunk struct {
	Choices []struct {
		Delta struct {
			Content   string      `json:"content"`
			Refusal   string      `json:"refusal"`
			ToolCalls []callPiece `json:"tool_calls"`
		} `json:"delta"`
		FinishReason openai.FinishReason `json:"finish_reason"`
	} `json:"choices"`
	Usage *openai.Usage   `json:"usage"`
	Error json.RawMessage `json:"error"`
}

type callPiece struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

func streamOpenAI(ctx context.Context, t *try, r Request, d *draft) error {
	config := openai.DefaultConfig(t.provider.Key)
	config.BaseURL = cmp.Or(t.provider.BaseURL, config.BaseURL)
	config.HTTPClient = t
	config.EmptyMessagesLimit = 100_000 // Comments keep a slow model's stream alive.
	official := strings.HasPrefix(config.BaseURL, "https://api.openai.com/")
	stream, err := openai.NewClientWithConfig(config).CreateChatCompletionStream(ctx, chatRequest(r, official))
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	refused := false
	for {
		raw, err := stream.RecvRaw()
		if err != nil {
			return err
		}
		var c chunk
		if err := json.Unmarshal(raw, &c); err != nil {
			return err
		}
		if present(c.Error) {
			d.stop = ""
			return nil
		}
		if c.Usage != nil {
			d.input, d.output = int64(c.Usage.PromptTokens), int64(c.Usage.CompletionTokens)
		}
		for _, choice := range c.Choices {
			d.say(choice.Delta.Content + choice.Delta.Refusal)
			refused = refused || choice.Delta.Refusal != ""
			for _, piece := range choice.Delta.ToolCalls {
				piece.addTo(d)
				if err := d.checkSize(); err != nil {
					return err
				}
			}
			switch reason := choice.FinishReason; {
			case reason == "" || reason == openai.FinishReasonNull:
			case reason == "error" || reason == "abort": // OpenRouter's and vLLM's
				d.stop = ""
				return nil
			case reason == openai.FinishReasonContentFilter || refused:
				d.stop = Refused
			case reason == openai.FinishReasonLength:
				d.stop = CutOff
			default:
				d.stop = cmp.Or(d.stop, Finished)
			}
		}
		if err := d.checkSize(); err != nil {
			return err
		}
	}
}

// addTo finds the call that a piece belongs to. OpenAI numbers them, but other
// servers leave out the index or the id, or give every call the same one.
func (p callPiece) addTo(d *draft) {
	name, arguments := p.Function.Name, ""
	if raw := p.Function.Arguments; present(raw) && json.Unmarshal(raw, &arguments) != nil {
		arguments = string(raw)
	}
	index := 0
	var c *draftCall
	if p.Index != nil {
		index = *p.Index
	} else if p.ID != "" {
		c = d.latest(func(c *draftCall) bool { return c.id == p.ID })
	}
	if c == nil {
		c = d.latest(func(c *draftCall) bool { return p.Index == nil || c.index == index })
	}
	if c == nil && name == "" && arguments == "" && p.ID == "" {
		return
	}
	if c == nil || name != "" && c.name != "" && (name != c.name || p.ID != "" && p.ID != c.id ||
		strings.HasPrefix(arguments, "{") && json.Valid(c.arguments)) {
		c = d.open(index)
	}
	d.extend(c, p.ID, name, arguments)
}

func chatRequest(r Request, official bool) openai.ChatCompletionRequest {
	request := openai.ChatCompletionRequest{
		Model:         r.Model,
		Messages:      make([]openai.ChatCompletionMessage, 0, len(r.Messages)+1),
		MaxTokens:     r.MaxOutput, // Ollama knows no other field.
		StreamOptions: &openai.StreamOptions{IncludeUsage: true},
	}
	if !blank(r.System) {
		request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleSystem, Content: r.System})
	}
	for _, m := range r.Messages {
		message := openai.ChatCompletionMessage{Role: string(m.Role), Content: m.Text, ToolCallID: m.CallID}
		if m.Failed {
			message.Content = failedPrefix + m.Text
		}
		for _, c := range m.Calls {
			message.ToolCalls = append(message.ToolCalls, openai.ToolCall{
				ID: c.ID, Type: openai.ToolTypeFunction, Function: openai.FunctionCall{Name: c.Name, Arguments: c.Arguments},
			})
		}
		request.Messages = append(request.Messages, message)
	}
	for _, t := range r.Tools {
		request.Tools = append(request.Tools, openai.Tool{
			Type:     openai.ToolTypeFunction,
			Function: &openai.FunctionDefinition{Name: t.Name, Description: t.Description, Parameters: t.schema()},
		})
	}
	// OpenAI's newer models refuse the older field, and Ollama knows no other.
	validator := openai.NewReasoningValidator()
	if official || errors.Is(validator.Validate(request), openai.ErrReasoningModelMaxTokensDeprecated) {
		request.MaxTokens, request.MaxCompletionTokens = 0, r.MaxOutput //nolint:staticcheck // The old field must be cleared.
	}
	if errors.Is(validator.Validate(request), openai.ErrReasoningToolsRequireResponses) {
		request.ReasoningEffort = openai.ReasoningEffortNone
	}
	return request
}
