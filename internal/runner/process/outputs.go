package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file takes the outputs of a flow's steps to the steps after them. The ledger has them with their
// secrets masked. The whole values are in the exit record of the step that set them and, in a fleet, in the vault.

// Variables are values with nothing masked, and the secrets in them.
type Variables struct {
	Values  map[string]string `json:"values"`
	Secrets secret.Set        `json:"secrets,omitempty"`
}

// Inputs returns the outputs of earlier steps that a step is given. The error is an *engine.Refusal if
// one of them is lost for good.
func (s *Store) Inputs(ctx context.Context, t task.Task) (Variables, error) {
	masked, err := s.Ledger.Inputs(ctx, t)
	if err != nil {
		return Variables{}, err
	}
	inputs := Variables{Values: masked}
	for _, name := range variable.Names(masked) {
		if !strings.Contains(masked[name], secret.Mask) {
			continue
		}
		setter, err := s.Ledger.Task(ctx, t.Inputs[name])
		if err != nil {
			return Variables{}, err
		}
		whole, err := s.wholeOutputs(ctx, setter)
		if err != nil {
			return Variables{}, err
		}
		value, ok := whole.Values[name]
		if !ok {
			return Variables{}, &engine.Refusal{Reason: originalLost(setter, "output "+name) + "; run the flow afresh"}
		}
		inputs.Values[name] = value
		inputs.Secrets = append(inputs.Secrets, whole.Secrets.FoundIn(value)...)
	}
	return inputs, nil
}

// wholeOutputs returns no values if they are lost.
func (s *Store) wholeOutputs(ctx context.Context, t task.Task) (Variables, error) {
	outputs, err := s.ownOutputs(t)
	if outputs.Values != nil || !s.inFleet() {
		return outputs, err
	}
	content, err := s.Vault.Get(ctx, string(t.ID), outputsKind(t))
	if content == nil {
		return Variables{}, err
	}
	err = json.Unmarshal(content, &outputs)
	return outputs, err
}

// ownOutputs returns the outputs of a task's attempt, if that has ended on this node.
func (s *Store) ownOutputs(t task.Task) (Variables, error) {
	exit, err := s.taskDir(t.ID).Attempt(t.Attempt).Exit()
	if exit == nil || len(exit.Outputs) == 0 {
		if errors.Is(err, rundir.ErrDamaged) {
			err = nil // They are as lost as if the record were gone.
		}
		return Variables{}, err
	}
	secrets, err := s.Secrets(t)
	if err != nil {
		return Variables{}, &engine.Refusal{Reason: err.Error()}
	}
	entries := strings.Join(variable.Entries(exit.Outputs), "\n")
	return Variables{Values: exit.Outputs, Secrets: secrets.FoundIn(entries)}, nil
}

// outputsKind has the attempt's number, so that a node which comes back late replaces no newer outputs.
func outputsKind(t task.Task) string { return fleet.SecretOutputs + strconv.Itoa(t.Attempt) }

// ShareOutputs gives the other nodes of a fleet the outputs that the ledger is to have only masked.
func (r *Runner) ShareOutputs(ctx context.Context, t task.Task, masked map[string]string) error {
	if !strings.Contains(strings.Join(variable.Entries(masked), "\n"), secret.Mask) {
		return nil
	}
	outputs, err := r.Store.ownOutputs(t)
	if _, lost := errors.AsType[*engine.Refusal](err); lost {
		return nil // The steps that need them will say so. The outcome must still be recorded.
	}
	if outputs.Values == nil {
		return err
	}
	// Another node need not know this gateway's secrets.
	entries := strings.Join(variable.Entries(outputs.Values), "\n")
	outputs.Secrets = append(outputs.Secrets, r.Secrets().FoundIn(entries)...)
	content, _ := json.Marshal(outputs) // It is all text.
	if err := r.Store.Vault.Put(ctx, string(t.ID), outputsKind(t), content); err != nil {
		return fmt.Errorf("share the outputs: %w", err)
	}
	return nil
}

// outputSecrets returns the secrets that a step has set so far, in any attempt. It may print them too.
func (s *Store) outputSecrets(t task.Task) (secrets secret.Set) {
	for attempt := 1; t.IsStep() && attempt <= t.Attempt; attempt++ {
		dir := s.taskDir(t.ID).Attempt(attempt)
		text, _ := dir.ReadOutputFile() // A file that cannot be read sets nothing.
		entries := variable.SkimOutputs(text)
		// The file is not synced, and a loss of power may have emptied it.
		exit, _ := dir.Exit()
		if exit != nil {
			entries = append(entries, variable.Entries(exit.Outputs)...)
		}
		secrets = append(secrets, secret.InEnv(entries)...)
	}
	return secrets
}

// giveVariables adds to a step's spec the outputs of earlier steps, and a file for its own.
func (r *Runner) giveVariables(t task.Task, inputs Variables, spec *rundir.Spec) {
	spec.Step = &rundir.StepSpec{Inputs: inputs.Values}
	policy := spec.Sandbox
	if policy == nil {
		return
	}
	policy.Keep = append(append(variable.Names(inputs.Values), variable.OutputFile), policy.Keep...)
	policy.Write = append(policy.Write, r.dir(t).OutputFile())
}
