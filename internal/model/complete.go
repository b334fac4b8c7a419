package model

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/errand-run/errand/internal/pace"
)

const (
	maxTries = 4
	// firstPause grows fourfold with each try.
	firstPause = 250 * time.Millisecond
	// maxSilences is low because each one takes minutes.
	maxSilences   = 2
	maxRetryAfter = 2 * time.Minute
)

// Complete asks for one reply, and tries again after errors that may pass. Its own
// errors name the provider and the model, and are safe to show. When ctx ends, it
// returns ctx.Err().
func Complete(ctx context.Context, p Provider, r Request) (Reply, error) {
	reply, f := retry(ctx, p, r)
	switch {
	case f == nil:
		return reply, nil
	case ctx.Err() != nil:
		return Reply{}, ctx.Err()
	}
	return Reply{}, fmt.Errorf("model %s/%s: %w", p.Name, r.Model, f)
}

func retry(ctx context.Context, p Provider, r Request) (Reply, *failure) {
	if err := p.check(); err != nil {
		return Reply{}, &failure{cause: err.Error()}
	}
	r.Messages = tidy(r.Messages, p.API)
	silences := 0
	for tries, pause := 1, firstPause; ; tries, pause = tries+1, pause*4 {
		reply, f := ask(ctx, p, r)
		if f != nil && f.kind == outOfTurn {
			// Nothing says beforehand which servers have so strict a chat template.
			if bridged := bridge(r.Messages); len(bridged) > len(r.Messages) {
				r.Messages = bridged
				reply, f = ask(ctx, p, r)
			}
		}
		if f == nil || ctx.Err() != nil || f.kind != passing && f.kind != silent {
			return reply, f
		}
		if f.kind == silent {
			silences++
		}
		if f.retryAfter > maxRetryAfter {
			f.advice = fmt.Sprintf("it asks for a wait of %s, and errand waits %s at most, so try again later",
				f.retryAfter.Round(time.Second), maxRetryAfter)
			return Reply{}, f
		}
		if tries == maxTries || silences == maxSilences {
			f.advice = fmt.Sprintf("gave up after %d tries; %s", tries, f.advice)
			return Reply{}, f
		}
		// Calls that failed together should not all come back together.
		wait := pause + rand.N(pause/4)
		if f.retryAfter > 0 {
			wait = f.retryAfter
		}
		if r.OnRetry != nil {
			r.OnRetry(f.cause, wait)
		}
		if !pace.Sleep(ctx, wait) {
			return Reply{}, f
		}
	}
}

func (p Provider) check() error {
	if p.API != OpenAI && p.API != Anthropic {
		return fmt.Errorf("the provider's API is %q; set it to %q or %q", p.API, OpenAI, Anthropic)
	}
	if p.BaseURL != "" {
		// The URL is not quoted, since it may hold a password.
		if u, err := url.Parse(p.BaseURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("the provider's base URL is not valid; set it to one such as http://localhost:11434/v1")
		}
	}
	if strings.ContainsFunc(p.Key, unicode.IsControl) {
		return errors.New("the key has a line break or a control character in it; " + p.keyAdvice())
	}
	return nil
}

func (p Provider) keyAdvice() string {
	switch {
	case p.KeyEnv == "":
		return "give the provider a valid key in the config"
	case p.Key == "":
		return "set " + p.KeyEnv + " for the gateway"
	}
	return "check " + p.KeyEnv
}

// Tokens estimates what a message takes of a model's context. It errs on the high
// side for prose and code, which have about four bytes to a token.
func Tokens(m Message) int {
	n := tokens(len(m.Text) + len(m.CallID))
	for _, c := range m.Calls {
		n += tokens(len(c.ID) + len(c.Name) + len(c.Arguments))
	}
	return n
}

// tokens includes the markers that a chat template puts around each part.
func tokens(bytes int) int { return 4 + (bytes+2)/3 }

func inputTokens(r Request) int {
	n := tokens(len(r.System))
	for _, m := range r.Messages {
		n += Tokens(m)
	}
	for _, t := range r.Tools {
		n += tokens(len(t.Name) + len(t.Description) + len(t.Schema))
	}
	return n
}
