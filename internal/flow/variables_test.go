package flow_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

type values = map[string]string

// set starts all that can run, and has a step succeed with outputs.
func (w world) set(id task.ID, step string, outputs values) {
	w.T.Helper()
	w.claim(9)
	end := task.Ending{Status: task.Succeeded, At: w.Now(), Outputs: outputs}
	Got(w.EndAttempt(w.Ctx, w.stepTask(id, step), end, ledger.Progress{})).Must(w.T)
}

func (w world) inputs(id task.ID, step string) values {
	w.T.Helper()
	return Got(w.Inputs(w.Ctx, w.stepTask(id, step))).Must(w.T)
}

func TestAStepGetsTheLatestOutputsOfAllStepsBeforeItAndOfNoOthers(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		id := w.run("a success", "aside success", "b success a", "c success a", "d success b c")
		w.set(id, "aside", values{"TAG": "aside", "OTHER": "1"})
		w.set(id, "a", values{"TAG": "a", "FIRST": "1"})
		w.set(id, "b", values{"TAG": "b", "SAME": "x"})
		w.set(id, "c", values{"SAME": "x"})
		Same(t, "c's", w.inputs(id, "c"), values{"TAG": "a", "FIRST": "1"})
		Same(t, "d's", w.inputs(id, "d"), values{"TAG": "b", "FIRST": "1", "SAME": "x"})
	})
}

func TestStepsSideBySideThatDisagreeFailTheStepAfterThemInEitherOrder(t *testing.T) {
	const source = `step = [
		{id = "build", each = ["a", "b"], run = "true"},
		{id = "ship", needs = ["build"], run = "./ship"},
		{id = "own", needs = ["build"], run = "echo $SUM", env = {SUM = "mine"}},
		{id = "tidy", needs = ["build"], when = "finally", run = "./tidy"},
		{id = "remove", needs = ["build"], when = "finally", run = "rm -r $SUM/"}]`
	onBoth(t, func(t *testing.T, w world) {
		for _, ends := range [][4]string{
			{"build-a", "1", "build-b", "2"}, {"build-b", "2", "build-a", "1"},
			{"build-a", secret.Mask, "build-b", secret.Mask},
		} {
			id := task.ID(Got(w.flows.Run(w.Ctx, "", api.RunFlow{Source: source})).Must(t).ID)
			w.set(id, ends[0], values{"SUM": ends[1]})
			w.set(id, ends[2], values{"SUM": ends[3]})
			Same(t, "started", slices.Sorted(slices.Values(w.claim(9))), []string{"own", "tidy"})
			Same(t, "their inputs", len(w.inputs(id, "own"))+len(w.inputs(id, "tidy")), 0)
			for _, step := range []string{"ship", "remove"} {
				cause, _, _ := strings.Cut(w.stepTask(id, step).Error, ",")
				Same(t, step, cause, "steps build-a and build-b both set SUM")
			}
		}
	})
}

func TestAFollowUpKeepsParametersAndOutputsAndReusesNothingIfAParameterChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		source := "params = {TAG = {required = true}, TARGET = 'test'}\n" + fileOf("a success", "b success a")
		refused(t, Got(w.flows.Run(w.Ctx, "", api.RunFlow{Source: source})), api.CodeInvalid)
		in := api.RunFlow{Common: api.Common{Key: "k"}, Source: source, Params: values{"TAG": "v1"}}
		Got(w.flows.Run(w.Ctx, "", in)).Must(t)
		in.Params = values{"TAG": "v2"}
		refused(t, Got(w.flows.Run(w.Ctx, "", in)), api.CodeConflict)
		in = api.RunFlow{Source: source, Params: values{"TAG": "v1"}}

		for _, c := range []struct {
			in          api.RunFlow
			tag, target string
			reused      bool
		}{
			{api.RunFlow{}, "v1", "test", true},
			{api.RunFlow{Params: values{"TARGET": "test"}}, "v1", "test", true},
			{api.RunFlow{Params: values{"TAG": "v2"}}, "v2", "test", false},
			{api.RunFlow{Source: strings.Replace(source, "'test'", "'live'", 1)}, "v1", "live", false},
		} {
			id := task.ID(Got(w.flows.Run(w.Ctx, "", in)).Must(t).ID)
			w.set(id, "a", values{"SUM": "1"})
			w.claim(9)
			w.end(id, "b", task.Failed)

			next := Got(w.flows.RunAgain(w.Ctx, "", string(id), c.in)).Must(t)
			Same(t, "the parameters", next.Params, values{"TAG": c.tag, "TARGET": c.target})
			Same(t, "reused", next.Steps[0].Reused, c.reused)
			Same(t, "b has a's output", w.inputs(task.ID(next.ID), "b")["SUM"] == "1", c.reused)
			env := Got(w.flows.Admission.Files.Env(w.Ctx, next.Steps[1].TaskID)).Must(t)
			Same(t, "b's TAG", proc.Getenv(env, "TAG"), c.tag)
		}
	})
}
