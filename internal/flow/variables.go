package flow

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/admission"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file decides which variables a step gets. From the weakest to the strongest they are the flow's
// environment, its parameters, the outputs of earlier steps, and the step's own env.

// The limits on the outputs that one step is given, from all the steps before it.
const (
	maxInputs     = 1000
	maxInputBytes = 256 << 10
)

// setVariables gives a step's spec the variables that are known before the flow starts.
func setVariables(spec *admission.Spec, step flowfile.StepSpec, params map[string]string) {
	params, env := maps.Clone(params), step.Environment()
	maps.DeleteFunc(params, func(name, _ string) bool { _, replaced := env[name]; return replaced })
	if step.Item != "" {
		params[variable.Item] = step.Item
	}
	maps.Copy(env, params)
	if len(params) > 0 {
		spec.Params = params
	}
	// The caller may itself be a step, whose item must not be taken for this one's.
	inherited := proc.Unsetenv(task.Strings(spec.Env), variable.Item)
	spec.Env = append([]task.OSString{}, task.OSStrings(proc.Override(inherited, variable.Entries(env)))...)
	spec.PassEnv = slices.Concat(spec.PassEnv, variable.Names(env))
}

// setter is a step that has set outputs. Their secrets are masked.
type setter struct {
	stepID  string
	taskID  task.ID
	outputs map[string]string
}

// setInputs notes on a step, whose earlier steps have all ended, whose outputs it is to get. It returns
// why the step cannot run with them, or "".
func setInputs(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask, step stepRow) (refusal string, err error) {
	if t.RunsNothing() {
		return "", nil
	}
	setters, err := settersOf(ctx, tx.Reader, t.ParentFlowID)
	if len(setters) == 0 {
		return "", err
	}
	order, err := orderOf(ctx, tx.Reader, t.ParentFlowID)
	if err != nil {
		return "", err
	}
	latest := latestSetters(setters, order, step.ID)
	inputs, values := map[string]task.ID{}, map[string]string{}
	for _, name := range variable.Names(latest) {
		if slices.Contains(step.EnvNames, name) {
			continue
		}
		first := latest[name][0]
		rival := slices.IndexFunc(latest[name][1:], func(s setter) bool { return mayDiffer(first, s, name) })
		if rival < 0 {
			inputs[name], values[name] = first.taskID, first.outputs[name]
			continue
		}
		// A clean-up must not be lost over a variable that it does not use. It runs without that one.
		if step.When == task.WhenFinally && !mentions(ctx, tx.Reader, t.ID, name) {
			continue
		}
		return fmt.Sprintf("steps %s and %s both set %s, and neither comes after the other; "+
			"have each set a name of its own", first.stepID, latest[name][1+rival].stepID, name), nil
	}
	if len(values) > maxInputs || variable.Size(values) > maxInputBytes {
		return "the outputs of the steps before it are over the limit of 1,000 names or 256 KiB; " +
			"have them write to files", nil
	}
	t.Inputs = inputs
	return "", nil
}

// latestSetters returns, for each name, the steps before a step that set it, but for those whose value
// a later one of them has replaced. Several are left if they are side by side.
func latestSetters(setters []setter, order stepOrder, stepID string) map[string][]setter {
	latest := map[string][]setter{}
	for _, s := range setters {
		if !order.before(s.stepID, stepID) {
			continue
		}
		isReplaced := func(earlier setter) bool { return order.before(earlier.stepID, s.stepID) }
		for name := range s.outputs {
			latest[name] = append(slices.DeleteFunc(latest[name], isReplaced), s)
		}
	}
	return latest
}

// mayDiffer is true for secrets too, since the ledger cannot compare them.
func mayDiffer(a, b setter, name string) bool {
	return a.outputs[name] != b.outputs[name] || strings.Contains(a.outputs[name], secret.Mask)
}

// mentions reports whether a task's command, prompt or check may name a variable.
func mentions(ctx context.Context, r ledger.Reader, id task.ID, name string) bool {
	request, err := r.Request(ctx, id)
	texts := append(task.Strings(request.Command), request.Prompt, request.Check)
	return err != nil || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, name) })
}
