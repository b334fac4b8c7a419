package conformance_test

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// The other agents have nothing but a key in every test.

const codexLogin = ".codex/auth.json"

// withOpenAI returns Codex with its own provider, which needs a login.
func withOpenAI(t *testing.T) *trial {
	t.Helper()
	tr := newTrial(t, realagent.Codex)
	tr.setup.WriteFile(realagent.CodexConfig, `openai_base_url = "MODEL_URL/v1"`+realagent.CodexOffline)
	return tr
}

func TestCodexNeedsOnlyAKeyAndDoesNotKeepIt(t *testing.T) {
	tr := withOpenAI(t)
	rig.Has(t, tr.ends(tr.start(), task.Failed).Error, "log in to the agent or set its API key")

	tr.Env = append(tr.Env, "OPENAI_API_KEY="+realagent.Key)
	const together = 3
	var ids []string
	for range together {
		tr.script(realagent.Say("Hello."))
	}
	for range together {
		ids = append(ids, tr.start())
	}
	for _, id := range ids {
		tr.ends(id, task.Succeeded)
	}
	rig.Same(t, "stored login", tr.read(tr.outside(codexLogin)), "no file")
}

func TestAMissingKeyIsNotRetried(t *testing.T) {
	tr := newTrial(t, realagent.Codex)
	tr.Env = append(tr.Env, "MOCK_API_KEY=")
	failed := tr.ends(tr.start("--retry", "2"), task.Failed)
	rig.Has(t, failed.Error, "`MOCK_API_KEY`; set it", "errand.env", "pass_env under [acp.codex]")
	rig.Same(t, "attempts", failed.Attempt, 1)
}

func TestCodexKeepsTheUsersLogin(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		login  string
		status task.Status
	}{
		"that works":      {`{"auth_mode":"apikey","OPENAI_API_KEY":"` + realagent.Key + `"}`, task.Succeeded},
		"that is damaged": {`{"auth_mode":"chatgpt","tokens":{"id_token":"cut off`, task.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			tr := withOpenAI(t)
			tr.setup.WriteFile(codexLogin, tc.login)
			tr.Env = append(tr.Env, "OPENAI_API_KEY=sk-another-key")
			tr.script(realagent.Say("Hello."))
			tr.ends(tr.start(), tc.status)
			rig.Same(t, "stored login", tr.read(tr.outside(codexLogin)), tc.login)
		})
	}
}

func TestAFollowUpUsesAKeyThatWasCorrected(t *testing.T) {
	t.Parallel()
	for variable, agent := range map[string]realagent.Agent{
		"ANTHROPIC_API_KEY": realagent.Claude, "MOCK_API_KEY": realagent.Codex,
	} {
		t.Run(agent.Name, func(t *testing.T) {
			tr := newTrial(t, agent)
			tr.script(realagent.Say("Hello."))
			tr.Env = append(tr.Env, variable+"=sk-a-wrong-key")
			rig.Has(t, tr.ends(tr.start("--session", "s"), task.Failed).Error, "check its login or API key")
			tr.Env = append(tr.Env, variable+"="+realagent.Key)
			tr.succeeds("--session", "s")
		})
	}
}
