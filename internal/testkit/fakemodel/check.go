package fakemodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/errand-run/errand/internal/external/model"
)

// check applies the rules that the APIs share. Where one is more lenient, it takes
// the stricter, since a conversation must be valid on each.
func check(r Request) error {
	switch {
	case r.Model == "":
		return errors.New("model: field required")
	case len(r.Messages) == 0:
		return errors.New("messages: at least one message is required")
	case r.Messages[0].Role != model.User:
		return errors.New("messages: the first message must be the user's")
	case r.Last().Role == model.Assistant:
		return errors.New("messages: the conversation must not end with the assistant")
	}
	var open []string
	seen := map[string]bool{}
	for i, m := range r.Messages {
		if blank(m.Text) && len(m.Calls) == 0 {
			return fmt.Errorf("messages.%d: content must not be empty", i)
		}
		if m.Role == model.ToolResult {
			at := slices.Index(open, m.CallID)
			if at < 0 {
				return fmt.Errorf("messages.%d: the result for %q answers no open call of the message before", i,
					m.CallID)
			}
			open = slices.Delete(open, at, at+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		if i > 0 && r.Messages[i-1].Role == m.Role {
			return fmt.Errorf("messages.%d: roles must alternate between user and assistant", i)
		}
		for _, c := range m.Calls {
			switch {
			case m.Role != model.Assistant:
				return fmt.Errorf("messages.%d: only the assistant can call tools", i)
			case c.ID == "" || seen[c.ID]:
				return fmt.Errorf("messages.%d: the ids of tool calls must be unique and not empty, got %q", i, c.ID)
			case !validName(c.Name):
				return fmt.Errorf("messages.%d: the name %q does not match %s", i, c.Name, namePattern)
			case !strings.HasPrefix(strings.TrimSpace(c.Arguments), "{") || !json.Valid([]byte(c.Arguments)):
				return fmt.Errorf("messages.%d: the arguments of %q must be a JSON object", i, c.ID)
			}
			seen[c.ID] = true
			open = append(open, c.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("messages: tool calls were found without results immediately after: %s",
			strings.Join(open, ", "))
	}
	return nil
}

const namePattern = "^[a-zA-Z0-9_-]{1,64}$"

func validName(s string) bool {
	return s != "" && len(s) <= 64 &&
		strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

// schema is the part of JSON Schema that is checked.
type schema struct {
	// Type is a name or a list of names.
	Type       json.RawMessage    `json:"type"`
	Properties map[string]*schema `json:"properties"`
	Required   []string           `json:"required"`
	Items      *schema            `json:"items"`
	AnyOf      []*schema          `json:"anyOf"`
	OneOf      []*schema          `json:"oneOf"`
	AllOf      []*schema          `json:"allOf"`
}

// offer checks a tool and adds it to the request.
func (r *Request) offer(name, description string, raw json.RawMessage) error {
	if !validName(name) {
		return fmt.Errorf("tools: the name %q does not match %s", name, namePattern)
	}
	if r.Offers(name) {
		return fmt.Errorf("tools: names must be unique, and %q is not", name)
	}
	r.Tools = append(r.Tools, name)
	r.Tokens += (len(name) + len(description) + len(raw)) / 4
	_, ok := validSchemas.Load(string(raw))
	if ok {
		return nil
	}
	var s schema
	err := json.Unmarshal(raw, &s)
	if err == nil {
		err = s.check()
	}
	if err == nil && (string(s.Type) != `"object"` || len(s.AnyOf)+len(s.OneOf)+len(s.AllOf) > 0) {
		err = errors.New("the top level must have the type object, and no anyOf, oneOf or allOf")
	}
	if err == nil && s.Properties == nil { // Anthropic is more lenient, but one schema serves both.
		err = errors.New("object schema missing properties")
	}
	if err != nil {
		return fmt.Errorf("tools: invalid schema for %q: %w", name, err)
	}
	validSchemas.Store(string(raw), struct{}{})
	return nil
}

// validSchemas keeps the server from being the slow part of a benchmark.
var validSchemas sync.Map

func (s *schema) check() error {
	if s == nil {
		return errors.New("null is not a schema")
	}
	var types []string
	if len(s.Type) > 0 && json.Unmarshal(s.Type, &types) != nil {
		types = []string{strings.Trim(string(s.Type), `"`)}
	}
	for _, t := range types {
		if !slices.Contains([]string{"object", "array", "string", "number", "integer", "boolean", "null"}, t) {
			return fmt.Errorf("%s is not a type", t)
		}
		if t == "array" && s.Items == nil {
			return errors.New("array schema missing items")
		}
	}
	inner := slices.Concat(slices.Collect(maps.Values(s.Properties)), s.AnyOf, s.OneOf, s.AllOf)
	if s.Items != nil {
		inner = append(inner, s.Items)
	}
	for _, s := range inner {
		if err := s.check(); err != nil {
			return err
		}
	}
	return nil
}
