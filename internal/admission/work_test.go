package admission_test

import (
	"os"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestEachKindOfWorkGetsItsDefaults(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		const day = 24 * 60 * 60 * 1000
		home := task.OSString(Got(os.UserHomeDir()).Must(t))
		for _, c := range []struct {
			given, want task.Request
			runtime     task.Runtime
			runner      task.Runner
			notify      task.NotifyPolicy
			env         []string
		}{
			{
				given:   task.Request{Command: []task.OSString{"make"}},
				want:    task.Request{Command: []task.OSString{"make"}, Dir: home},
				runtime: task.CLI, runner: task.RunnerProcess, notify: task.Silent, env: w.admitter.Environ(),
			},
			{
				given: task.Request{Agent: " Coder", Prompt: "Go.", Model: " large "},
				want: task.Request{
					Agent:     "coder",
					Prompt:    "Go.",
					Model:     "large",
					Approve:   "ask",
					Dir:       home,
					TimeoutMs: day,
				},
				runtime: task.ACP, runner: task.RunnerProcess, notify: task.DoneOnly, env: w.admitter.Environ(),
			},
			{
				given:   task.Request{Prompt: "Go."},
				want:    task.Request{AgentID: "main", Prompt: "Go.", TimeoutMs: day},
				runtime: task.Subagent, runner: task.RunnerAgent, notify: task.DoneOnly,
			},
		} {
			got := w.submit(admission.Spec{Submit: api.Submit{Request: c.given}})
			Same(t, "request", Got(w.Request(w.Ctx, got.ID)).Must(t), c.want)
			Same(t, "runtime", got.Runtime, c.runtime)
			Same(t, "runner", got.Runner, c.runner)
			Same(t, "policy", got.Notify, c.notify)
			Same(t, "environment", w.env(got.ID), c.env)
		}
	})
}

func TestBadWorkIsRefusedAndLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		for words, change := range map[string]func(*admission.Spec){
			"nothing to run":          func(s *admission.Spec) { s.Command = nil },
			"a command or a prompt":   func(s *admission.Spec) { s.Prompt = "Go." },
			"are for a coding agent":  func(s *admission.Spec) { s.Session = "kept" },
			"a command has neither":   func(s *admission.Spec) { s.Model = "large" },
			"must be an absolute":     func(s *admission.Spec) { s.Dir = "here" },
			"NUL byte":                func(s *admission.Spec) { s.Env = []task.OSString{"A=\x00"} },
			"number of retries":       func(s *admission.Spec) { s.Retries = 101 },
			"the label is 2000 bytes": func(s *admission.Spec) { s.Label = strings.Repeat("x", 2000) },
			"taskId must be a UUID":   func(s *admission.Spec) { s.TaskID = "mine" },
			"lacks the label gpu":     func(s *admission.Spec) { s.On = "gpu" },
			"not an HTTP address":     func(s *admission.Spec) { s.Webhook = "example.com/hook" },
			"one destination":         func(s *admission.Spec) { s.Webhook, s.Channel = "http://a.test/", "slack" },
		} {
			refused(t, Got(w.admitter.Submit(w.Ctx, with(command("make"), change))), api.CodeInvalid, words)
		}
		unknown := with(command("make"), func(s *admission.Spec) { s.After = []string{"missing"} })
		refused(t, Got(w.admitter.Submit(w.Ctx, unknown)), api.CodeNotFound, "missing")
		Same(t, "rows", w.Column(`SELECT task_id FROM task_runs`), nil)
		Same(t, "directories", len(Got(os.ReadDir(w.admitter.Files.Runs)).Must(t)), 0)
	})
}

func TestSecretsReachTheWorkAndNotTheLedger(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		const token = "caller-secret-0123456789"
		spec := command("deploy "+token+" "+GatewaySecret, "API_TOKEN="+token)
		spec.Label, spec.Check, spec.Webhook = "with "+token, "probe "+token, "http://a.test/hook?key="+token
		got := w.submit(spec)

		stored := w.Column(`SELECT task || label || request_json FROM task_runs
			UNION ALL SELECT requester_origin_json || destination FROM task_delivery_state`)
		Same(t, "rows", len(stored), 2)
		text := strings.Join(stored, " ")
		if strings.Contains(text, token) || strings.Contains(text, GatewaySecret) {
			t.Errorf("the ledger has a secret: %s", text)
		}
		private := Got(w.admitter.Files.Private(w.Ctx, got)).Must(t)
		Same(t, "the request to run", private.Request, spec.Request)
		Same(t, "the webhook to call", private.Webhook, spec.Webhook)
	})
}

func TestAKeyReturnsTheSameWorkAndRefusesOther(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		spec := command("deploy", "TARGET=staging", "TERM=xterm")
		spec.Key, spec.PassEnv = "nightly", []string{"TARGET"}
		first := w.submit(spec)
		same := with(spec, func(s *admission.Spec) {
			s.Label, s.Retries, s.Env = "again", 2, []task.OSString{"TARGET=staging"}
		})
		Same(t, "the task for the same work", w.submit(same).ID, first.ID)

		for words, change := range map[string]func(*admission.Spec){
			"its command is different":         func(s *admission.Spec) { s.Command = []task.OSString{"revert"} },
			"its directory is different":       func(s *admission.Spec) { s.Dir = "/other" },
			"its check is different":           func(s *admission.Spec) { s.Check = "probe" },
			"its value of TARGET is different": func(s *admission.Spec) { s.Env = []task.OSString{"TARGET=live"} },
			"another kind of work":             func(s *admission.Spec) { s.Command, s.Prompt = nil, "Deploy." },
		} {
			result := Got(w.admitter.Submit(w.Ctx, with(spec, change)))
			refused(t, result, api.CodeConflict, words)
			refused(t, result, api.CodeConflict, first.ID.Short())
		}
		Same(t, "directories", len(Got(os.ReadDir(w.admitter.Files.Runs)).Must(t)), 1)
	})
}

func TestAFollowUpKeepsItsSessionsDirectoryAndNamedVariables(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		turn := func(dir task.OSString, move bool, named ...string) task.Task {
			request := task.Request{Agent: "coder", Prompt: "Go.", Session: "work", Dir: dir, PassEnv: named}
			env := []task.OSString{"PATH=/usr/bin:/bin", "TARGET=from " + dir}
			return w.submit(admission.Spec{Submit: api.Submit{Request: request, Env: env, MoveSession: move}})
		}
		first, second := turn("/a", false, "TARGET"), turn("/b", false)
		Same(t, "session", second.ChildSessionKey, first.ChildSessionKey)
		Same(t, "directory", second.Dir, "/a")
		Same(t, "environment", w.env(second.ID), w.env(first.ID))
		Same(t, "directory, once moved", turn("/b", true).Dir, "/b")
	})
}
