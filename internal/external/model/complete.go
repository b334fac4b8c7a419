package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Client talks to one model. It remembers what the server has shown of itself, such as its limits,
// so one client should serve the steps of one conversation. It is not safe for concurrent use.
type Client struct {
	provider Provider
	model    string
	dialect  dialect
	window   window
}

// NewClient returns a client for a provider's model.
func NewClient(p Provider, model string) *Client {
	c := &Client{provider: p, model: model}
	c.dialect.api, c.dialect.outputLimit = p.API, anthropicMaxOutput
	if p.API == OpenAI && p.isOpenAI() {
		c.dialect.api = Responses // Its current models take tools through no other API.
	}
	return c
}

// Name returns "provider/model".
func (c *Client) Name() string { return c.provider.Name + "/" + c.model }

// Provider returns the provider that the client was made for.
func (c *Client) Provider() Provider { return c.provider }

// Complete asks for one reply. It asks again only if the server refused the request's form and
// another may do; whether to wait for a server that is unavailable is the caller's choice.
//
// Its own errors name the provider and the model, and are safe to show. A reply that had to be
// thrown away still has its Usage. When ctx ends, the error is ctx.Err().
func (c *Client) Complete(ctx context.Context, r Request) (Reply, error) {
	reply, f := c.complete(ctx, r)
	switch {
	case f == nil:
		return reply, nil
	case ctx.Err() != nil:
		return Reply{Usage: reply.Usage}, ctx.Err()
	case f.kind == noSuchModel:
		if names, err := c.provider.models(ctx); err == nil && len(names) > 0 {
			f.advice = c.provider.offer(names, c.model)
		}
	}
	return Reply{Usage: reply.Usage}, fmt.Errorf("model %s: %w", c.Name(), f)
}

func (c *Client) complete(ctx context.Context, r Request) (Reply, *failure) {
	if err := c.provider.check(); err != nil {
		return Reply{}, &failure{cause: err.Error()}
	}
	// An agent has one effort for all its models, and not every API has the lowest levels.
	levels := c.provider.API.Efforts()
	if r.Effort != "" && !slices.Contains(levels, r.Effort) {
		r.Effort = levels[0]
	}
	r.Messages = normalize(r.Messages, c.provider.API)
	for {
		if c.dialect.noImages {
			r.Messages = withoutImages(r.Messages)
		}
		d, f := c.ask(ctx, c.adapted(r))
		if f == nil {
			reply := d.reply(r, c.source())
			return reply, c.checkWindow(ctx, r, d)
		}
		switch {
		case c.adapt(r, f):
		case refusesImages(r, f):
			c.dialect.noImages = true
		default:
			return Reply{}, f
		}
	}
}

// exchange is one request and its stream, in the terms of one API.
type exchange interface {
	// request returns the path to post to, and the body.
	request(r Request) (path string, body []byte, err error)
	// addEvent adds an event's data to the draft. It returns io.EOF after the stream's last event.
	addEvent(data []byte) error
}

func (c *Client) newExchange(d *draft) exchange {
	switch c.dialect.api {
	case Anthropic:
		return &messagesExchange{Client: c, draft: d}
	case Responses:
		return &responsesExchange{Client: c, draft: d}
	}
	return &chatExchange{Client: c, draft: d}
}

// ask makes one request, and returns the draft of a reply, which is whole unless there is a failure.
func (c *Client) ask(ctx context.Context, r Request) (*draft, *failure) {
	d := &draft{preview: preview{show: r.OnText}}
	x := c.newExchange(d)
	path, body, err := x.request(r)
	if err != nil {
		return nil, &failure{cause: "the request cannot be made: " + c.provider.sanitize(err.Error())}
	}
	t := newRoundTrip(ctx, c.provider)
	defer t.close()
	if err := t.send(c.provider.url(path), body); err != nil {
		return nil, t.explain(err, false)
	}
	return d, t.readReply(x, d)
}

// readReply has an exchange fill its draft from the stream.
func (t *roundTrip) readReply(x exchange, d *draft) *failure {
	err := t.events(func(data []byte) error {
		err := x.addEvent(data)
		if sizeErr := d.checkSize(); sizeErr != nil {
			return sizeErr
		}
		return err
	})
	_, failed := errors.AsType[*failure](err)
	field, misread := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case misread:
		cause := t.provider.sanitize(fmt.Sprintf(
			"errand does not understand the server's stream, where %q is a JSON %s",
			field.Field, field.Value))
		return &failure{cause: cause, advice: "check the provider's api in the config"}
	case failed, d.stop == "":
		return t.explain(err, d.size > 0)
	case errors.Is(err, io.EOF):
		t.drain()
	}
	return nil
}
