package flow_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/flow"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type world struct {
	World
	flows flow.Flows
}

const settings = `
[providers.local]
base_url = "http://127.0.0.1:1/v1"

[agents.main]
model = "local/small"

[acp.coder]
command = ["sh"]
`

func onBoth(t *testing.T, test func(*testing.T, world)) {
	OnBoth(t, func(t *testing.T, w World) {
		test(t, world{w, flow.Flows{Ledger: w.Ledger, Admission: w.Admitter(t, settings)}})
	})
}

// fileOf writes a flow file. Each step is its id, its condition and its needs. The step "ask" is an approval.
func fileOf(steps ...string) string {
	var file strings.Builder
	for _, step := range steps {
		words := strings.Fields(step)
		work := `run = "true"`
		if words[0] == "ask" {
			work = `approve = "Go?"`
		}
		needs := strings.ReplaceAll(fmt.Sprintf("%q", words[2:]), " ", ", ")
		fmt.Fprintf(&file, "[[step]]\nid = %q\nwhen = %q\nneeds = %s\n%s\n", words[0], words[1], needs, work)
	}
	return file.String()
}

// run starts a flow of fileOf(steps) that reports to a webhook, and returns its id.
func (w world) run(steps ...string) task.ID {
	w.T.Helper()
	in := api.RunFlow{Common: api.Common{Webhook: "http://receiver.test/"}, Source: fileOf(steps...)}
	return task.ID(Got(w.flows.Run(w.Ctx, "", in)).Must(w.T).ID)
}

func (w world) show(id task.ID) api.Flow {
	w.T.Helper()
	return Got(w.flows.Show(w.Ctx, string(id))).Must(w.T)
}

// stepTask returns the task of a flow's step.
func (w world) stepTask(id task.ID, step string) task.Task {
	w.T.Helper()
	steps := w.show(id).Steps
	return *steps[slices.IndexFunc(steps, func(s task.Step) bool { return s.ID == step })].Task
}

// claim starts up to n tasks, and returns their labels, which are their steps' ids.
func (w world) claim(n int) (steps []string) {
	w.T.Helper()
	for _, id := range w.MustClaim(n) {
		steps = append(steps, w.MustTask(id).Label)
	}
	return steps
}

func (w world) end(id task.ID, step string, status task.Status) {
	w.T.Helper()
	w.MustEnd(w.stepTask(id, step).ID, status)
}

// refused checks that a call failed with an API error of this code.
func refused[T any](t *testing.T, r Result[T], code api.Code) {
	t.Helper()
	if !api.HasCode(r.Err, code) {
		t.Errorf("got the error %v, want one with the code %s", r.Err, code)
	}
}
