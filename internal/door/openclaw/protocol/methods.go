package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
)

// scope is one of OpenClaw's.
type scope string

const (
	read  scope = "operator.read"
	write scope = "operator.write"
	admin scope = "operator.admin"
)

type method struct {
	// scope is what OpenClaw says that the method needs. It only words a refusal.
	scope  scope
	action service.Action
	call   func(context.Context, json.RawMessage) (any, error)
}

func (d *Door) allMethods() map[string]method {
	return map[string]method{
		"health":          newMethod(read, service.ReadGateway, d.health),
		"status":          newMethod(read, service.ReadGateway, d.status),
		"system-presence": newMethod(read, service.ReadGateway, d.presence),
		"agents.list":     newMethod(read, service.ReadSessions, d.listAgents),

		"tasks.list":    newMethod(read, service.ReadTasks, d.listTasks),
		"tasks.get":     newMethod(read, service.ReadTasks, d.getTask),
		"tasks.history": newMethod(read, service.ReadTasks, d.taskHistory),
		"tasks.cancel":  newMethod(write, service.ChangeTasks, d.cancelTask),
		"tasks.retry":   newMethod(write, service.ChangeTasks, d.deliveryMethod(d.service.Redeliver, true)),
		"tasks.dismiss": newMethod(write, service.ChangeTasks, d.deliveryMethod(d.service.Dismiss, false)),

		"cron.status": newMethod(read, service.ReadJobs, d.cronStatus),
		"cron.list":   newMethod(read, service.ReadJobs, d.listJobs),
		"cron.get":    newMethod(read, service.ReadJobs, d.getJob),
		"cron.runs":   newMethod(read, service.ReadJobs, d.listRuns),
		"cron.add":    newMethod(admin, service.ChangeJobs, d.addJob),
		"cron.update": newMethod(admin, service.ChangeJobs, d.updateJob),
		"cron.remove": newMethod(admin, service.ChangeJobs, d.removeJob),
		"cron.run":    newMethod(admin, service.ChangeJobs, d.runJob),

		"agent":      newMethod(write, service.TalkToAgents, d.startRun),
		"agent.wait": newMethod(write, service.TalkToAgents, d.waitForRun),
		"chat.abort": newMethod(write, service.TalkToAgents, d.abortRuns),

		"wake":           newMethod(write, service.TalkToAgents, d.wake),
		"last-heartbeat": newMethod(read, service.ReadSessions, d.lastHeartbeat),
		"set-heartbeats": newMethod(admin, service.TalkToAgents, d.setHeartbeats),
	}
}

// newMethod makes a method of a function, whose parameters are all that a caller may send.
func newMethod[Params, Result any](
	s scope, action service.Action, call func(context.Context, Params) (Result, error),
) method {
	return method{s, action, func(ctx context.Context, raw json.RawMessage) (any, error) {
		var params Params
		if err := decode(raw, &params); err != nil {
			return nil, err
		}
		return call(ctx, params)
	}}
}

// scopesOf returns those of OpenClaw's scopes whose methods the caller may all call.
func (d *Door) scopesOf(ctx context.Context) []scope {
	scopes := []scope{read, write, admin}
	for _, m := range d.methods {
		if !service.May(ctx, m.action) {
			scopes = slices.DeleteFunc(scopes, func(s scope) bool { return s == m.scope })
		}
	}
	return scopes
}

func (d *Door) call(ctx context.Context, req request) (any, error) {
	m, known := d.methods[req.Method]
	if !known {
		return nil, refusal("unknown method: %s", plain.Fit(req.Method, 80))
	}
	if err := service.Authorize(ctx, m.action); err != nil {
		f := &failure{Code: codeForbidden, Message: "missing scope: " + string(m.scope) + "; " + err.Error()}
		return nil, f.with(details{Code: "MISSING_SCOPE", MissingScope: m.scope, RequiredScopes: []scope{m.scope}})
	}
	d.refresh()
	payload, err := m.call(ctx, req.Params)
	if api.HasCode(err, api.CodeInvalid) {
		err = refusal("invalid %s params: %v", req.Method, err)
	}
	return payload, err
}

// decode names what it refuses, and repeats no value, which might be a secret.
func decode(raw json.RawMessage, into any) error {
	if len(raw) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil || api.HasCode(err, api.CodeInvalid) {
		return err
	}
	name, unknown := strings.CutPrefix(err.Error(), "json: unknown field ")
	if unknown {
		return badParams("errand does not support %s; leave it out", plain.Fit(name, 80))
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return badParams("%s has a value of the wrong type",
			plain.Fit(wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], 80))
	}
	return badParams("they must be an object, whose values have the right types")
}

// pageSize returns the limit that a caller gave, or else the default.
func pageSize(given *int, usual, most int) (int, error) {
	switch {
	case given == nil:
		return usual, nil
	case *given < 1 || *given > most:
		return 0, badParams("limit must be from 1 to %d", most)
	}
	return *given, nil
}

// emptyList is an empty JSON list, for fields that OpenClaw's clients require and errand has no data for.
type emptyList [0]struct{}
