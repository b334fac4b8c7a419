package flow_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestEachKeyOfAStepReachesItsRequest(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		in := api.RunFlow{Dir: "/work", Umask: new(0o077), PassEnv: []string{"TARGET"}, Source: `
			[[step]]
			id = "build"
			run = "make"
			cwd = "src"
			check = "make test"
			retry = 2
			timeout = "1m"

			[[step]]
			id = "review"
			acp = "coder"
			prompt = "Review."
			approve = "none"
			model = "large"
			effort = "high"
			read_only = true
			cwd = "/elsewhere"

			[[step]]
			id = "sum"
			prompt = "Sum up."
		`}
		id := task.ID(Got(w.flows.Run(w.Ctx, "", in)).Must(t).ID)
		const day = 24 * 60 * 60 * 1000
		for step, want := range map[string]task.Request{
			"build": {
				Command: []task.OSString{"make\n"}, Dir: "/work/src", Check: "make test", Retries: 2, TimeoutMs: 60_000,
			},
			"review": {
				Agent: "coder", Prompt: "Review.", Approve: task.ApproveNone, Model: "large", Effort: "high",
				ReadOnly: true, Dir: "/elsewhere", TimeoutMs: day,
			},
			"sum": {AgentID: "main", Prompt: "Sum up.", Dir: "/work", TimeoutMs: day},
		} {
			want.Umask, want.PassEnv = in.Umask, in.PassEnv
			Same(t, step, Got(w.Request(w.Ctx, w.stepTask(id, step).ID)).Must(t), want)
		}
	})
}

func TestAStepHasTheFlowsOwnerChatAndEnvironmentAndOnlyItsOwnResults(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		in := api.RunFlow{
			Common: api.Common{Requester: "ann", Chat: api.Chat{Channel: "slack", To: "c-1"}},
			Env:    []task.OSString{"TARGET=staging", "ERRAND_RESULT_OUTER=/outer"},
			Source: fileOf("a success", "b success a"),
		}
		id := task.ID(Got(w.flows.Run(w.Ctx, "", in)).Must(t).ID)
		b := w.stepTask(id, "b")
		Same(t, "owner", b.OwnerKey, "ann")
		Same(t, "parent", b.ParentTaskID, id)
		Same(t, "policy", b.Notify, task.Silent)
		Same(t, "chat", b.Origin, w.MustTask(id).Origin)
		files := w.flows.Admission.Files
		Same(t, "a's environment", Got(files.Env(w.Ctx, w.stepTask(id, "a").ID)).Must(t), []string{"TARGET=staging"})
		Same(t, "b's environment", Got(files.Env(w.Ctx, b.ID)).Must(t),
			[]string{"TARGET=staging", "ERRAND_RESULT_A=" + files.ResultFile(b.ID, "a")})
	})
}

func TestABadStepIsRefusedWithItsLineAndStoresNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		source := fileOf("a success") + "[[step]]\nid = 'b'\nacp = 'nobody'\nprompt = 'Go.'\n"
		result := Got(w.flows.Run(w.Ctx, "", api.RunFlow{File: "nightly.toml", Source: source}))
		refused(t, result, api.CodeInvalid)
		if !strings.HasPrefix(result.Err.Error(), "nightly.toml line 6: step b: ") {
			t.Errorf("the error is %q", result.Err)
		}
		Same(t, "rows", w.Column(`SELECT task_id FROM task_runs UNION ALL SELECT flow_id FROM flow_runs`), nil)
	})
}

func TestAFollowUpReusesWhatSucceededAndIsUnchanged(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		source := fileOf("a success", "b success a", "c success", "d success b")
		in := api.RunFlow{Source: source, Env: []task.OSString{"VERSION=1.2"}}
		changed := strings.Replace(source, `run = "true"`, `run = "false"`, 1)
		for source, want := range map[string]string{"": "abc", changed: "c"} {
			id := task.ID(Got(w.flows.Run(w.Ctx, "", in)).Must(t).ID)
			refused(t, Got(w.flows.RunAgain(w.Ctx, "", string(id), api.RunFlow{})), api.CodeConflict)
			for _, step := range []string{"a", "c", "b"} {
				w.claim(9)
				w.end(id, step, task.Succeeded)
			}
			w.claim(9)
			w.end(id, "d", task.Failed)

			next := Got(w.flows.RunAgain(w.Ctx, "", string(id), api.RunFlow{Source: source})).Must(t)
			reused := ""
			for _, step := range next.Steps {
				if step.Reused {
					reused += step.ID
				}
			}
			Same(t, "reused", reused, want)
			env := Got(w.flows.Admission.Files.Env(w.Ctx, w.stepTask(task.ID(next.ID), "d").ID)).Must(t)
			Same(t, "VERSION", proc.Getenv(env, "VERSION"), "1.2")
		}
	})
}

func TestAFlowIsResumedOnlyOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		id := w.run("a success")
		w.claim(9)
		w.end(id, "a", task.Failed)

		requests := make([]api.RunFlow, 4)
		errs := make([]error, len(requests))
		var together sync.WaitGroup
		for i := range requests {
			requests[i].TaskID = task.ID(uuid.NewString())
			together.Go(func() { _, errs[i] = w.flows.RunAgain(w.Ctx, "", string(id), requests[i]) })
		}
		together.Wait()
		next := w.show(id).FollowUpID
		for i, in := range requests {
			again := Got(w.flows.RunAgain(w.Ctx, "", string(id), in))
			if in.TaskID == task.ID(next) {
				Same(t, "the answer to a repeated request", again.Must(t).ID, next)
				continue
			}
			Same(t, "refused at first", api.HasCode(errs[i], api.CodeConflict), true)
			refused(t, again, api.CodeConflict)
		}
		Same(t, "steps that start", w.claim(9), []string{"a"})

		w.end(task.ID(next), "a", task.Failed)
		last := Got(w.flows.RunAgain(w.Ctx, "", string(next), api.RunFlow{})).Must(t).ID
		_, err := w.flows.RunAgain(w.Ctx, "", string(id), api.RunFlow{})
		Same(t, "it names the last follow-up", err != nil && strings.Contains(err.Error(), last.Short()), true)
	})
}
