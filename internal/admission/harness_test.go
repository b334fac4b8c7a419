package admission_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

const settings = `
[providers.local]
base_url = "http://127.0.0.1:1/v1"

[agents.main]
model = "local/small"

[acp.coder]
command = ["sh"]

[notify]
command = ["true"]
`

type world struct {
	World
	admitter *admission.Admitter
}

func onBoth(t *testing.T, test func(*testing.T, world)) {
	OnBoth(t, func(t *testing.T, w World) { test(t, world{w, w.Admitter(t, settings)}) })
}

// command returns the spec of a shell line in /work, with these variables as its whole environment.
func command(line string, env ...task.OSString) admission.Spec {
	request := task.Request{Command: []task.OSString{task.OSString(line)}, Dir: "/work"}
	return admission.Spec{Submit: api.Submit{Request: request, Env: env}}
}

// with returns a changed copy of a spec.
func with(spec admission.Spec, change func(*admission.Spec)) admission.Spec {
	change(&spec)
	return spec
}

func (w world) submit(spec admission.Spec) task.Task {
	w.T.Helper()
	return Got(w.admitter.Submit(w.Ctx, spec)).Must(w.T)
}

func (w world) env(id task.ID) []string {
	w.T.Helper()
	return Got(w.admitter.Files.Env(w.Ctx, id)).Must(w.T)
}

// refused checks that a call failed with an API error of this code, whose message has these words.
func refused[T any](t *testing.T, r Result[T], code api.Code, words string) {
	t.Helper()
	if !api.HasCode(r.Err, code) || !strings.Contains(r.Err.Error(), words) {
		t.Errorf("got the error %v, want one with the code %s that says %q", r.Err, code, words)
	}
}
