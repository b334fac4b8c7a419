package client

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func sessionPath(key, action string) string { return "/v1/sessions/" + segment(key) + action }

// Ask queues a turn of a built-in agent as a task. Its summary is the reply.
func (c *Client) Ask(ctx context.Context, in api.Ask) (task.Task, error) {
	named(&in.Common)
	return post[task.Task](ctx, c, repeatable, "/v1/agent", in)
}

// Sessions returns a page of sessions, the most recently used first.
func (c *Client) Sessions(ctx context.Context, q api.SessionQuery) (api.SessionPage, error) {
	return get[api.SessionPage](ctx, c, "/v1/sessions", params("limit", strconv.Itoa(q.Limit), "cursor", q.Cursor))
}

// Session returns a session with its last messages.
func (c *Client) Session(ctx context.Context, key string, q api.TranscriptQuery) (api.Transcript, error) {
	return get[api.Transcript](ctx, c, sessionPath(key, ""),
		params("limit", strconv.Itoa(q.Limit), "before", strconv.FormatInt(q.Before, 10)))
}

// Say stores a person's message for a session, or carries out a command such as /tasks.
func (c *Client) Say(ctx context.Context, key string, in api.Say) (api.Said, error) {
	in.MessageID = cmp.Or(in.MessageID, uuid.NewString())
	return post[api.Said](ctx, c, repeatable, sessionPath(key, "/messages"), in)
}

// FollowSession gives each update of a session to each, with no message missed or
// repeated across restarts of the gateway, until ctx ends or each returns an error. It
// starts after message number after or, if that is nil, from now.
func (c *Client) FollowSession(ctx context.Context, key string, after *int64, each func(
	api.SessionUpdate,
) error) error {
	r := request{method: http.MethodGet, path: sessionPath(key, "/stream"), lastEventID: optional(after)}
	return follow(ctx, c, r, func(u api.SessionUpdate) (bool, error) { return false, each(u) })
}

// SystemEvent stores a line of text for an agent's next turn.
func (c *Client) SystemEvent(ctx context.Context, in api.SystemEvent) (api.Said, error) {
	in.MessageID = cmp.Or(in.MessageID, uuid.NewString())
	return post[api.Said](ctx, c, repeatable, "/v1/system/events", in)
}

// Channels has the gateway check each chat account's tokens.
func (c *Client) Channels(ctx context.Context) (api.Channels, error) {
	return get[api.Channels](ctx, c, "/v1/channels", nil)
}

// TestChannel sends a message now, and returns where it went.
func (c *Client) TestChannel(ctx context.Context, in api.ChannelTest) (task.Origin, error) {
	return post[task.Origin](ctx, c, once, "/v1/channels/test", in)
}
