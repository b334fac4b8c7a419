package model

import (
	"regexp"
	"slices"
	"strconv"
	"sync"
)

const (
	// anthropicMaxOutput is the limit of Anthropic's current models. The Messages API requires a
	// limit, and a model with a lower one names it in its refusal.
	anthropicMaxOutput = 128_000
	// leastOutputLimit is where the search for a limit that a server does not name ends.
	leastOutputLimit = 4000
)

// outOfTurn are the words in which a chat template refuses the order of the roles.
var outOfTurn = []string{"after role 'tool'", "roles must alternate"}

// dialect is how a server wants its requests. Nothing tells that beforehand, so the client starts
// with the API's usual form and learns from refusals, which cost nothing.
type dialect struct {
	api API
	// outputLimit is what the Messages API is sent if the request has no limit of its own.
	outputLimit int
	// strictRoles has the assistant speak between a tool's result and the user.
	strictRoles bool
	// newLimitField sends max_completion_tokens in place of max_tokens, which is all that Ollama knows.
	newLimitField bool
	// noCacheControl and noInclude leave out fields that a compatible server may not know.
	noCacheControl, noInclude bool
	// needsContent and needsSignature fill in for reasoning that a message lacks, as one does that
	// another model wrote.
	needsContent, needsSignature bool
	// noImages sends words in place of images.
	noImages bool
	// refused is the reasoning that the server would not take back, as after a change of account.
	refused map[string]bool
}

// adapted returns a request in the server's dialect.
func (c *Client) adapted(r Request) Request {
	r.Messages = slices.Clone(r.Messages)
	for i, m := range r.Messages {
		if m.Reasoning != nil && (m.Reasoning.Source != c.source() || c.dialect.refused[m.Reasoning.ID]) {
			r.Messages[i].Reasoning = nil
		}
	}
	if c.dialect.api == OpenAI {
		r.Messages = moveImagesToUser(r.Messages)
	}
	if c.dialect.strictRoles {
		r.Messages = separateResultsFromUser(r.Messages)
	}
	return r
}

// adapt changes the dialect to meet a refusal, and reports whether it did. Each change can be made
// only so often, so a server that refuses everything is not asked for ever.
func (c *Client) adapt(r Request, f *failure) bool {
	d := &c.dialect
	if f.kind == passing || f.kind == brokeOff {
		return false
	}
	if d.api == OpenAI && f.mentions("v1/responses") {
		// The other way out that the server offers, turning reasoning off, would go unnoticed.
		d.api = Responses
		return true
	}
	if f.kind != badRequest && f.kind != contextFull {
		return false
	}
	if d.api == Anthropic && r.MaxOutput == 0 && f.mentions("max_tokens", "output tokens", "in the completion") {
		return d.lowerOutputLimit(f.lowerText)
	}
	switch {
	case f.mentions(outOfTurn...):
		return turnOn(&d.strictRoles)
	case f.mentions("max_completion_tokens") && r.MaxOutput > 0:
		return turnOn(&d.newLimitField)
	case f.mentions("cache_control"):
		return turnOn(&d.noCacheControl)
	case f.mentions("encrypted content is not supported"):
		return turnOn(&d.noInclude)
	case f.mentions("reasoning_content") && f.mentions("passed back", "missing"):
		return turnOn(&d.needsContent)
	case f.mentions("thought_signature") && f.mentions("missing"):
		return turnOn(&d.needsSignature)
	case f.mentions("signature", "encrypted", "`thinking`", "reasoning_content", "reasoning_details",
		"type 'reasoning'"):
		return d.giveUpReasoning(c.adapted(r).Messages)
	}
	return false
}

// turnOn sets a flag, and reports whether that changed it.
func turnOn(flag *bool) bool {
	changed := !*flag
	*flag = true
	return changed
}

// namedLimit finds the limit in such words as "max_tokens: 128000 > 64000, which is the maximum".
var namedLimit = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:max_tokens: \d+ > |\[1, ?|at most |less than or equal to )(\d+)`)
})

func (d *dialect) lowerOutputLimit(said string) bool {
	match := namedLimit().FindStringSubmatch(said)
	if match != nil {
		limit, _ := strconv.Atoi(match[1])
		if limit > 0 && limit < d.outputLimit {
			d.outputLimit = limit
			return true
		}
	}
	if d.outputLimit/2 < leastOutputLimit {
		return false
	}
	d.outputLimit /= 2
	return true
}

// giveUpReasoning stops the reasoning of these messages from being sent, and reports whether they had any.
func (d *dialect) giveUpReasoning(sent []Message) (changed bool) {
	if d.refused == nil {
		d.refused = map[string]bool{}
	}
	for _, m := range sent {
		if m.Reasoning != nil {
			d.refused[m.Reasoning.ID], changed = true, true
		}
	}
	return changed
}
