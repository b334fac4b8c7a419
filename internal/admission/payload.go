package admission

import (
	"context"
	"errors"
	"slices"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file gives work the body of the webhook that started it. A stranger may have written that.

// Payload is a webhook's body. The first task that is drafted with it keeps it for those after, so
// the steps of a flow share one file.
type Payload struct {
	Body []byte

	file task.PayloadFile
}

// fileFor returns where the payload is kept, which is with the given task unless another has it already.
func (p *Payload) fileFor(id task.ID) *task.PayloadFile {
	if p == nil {
		return nil
	}
	if p.file.Owner == "" {
		p.file = task.PayloadFile{Owner: id, Bytes: len(p.Body)}
	}
	return &p.file
}

// guardAgent puts an agent that a webhook starts in a sandbox, unless its request decides that. It also
// adds the body to the prompt, as data.
func (a *Admitter) guardAgent(ctx context.Context, spec *Spec) error {
	if spec.Incoming == nil || runtimeOf(spec.Request) == task.CLI {
		return nil
	}
	if !spec.promptIsWhole {
		secrets := slices.Concat(secret.InEnv(a.envOrDefault(spec.Env)), a.Secrets(), spec.Secrets)
		spec.Prompt = describe.WithPayload(spec.Prompt, secrets.Hide(string(spec.Incoming.Body)))
	}
	if spec.Sandbox != nil {
		return nil
	}
	spec.Sandbox = new(true)
	if spec.On != "" && a.inFleet() {
		return nil // The node that takes it checks.
	}
	if err := a.Sandboxes.Available(ctx); err != nil {
		return input.Invalid("an agent that a webhook starts needs a sandbox, unless its job has --sandbox=false: %v",
			err)
	}
	return nil
}

// repeatPayload gives a rerun a copy of the payload, since the original may be pruned first.
func (a *Admitter) repeatPayload(ctx context.Context, spec *Spec) error {
	if spec.Payload == nil {
		return nil
	}
	body, err := a.Files.Payload(ctx, *spec.Payload)
	if lost, ok := errors.AsType[*engine.Refusal](err); ok {
		return input.Conflict("", "%s", lost.Reason)
	}
	spec.Incoming, spec.promptIsWhole = &Payload{Body: body}, true
	return err
}

// inheritPayload lets the commands and sub-agents of a built-in agent read its payload.
func inheritPayload(spec *Spec, parent task.Request) {
	if parent.Payload != nil {
		spec.Incoming, spec.promptIsWhole = &Payload{file: *parent.Payload}, true
	}
}

func (a *Admitter) savePayload(ctx context.Context, d *Draft) error {
	if d.payload == nil || d.payload.file.Owner != d.Task.ID {
		return nil
	}
	return a.Files.SavePayload(ctx, d.Task.ID, d.payload.Body)
}
