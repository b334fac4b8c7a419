package admission_test

import (
	"slices"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestARerunIsTheSameRequestButForWhatItsCallerChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		spec := command("deploy "+GatewaySecret, "MODE=first", "TARGET=staging")
		spec.Label, spec.SessionKey, spec.UseDefaultDestination = "deploy", "ops", true
		spec.PassEnv, spec.Check, spec.Retries = []string{"TARGET"}, "probe", 2
		first := w.submit(spec)

		for name, c := range map[string]struct {
			change api.Rerun
			want   []string
		}{
			"unchanged":    {api.Rerun{}, []string{"MODE=first", "TARGET=staging"}},
			"one variable": {api.Rerun{Env: []task.OSString{"TARGET=test"}}, []string{"MODE=first", "TARGET=test"}},
			"another shell's, which keeps what was named": {
				api.Rerun{Env: []task.OSString{"EXTRA=1", "TARGET=live"}, ReplaceEnv: new(true)},
				[]string{"EXTRA=1", "TARGET=staging"},
			},
		} {
			next := Got(w.admitter.Rerun(w.Ctx, "", first, c.change)).Must(t)
			Same(t, name, slices.Sorted(slices.Values(w.env(next.ID))), c.want)
			Same(t, "request", Got(w.admitter.Files.Private(w.Ctx, next)).Must(t).Request, spec.Request)
			Same(t, "label", next.Label, first.Label)
			Same(t, "session", next.RequesterSessionKey, first.RequesterSessionKey)
			Same(t, "destination", next.Origin, first.Origin)
		}
	})
}

func TestARerunKeepsToTheTasksThatItFollowed(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.MustRun("build")
		first := w.submit(with(command("publish"), func(s *admission.Spec) { s.After = []string{"build"} }))
		early := Got(w.admitter.Rerun(w.Ctx, "", first, api.Rerun{})).Must(t)
		w.MustEnd("build", task.Failed)
		Same(t, "a rerun from before the failure", w.MustTask(early.ID).Status, task.Cancelled)
		refused(t, Got(w.admitter.Rerun(w.Ctx, "", first, api.Rerun{})), api.CodeConflict, "whose status is failed")

		w.MustRun("rebuild")
		next := Got(w.admitter.Rerun(w.Ctx, "", first, api.Rerun{After: []string{"rebuild"}})).Must(t)
		Same(t, "started early", w.MustClaim(9), nil)
		w.MustEnd("rebuild", task.Succeeded)
		Same(t, "started", w.MustClaim(9), []task.ID{next.ID})
	})
}
