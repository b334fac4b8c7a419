package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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

// ours has no step between the two: whoever can give an agent a turn can run commands.
func (s scope) ours() api.Scope {
	if s == read {
		return api.ScopeRead
	}
	return api.ScopeAdmin
}

type method struct {
	scope scope
	call  func(context.Context, json.RawMessage) (any, error)
}

func (d *Door) allMethods() map[string]method {
	return map[string]method{
		"health":          takes(read, d.health),
		"status":          takes(read, d.status),
		"system-presence": takes(read, d.presence),
		"agents.list":     takes(read, d.listAgents),

		"tasks.list":    takes(read, d.listTasks),
		"tasks.get":     takes(read, d.getTask),
		"tasks.history": takes(read, d.taskHistory),
		"tasks.cancel":  takes(write, d.cancelTask),
		"tasks.retry":   takes(write, d.settleWith(d.service.Redeliver, true)),
		"tasks.dismiss": takes(write, d.settleWith(d.service.Dismiss, false)),

		"cron.status": takes(read, d.cronStatus),
		"cron.list":   takes(read, d.listJobs),
		"cron.get":    takes(read, d.getJob),
		"cron.runs":   takes(read, d.listRuns),
		"cron.add":    takes(admin, d.addJob),
		"cron.update": takes(admin, d.updateJob),
		"cron.remove": takes(admin, d.removeJob),
		"cron.run":    takes(admin, d.runJob),

		"agent":      takes(write, d.startRun),
		"agent.wait": takes(write, d.waitForRun),
		"chat.abort": takes(write, d.abortRuns),

		"wake":           takes(write, d.wake),
		"last-heartbeat": takes(read, d.lastHeartbeat),
		"set-heartbeats": takes(admin, d.setHeartbeats),
	}
}

// takes makes a method of a function, whose parameters are all that a caller may send.
func takes[Params, Result any](s scope, call func(context.Context, Params) (Result, error)) method {
	return method{s, func(ctx context.Context, raw json.RawMessage) (any, error) {
		var params Params
		if err := decode(raw, &params); err != nil {
			return nil, err
		}
		return call(ctx, params)
	}}
}

func (d *Door) call(ctx context.Context, req request) (any, error) {
	m, known := d.methods[req.Method]
	if !known {
		return nil, refusal("unknown method: %s", plain.Fit(req.Method, 80))
	}
	if err := service.Require(ctx, m.scope.ours()); err != nil {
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

// pageSize returns the limit that a caller gave, or else the usual one.
func pageSize(given *int, usual, most int) (int, error) {
	switch {
	case given == nil:
		return usual, nil
	case *given < 1 || *given > most:
		return 0, badParams("limit must be from 1 to %d", most)
	}
	return *given, nil
}

// nothing is a list that OpenClaw's clients need, of things that errand does not have.
type nothing [0]struct{}
