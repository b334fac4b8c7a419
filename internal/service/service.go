// Package service is everything that a caller can ask for. The API, the UI, MCP and OpenClaw's
// protocol are doors onto it, and so is the CLI when it reads with no gateway. Each method that a door
// calls authorises its caller, by the table in scopes.go, and validates its input. Its errors are *api.Error.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/delivery/hub"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/runner/remote"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/task"
)

// Service holds the parts that the calls work on.
type Service struct {
	Log    *slog.Logger
	Ledger *ledger.Ledger
	// Admission makes new tasks.
	Admission *admission.Admitter
	Cron      *cron.Jobs
	Checkouts *worktree.Worktrees
	Engine    *engine.Engine
	Files     *process.Store
	Leases    *remote.Runner
	Chats     *hub.Hub
	// Agents is nil outside the gateway.
	Agents *agent.Runtime
	Root   home.Root
	Config func() *config.Config
	// CheckConfig reads the files of the settings, and returns what is wrong with them or nil.
	CheckConfig func() *config.Problem
	// Secrets returns the gateway's own secrets.
	Secrets func() secret.Set
	// Environ returns the environment for work whose caller passes none.
	Environ func() []string
	// OwnToken is the gateway's, which has every scope. It is empty outside the gateway.
	OwnToken string
	// Gateway describes the gateway of this state root.
	Gateway api.Gateway
	// ProbeGateway returns Gateway, once it has checked that it answers. It is nil inside the gateway.
	ProbeGateway func(context.Context) api.Gateway
}

type callerKey struct{}

// FromTask marks the calls made with ctx as coming from inside a task.
func FromTask(ctx context.Context, id task.ID) context.Context {
	return context.WithValue(ctx, callerKey{}, id)
}

func callerOf(ctx context.Context) task.ID {
	id, _ := ctx.Value(callerKey{}).(task.ID)
	return id
}

// InsideTask reports whether the calls made with ctx come from inside a task.
func InsideTask(ctx context.Context) bool { return callerOf(ctx) != "" }

// whileWaiting frees the calling task's slot and lends its place in a queue, if the caller is a task.
// awaited are the tasks that it waits for, as far as they are known.
func (s *Service) whileWaiting(ctx context.Context, awaited ...task.ID) (done func()) {
	caller := callerOf(ctx)
	if caller == "" {
		return func() {}
	}
	var only task.ID
	if len(awaited) == 1 {
		only = awaited[0]
	}
	unpark, takeBack := s.Engine.Park(caller), s.Ledger.Lend(ctx, caller, only)
	return func() {
		takeBack()
		unpark()
	}
}

// answer makes a call's error an *api.Error.
func answer[T any](result T, err error) (T, error) { return result, explain(err) }

func explain(err error) error {
	if _, done := errors.AsType[*api.Error](err); done || err == nil {
		return err
	}
	e := &api.Error{Status: http.StatusInternalServerError, Code: api.CodeInternal, Message: err.Error()}
	ambiguous, isAmbiguous := errors.AsType[*ledger.AmbiguousError](err)
	ended, hasEnded := errors.AsType[*ledger.EndedError](err)
	switch {
	case isAmbiguous:
		return input.Ambiguous(ambiguous.Error(), candidates(ambiguous.Tasks))
	case hasEnded:
		e.Status, e.Code = http.StatusConflict, api.CodeConflict
		e.Message = describe.Join(e.Message, describe.Why(ended.Task, 120))
		e.Hint = "errand tasks show " + describe.Quote(ended.Task.ID.Short())
	case errors.Is(err, ledger.ErrNotFound):
		e.Status, e.Code = http.StatusNotFound, api.CodeNotFound
	case errors.Is(err, ledger.ErrConflict):
		e.Status, e.Code = http.StatusConflict, api.CodeConflict
	case errors.Is(err, ledger.ErrDiskFull):
		e.Status, e.Code = http.StatusInsufficientStorage, api.CodeDiskFull
	case errors.Is(err, ledger.ErrUnreachable):
		e.Status, e.Code = http.StatusServiceUnavailable, api.CodeUnavailable
	case durable.NoSpace(err):
		e.Status, e.Code = http.StatusInsufficientStorage, api.CodeDiskFull
		e.Message = "the disk is full, so nothing was stored; free some space and try again: " + e.Message
	case errors.Is(err, context.Canceled):
		e.Status, e.Code, e.Message = http.StatusServiceUnavailable, api.CodeUnavailable, "the gateway is stopping"
	}
	return e
}

// withHint adds a command to try to a not-found error.
func withHint(err error, hint string) error {
	err = explain(err)
	if e, ok := errors.AsType[*api.Error](err); ok && e.Code == api.CodeNotFound {
		e.Hint = hint
	}
	return err
}

func candidates(tasks []task.Task) (lines []string) {
	for _, t := range tasks {
		id, status := plain.Line(string(t.ID)), plain.Line(string(t.Status))
		lines = append(lines, fmt.Sprintf("%s  %-9s  %s", id, status, describe.Title(t, 60)))
	}
	return lines
}
