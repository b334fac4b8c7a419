package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
)

// maxWords is how much of the server's own words an error quotes, in bytes.
const maxWords = 400

const (
	checkServer = "check that the provider is up, and try again"
	checkURL    = "check the provider's base URL"
	sendLess    = "send less, or use a model with a larger context"
)

// failure is why a try gave no reply.
type failure struct {
	kind          kind
	cause, advice string
	retryAfter    time.Duration
	// lowerText is all that the server said, in lower case. It is never shown.
	lowerText string
}

type kind int

const (
	final kind = iota
	passing
	brokeOff
	contextFull
	noSuchModel
	// badRequest is a refusal of the request's form, which the client may be able to change.
	badRequest
)

func (f *failure) Error() string {
	if f.advice == "" {
		return f.cause
	}
	return f.cause + "; " + f.advice
}

func (f *failure) Is(target error) bool {
	switch f.kind {
	case contextFull:
		return target == ErrContextFull
	case passing:
		return target == ErrUnavailable
	case brokeOff:
		return target == ErrUnavailable || target == ErrBrokeOff
	}
	return false
}

// mentions reports whether the server used one of the phrases.
func (f *failure) mentions(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(f.lowerText, phrase) })
}

// RetryAfter returns the pause that the server asked for with an error of Complete, or zero.
func RetryAfter(err error) time.Duration {
	if f, ok := errors.AsType[*failure](err); ok {
		return max(f.retryAfter, 0)
	}
	return 0
}

// Cause returns an error of Complete without its advice.
func Cause(err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return strings.TrimSuffix(err.Error(), "; "+f.advice)
	}
	return err.Error()
}

// serverError is an error as a server sends it.
type serverError struct {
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

// parseServerError reads an error's body, and reports whether it was marked as one.
// A field of another type than expected is passed over.
func parseServerError(body []byte) (serverError, bool) {
	var outer struct {
		serverError
		Object string          `json:"object"`
		Error  json.RawMessage `json:"error"`
	}
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) == 1 {
		body = list[0] // Gemini sends a list of one.
	}
	_ = json.Unmarshal(body, &outer)
	c := outer.serverError
	wrapped := present(outer.Error)
	if wrapped && json.Unmarshal(outer.Error, &c) != nil && c.Message == "" {
		_ = json.Unmarshal(outer.Error, &c.Message)
	}
	c.Message = strings.TrimSpace(cmp.Or(c.Message, string(body)) + " " + c.Metadata.Raw)
	return c, wrapped || outer.Object == "error" || outer.Type == "error"
}

func present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

// serverErrorIn finds an error that came after the status 200, in any of the forms that servers give it.
func serverErrorIn(tail []byte) (serverError, bool) {
	for line := range bytes.Lines(tail) {
		field, value, _ := bytes.Cut(line, []byte(":"))
		// llama.cpp has used a field of its own.
		own := string(field) == "error"
		if own || string(field) == "data" {
			c, marked := parseServerError(value)
			if marked || own {
				return c, true
			}
		}
	}
	return parseServerError(tail)
}

// eventHead is embedded in each API's event, and has the fields in which servers mark one as an error.
type eventHead struct {
	Type   string          `json:"type"`
	Object string          `json:"object"`
	Error  json.RawMessage `json:"error"`
}

func (h *eventHead) isError() bool {
	return h.Type == "error" || h.Object == "error" || present(h.Error)
}

// readEvent decodes an event's data. An error from the server counts even if its other fields cannot be read.
func (p Provider) readEvent(data []byte, event interface{ isError() bool }) error {
	err := json.Unmarshal(data, event)
	if event.isError() {
		return p.streamError(data)
	}
	return err
}

// streamError judges an event that is an error.
func (p Provider) streamError(data []byte) *failure {
	c, _ := parseServerError(data)
	return p.classify(0, c)
}

// status is the one that an error within a stream would have had on its own.
func (c serverError) status() int {
	if code, err := strconv.Atoi(strings.Trim(string(c.Code), `"`)); err == nil && code >= 400 && code < 600 {
		return code
	}
	name := c.Type + " " + string(c.Code)
	switch {
	case c.Type == "authentication_error":
		return http.StatusUnauthorized
	case c.Type == "permission_error":
		return http.StatusForbidden
	case c.Type == "not_found_error":
		return http.StatusNotFound
	case strings.Contains(name, "rate_limit"):
		return http.StatusTooManyRequests
	case strings.Contains(name, "invalid_"), strings.Contains(name, "_policy"), strings.Contains(name, "_mismatch"):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// The words in which servers say what is wrong, in lower case.
var (
	outOfCredit = []string{
		"insufficient_quota", "billing_error", "billing_hard_limit", "spend_limit", "credit balance",
		"insufficient balance", "exceeded_current_quota", "specified api usage limits",
	}
	tooLarge = []string{
		"context_length", "context length", "context window", "context_window", "context size", "context limit",
		"maximum model length", "maximum prompt length", "maximum allowed input length", "max_model_len",
		"prompt is too long", "prompt too long", "input is too long", "input too long", "too long for",
		"maximum number of tokens allowed", "too many tokens", "too many input tokens", "token limit",
		"input tokens exceed", "range of input length", "exceeds the maximum number of tokens", "reduce the length",
		"string_above_max_length", "prompt exceeds max length", "too large", "too_large",
	}
)

// classify decides what an error means. The status is zero for one within a stream. Servers agree on few codes, so
// their words count as well.
func (p Provider) classify(status int, c serverError) *failure {
	source := fmt.Sprintf("HTTP %d", status)
	if status == 0 {
		source, status = "an error in the stream", c.status()
	}
	f := &failure{
		lowerText: strings.ToLower(strings.Join([]string{c.Type, string(c.Code), c.Details.Code, c.Message}, " ")),
	}
	switch {
	case status/100 == 3:
		f.cause, f.advice = "the server redirects, and the key is not sent on", checkURL
		c.Message = "" // It quotes a URL.
	case status == http.StatusUnauthorized, f.mentions("invalid_api_key", "api key not valid", "pass a valid api key"):
		f.cause, f.advice = "the key was refused", p.keyAdvice()
		if p.Key == "" {
			f.cause = "the server wants a key"
		} else {
			// This is where servers quote it, and sanitize leaves a very short one alone.
			c.Message = strings.ReplaceAll(c.Message, p.Key, secret.Mask)
		}
	case status == http.StatusPaymentRequired, f.mentions(outOfCredit...):
		f.cause = "the account is out of credit or over its spending limit"
		f.advice = "see to its billing with the provider"
	// One request that is larger than the allowance for a minute also gets a 429, which no wait cures.
	case status == http.StatusTooManyRequests && !f.mentions("request too large", "context_length_exceeded"):
		f.kind, f.cause = passing, "the provider's rate limit was reached"
		f.advice = "run fewer agents at once, or try again later"
	case status == http.StatusRequestEntityTooLarge, f.mentions(tooLarge...):
		f.kind, f.cause, f.advice = contextFull, ErrContextFull.Error(), sendLess
	case f.mentions("model_not_found", "not a valid model", "invalid model", "model not exist"),
		status == http.StatusNotFound && f.mentions("model"):
		f.kind, f.cause, f.advice = noSuchModel, "the provider has no such model", "check the model's name"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status == http.StatusNotImplemented:
		f.cause, f.advice = "the server has nothing at that address", checkURL+" and the model's name"
	case status == http.StatusForbidden:
		f.cause, f.advice = "the provider denied access", p.keyAdvice()+", and that the account may use this model"
	// llama.cpp answers 500 when a chat template refuses the order of the roles.
	case status >= 500 && !f.mentions(outOfTurn...), status == http.StatusRequestTimeout, status == http.StatusConflict:
		f.kind, f.cause, f.advice = passing, "the provider failed", checkServer
	default:
		f.kind, f.cause = badRequest, "the request was refused"
		f.advice = "check the model's settings, and that it can call tools"
	}
	words := p.sanitize(c.Message)
	if words != "" {
		source += ": " + words
	}
	f.cause += " (" + source + ")"
	return f
}

// sanitize makes a server's words fit for an error. It masks before it cuts, so that
// no part of the key is left.
func (p Provider) sanitize(words string) string {
	return plain.Cut(secret.Set{p.Key}.Hide(plain.Line(words)), maxWords)
}
