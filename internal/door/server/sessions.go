package server

import (
	"cmp"
	"context"
	"strconv"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/sse"
)

// SessionKey is the {key} of a route.
type SessionKey struct {
	Key string `path:"key" doc:"A whole session key, or a name among the main agent's sessions."`
}

func (r router) addSessionRoutes() {
	s := r.service
	read := r.allowing(service.ReadSessions)
	talk := r.allowing(service.TalkToAgents)
	withBody(talk, operation("POST /v1/agent", "askAgent", "Run a turn of a built-in agent as a task"), s.Ask)
	withBody(talk, operation("POST /v1/system/events", "systemEvent", "Queue a line of text for an agent"),
		s.SystemEvent)
	handle(read, operation("GET /v1/sessions", "listSessions", "List sessions, the most recently used first"),
		func(ctx context.Context, in *Paging) (api.SessionPage, error) {
			return s.Sessions(ctx, api.SessionQuery{Limit: in.Limit, Cursor: in.Cursor})
		})

	type transcript struct {
		SessionKey
		Limit  int   `query:"limit" doc:"How many messages, at most 1000. The default is 100."`
		Before int64 `query:"before" doc:"Leave out the messages from this number on."`
	}
	handle(read, operation("GET /v1/sessions/{key}", "getSession", "Get a session with its last messages"),
		func(ctx context.Context, in *transcript) (api.Transcript, error) {
			return s.Session(ctx, in.Key, api.TranscriptQuery{Before: in.Before, Limit: in.Limit})
		})

	type message struct {
		SessionKey
		Body api.Say
	}
	handle(talk, operation("POST /v1/sessions/{key}/messages", "say", "Speak in a session, or give it a slash command"),
		func(ctx context.Context, in *message) (api.Said, error) { return s.Say(ctx, in.Key, in.Body) })

	type updates struct {
		SessionKey
		After  string `query:"after" pattern:"^[0-9]{1,18}$" patternDescription:"a message's number" doc:"Start after this message. The default is from now."`
		Resume string `header:"Last-Event-ID" pattern:"^[0-9]{1,18}$" patternDescription:"a message's number" doc:"The same, and wins over after."`
	}
	op := operation("GET /v1/sessions/{key}/stream", "streamSession",
		"Follow a session's messages, and replies as they are written")
	eventStream[api.SessionUpdate](read, op, func(ctx context.Context, in *updates, w *sse.Writer) error {
		return s.FollowSession(ctx, in.Key, optionalInt[int64](cmp.Or(in.Resume, in.After)),
			func(u api.SessionUpdate) error {
				return w.Send(sse.Event{ID: strconv.FormatInt(u.Seq, 10), Data: u})
			})
	})

	handle(r.allowing(service.ReadGateway),
		operation("GET /v1/channels", "checkChannels", "Check each chat account's tokens"),
		func(ctx context.Context, _ *struct{}) (api.Channels, error) { return s.Channels(ctx) })
	withBody(r.allowing(service.ChangeGateway),
		operation("POST /v1/channels/test", "testChannel", "Send a test message"),
		s.TestChannel)
}
