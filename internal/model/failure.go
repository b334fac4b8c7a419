package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/secret"
)

// maxWords is how much of the server's own words an error quotes, in bytes.
const maxWords = 400

const (
	checkServer = "check that the provider is up, and try again"
	checkURL    = "check the provider's base URL"
)

// failure is why a try gave no reply.
type failure struct {
	kind          kind
	cause, advice string
	retryAfter    time.Duration
}

type kind int

const (
	final kind = iota
	passing
	silent
	contextFull
	// outOfTurn is a chat template's refusal of the order of the roles.
	outOfTurn
)

func (f *failure) Error() string {
	if f.advice == "" {
		return f.cause
	}
	return f.cause + "; " + f.advice
}

func (f *failure) Is(target error) bool { return target == ErrContextFull && f.kind == contextFull }

// complaint is an error in a server's own terms.
type complaint struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	// Code is a word from OpenAI, and an HTTP status from most others.
	Code    json.RawMessage `json:"code"`
	Details struct {
		Code string `json:"error_code"`
	} `json:"details"`
	// Metadata is where OpenRouter puts what the provider behind it said.
	Metadata struct {
		Raw string `json:"raw"`
	} `json:"metadata"`
}

// parseComplaint reads an error's body, and reports whether it was marked as one.
// A field of another type than expected is passed over.
func parseComplaint(body []byte) (complaint, bool) {
	var outer struct {
		complaint
		Object string          `json:"object"`
		Error  json.RawMessage `json:"error"`
	}
	_ = json.Unmarshal(body, &outer)
	c := outer.complaint
	wrapped := present(outer.Error)
	if wrapped && json.Unmarshal(outer.Error, &c) != nil && c.Message == "" {
		_ = json.Unmarshal(outer.Error, &c.Message)
	}
	c.Message = strings.TrimSpace(cmp.Or(c.Message, string(body)) + " " + c.Metadata.Raw)
	return c, wrapped || outer.Object == "error"
}

func present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

// complaintIn finds an error that came after the status 200. go-openai loses one
// that follows a comment, as OpenRouter's do, or that is not in OpenAI's own shape.
func complaintIn(tail []byte) (complaint, bool) {
	for line := range bytes.Lines(tail) {
		field, value, _ := bytes.Cut(line, []byte(":"))
		// llama.cpp has used a field of its own.
		if own := string(field) == "error"; own || string(field) == "data" {
			if c, marked := parseComplaint(value); marked || own {
				return c, true
			}
		}
	}
	return parseComplaint(tail)
}

// status is the one that an error within a stream would have had on its own.
func (c complaint) status() int {
	if code, err := strconv.Atoi(strings.Trim(string(c.Code), `"`)); err == nil && code >= 400 && code < 600 {
		return code
	}
	switch c.Type {
	case "invalid_request_error":
		return http.StatusBadRequest
	case "authentication_error":
		return http.StatusUnauthorized
	case "permission_error":
		return http.StatusForbidden
	case "not_found_error":
		return http.StatusNotFound
	case "rate_limit_error":
		return http.StatusTooManyRequests
	}
	return http.StatusInternalServerError
}

// judge tells what an error means. The status is zero for one within a stream.
// Servers agree on few codes, so their words count as well.
func (p Provider) judge(status int, c complaint) *failure {
	source := fmt.Sprintf("HTTP %d", status)
	if status == 0 {
		source, status = "an error in the stream", c.status()
	}
	all := strings.ToLower(strings.Join([]string{c.Type, string(c.Code), c.Details.Code, c.Message}, " "))
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(all, phrase) })
	}
	f := &failure{}
	switch {
	case status/100 == 3:
		f.cause, f.advice = "the server redirects, and the key is not sent on", checkURL
		c.Message = "" // It quotes a URL.
	case status == http.StatusUnauthorized, says("invalid_api_key", "api key not valid"):
		f.cause, f.advice = "the key was refused", p.keyAdvice()
		if p.Key == "" {
			f.cause = "the server wants a key"
		} else {
			// This is where servers quote it, and safe leaves a very short one alone.
			c.Message = strings.ReplaceAll(c.Message, p.Key, secret.Mask)
		}
	case status == http.StatusPaymentRequired,
		says("insufficient_quota", "billing_error", "billing_hard_limit", "spend_limit", "credit balance"):
		f.cause, f.advice = "the account is out of credit or over its spending limit", "see to its billing with the provider"
	case status == http.StatusTooManyRequests:
		f.kind, f.cause, f.advice = passing, "the provider's rate limit was reached", "run fewer agents at once, or try again later"
	case status == http.StatusRequestEntityTooLarge,
		says("context_length_exceeded", "context length", "context window", "context size", "context limit",
			"prompt is too long", "input is too long", "maximum model length", "maximum number of tokens allowed"):
		f.kind, f.cause, f.advice = contextFull, ErrContextFull.Error(), "send less, or use a model with a larger context"
	case says("model_not_found", "not a valid model"), status == http.StatusNotFound && says("model"):
		f.cause, f.advice = "the provider has no such model", "check the model's name"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		f.cause, f.advice = "the server has nothing at that address", checkURL+" and the model's name"
	case status == http.StatusForbidden:
		f.cause, f.advice = "the provider denied access", p.keyAdvice()+", and that the account may use this model"
	case says("after role 'tool'", "roles must alternate"):
		f.kind, f.cause, f.advice = outOfTurn, "the model's chat template refused the conversation", "use a model that can call tools"
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict:
		f.kind, f.cause, f.advice = passing, "the provider failed", checkServer
	default:
		f.cause, f.advice = "the request was refused", "check the model's settings, and that it can call tools"
	}
	if words := p.safe(c.Message); words != "" {
		source += ": " + words
	}
	f.cause += " (" + source + ")"
	return f
}

// safe makes a server's words fit for an error. It masks before it cuts, so that
// no part of the key is left.
func (p Provider) safe(words string) string {
	return plain.Cut(secret.Set{p.Key}.Hide(plain.Line(words)), maxWords)
}
