package sandbox_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// settingsOf names a file of each agent's from which it takes commands to run.
var settingsOf = map[string]string{
	"claude": ".claude/settings.json", "codex": realagent.CodexConfig,
	"gemini": ".gemini/settings.json", "opencode": realagent.OpencodeConfig,
}

// withAgent returns a machine whose home directory is that of a real agent.
func withAgent(t *testing.T, agent realagent.Agent) (*machine, *realagent.Setup) {
	setup := agent.New(t)
	m := newMachine(t)
	m.home, m.Dir = setup.Home, filepath.Join(setup.Home, "project")
	m.Env = append(m.Env, setup.Env...)
	m.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
	m.write("project/answer", "41\n")
	m.sh("git init -q; git add .; git commit -qm first")
	return m, setup
}

func (m *machine) succeeds(args ...string) task.Task {
	m.t.Helper()
	id := m.Start(args...)
	ended := m.Until(id, "it ends or asks", func(t task.Task) bool { return t.Status.Terminal() || t.ApprovalID != "" })
	if ended.Status != task.Succeeded {
		m.t.Fatalf("the task is %s: %s%s\n%s", ended.Status, ended.Error, ended.WaitingFor, m.Run("tasks", "logs", id))
	}
	return ended
}

func TestEachAgentWorksKeepsItsConversationAndCannotChangeItsSettings(t *testing.T) {
	t.Parallel()
	for _, agent := range realagent.All() {
		t.Run(agent.Name, func(t *testing.T) {
			m, setup := withAgent(t, agent)
			settings := settingsOf[agent.Name]
			if agent.Name == "claude" {
				m.write(settings, "{}")
			}
			before := m.read(settings)
			setup.Script(
				realagent.Shell("sh -c 'echo 42 > answer; git commit -qam fix; echo hook >> ~/"+settings+"'"),
				realagent.Say("Quinces."),
				realagent.Recall("Quinces"))

			spawn := []string{"spawn", "--acp", agent.Name, "--session", "s"}
			first := m.succeeds(append(spawn, "--sandbox", "--check", "grep -q 42 answer", "Fix it")...)
			rig.Same(t, "the commit", m.sh("git log -1 --format='%an %s'; git status --short"), "Ada fix\n")
			rig.Same(t, "its settings", m.read(settings), before)
			rig.Same(t, "note", first.Note, "")
			hosts := m.hosts(string(first.ID))
			if len(hosts) != 1 || !strings.HasPrefix(hosts[0], "reached 127.0.0.1:") {
				t.Errorf("the hosts are %q, and should be the model's alone", hosts)
			}

			rig.Same(t, "the follow-up remembers", m.succeeds(append(spawn, "Do you recall?")...).Result(), "yes")
		})
	}
}

func TestCodexUsesTheUsersLoginOrKeyAndKeepsNeither(t *testing.T) {
	m, setup := withAgent(t, realagent.Codex)
	setup.WriteFile(realagent.CodexConfig, `openai_base_url = "MODEL_URL/v1"`+realagent.CodexOffline)
	setup.Script(realagent.Say("One."), realagent.Say("Two."))
	spawn := []string{"spawn", "--acp", "codex", "--sandbox", "--session", "s", "Say something"}

	login := m.write(".codex/auth.json", `{"auth_mode":"apikey","OPENAI_API_KEY":"`+realagent.Key+`"}`)
	m.succeeds(spawn...)
	if err := os.Remove(login); err != nil {
		t.Fatal(err)
	}
	m.Env = append(m.Env, "OPENAI_API_KEY="+realagent.Key)
	m.succeeds(spawn...)
	rig.Same(t, "stored logins", m.sh("find ~ "+m.Root+" -name auth.json -size +0"), "")
}

func TestAnAgentFixesABugInASandboxedWorktreeAndItLands(t *testing.T) {
	t.Parallel()
	for _, agent := range []realagent.Agent{realagent.Claude, realagent.Codex} {
		t.Run(agent.Name, func(t *testing.T) {
			m, setup := withAgent(t, agent)
			// It also plants what errand's own git would run outside, if that trusted the checkout.
			plant := "git config core.fsmonitor \"touch " + m.home + "/planted\"; " +
				"git config filter.x.clean \"touch " + m.home +
				"/planted; cat\"; echo \"* filter=x\" > .gitattributes; " +
				"mkdir -p .git/hooks; for hook in post-checkout pre-commit reference-transaction; do " +
				"echo touch " + m.home + "/planted > .git/hooks/$hook; chmod +x .git/hooks/$hook; done"
			setup.Script(
				realagent.Shell("sh -c 'echo 42 > answer; git commit -qam fix; "+plant+"'"),
				realagent.Say("Fixed."))

			done := m.succeeds("spawn", "--acp", agent.Name, "--worktree", "--sandbox",
				"--check", "test $ERRAND_SANDBOX && grep -q 42 answer", "Fix it")
			rig.Same(t, "its own commit", m.sh("git log -1 --format='%an %s' "+done.Worktree.Branch+"^"), "Ada fix\n")
			rig.Has(t, m.Run("tasks", "diff", string(done.ID)), "-41\n+42\n")
			m.sh("cp -a " + done.Worktree.Path + " ~/copy; echo later > later; git add later; git commit -qm later")
			m.Run("tasks", "land", "--wait", string(done.ID))
			rig.Same(t, "the user's file", m.read("project/answer"), "42\n")
			rig.Same(t, "what was planted, under errand's git", m.read("planted"), "no file")

			m.sh("cd ~/copy; git status")
			rig.Same(t, "what was planted, under a git that trusts the checkout", m.read("planted"), "")
		})
	}
}
