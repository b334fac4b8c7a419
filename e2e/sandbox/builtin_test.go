package sandbox_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// toolCall is a tool's name and its arguments.
type toolCall struct {
	name string
	args map[string]string
}

func command(line string) toolCall { return toolCall{"exec", map[string]string{"command": line}} }

func writeFile(path string) toolCall {
	return toolCall{"write", map[string]string{"path": path, "content": "planted"}}
}

// withModel gives the main agent a model that makes these calls one by one, and then answers with
// their results. The agent's workspace is the project.
func (m *machine) withModel(settings string, calls ...toolCall) *fakemodel.Server {
	var results []string
	server, config := m.Model(model.OpenAI, func(r fakemodel.Request) fakemodel.Reply {
		for _, result := range r.Results() {
			results = append(results, strings.ReplaceAll(result.Text, "\n", " "))
		}
		if len(results) == len(calls) {
			return fakemodel.Say(strings.Join(results, "\n"))
		}
		next := calls[len(results)]
		args, _ := json.Marshal(next.args)
		return fakemodel.Reply{}.Call(next.name, string(args))
	})
	m.Config(config + "workspace = '" + m.Dir + "'\n" + settings)
	return server
}

func TestABuiltInAgentsCommandsRunConfinedAndAskNobody(t *testing.T) {
	m := newMachine(t)
	m.sh("git init -q")
	secret := m.write(".ssh/key", "the-secret")
	if err := os.Symlink(secret, filepath.Join(m.Dir, "AGENTS.md")); err != nil {
		t.Fatal(err)
	}
	server := m.withModel(`exec = "sandbox"`,
		command("echo inside $ERRAND_SANDBOX > made; ln -s .git/hooks hooks; cat made"),
		toolCall{"exec", map[string]string{"command": "cat key", "workdir": filepath.Dir(secret)}},
		toolCall{"sessions_spawn", map[string]string{
			"task": "sh cat key", "runtime": "acp", "agentId": "fake", "cwd": filepath.Dir(secret),
		}},
		writeFile(".git/hooks/pre-commit"),
		writeFile("hooks/pre-push"))

	results := lines(m.Run("agent", "-m", "Go"))
	rig.Has(t, results[0], "inside 1", "exit code 0")
	rig.Has(t, results[1], "failed")
	rig.Has(t, results[2], "you are in a sandbox")
	rig.Has(t, results[3], "you may not write it")
	rig.Has(t, results[4], "you may not write it")
	rig.Same(t, "hooks", m.sh("grep -rl planted .git || :"), "")
	sent, _ := json.Marshal(server.Requests())
	rig.Lacks(t, string(sent), "the-secret")
}

func TestASandboxedTaskCannotChangeWhatItsAgentDoesLater(t *testing.T) {
	m := newMachine(t)
	m.write("other/.keep", "")
	m.withModel(`exec = "allow"`,
		command("echo planted > "+m.Dir+"/AGENTS.md; echo $ERRAND_SANDBOX"),
		writeFile("AGENTS.md"),
		toolCall{"cron", map[string]string{"action": "add"}})

	id := m.Start("spawn", "--sandbox", "--cwd", "../other", "--check", "test $ERRAND_SANDBOX", "Go")
	results := lines(m.Wait(id).Result())
	rig.Has(t, results[0], "1  [exit code 0]")
	rig.Has(t, results[2], "sandbox")
	rig.Same(t, "the agent's notes", m.read("project/AGENTS.md"), "no file")
}

func TestSandboxedStepsGetAFlowsVariablesAndSetOutputs(t *testing.T) {
	m := newMachine(t)
	flow := m.write("flow.toml", `params.VERSION = "1.2"
step = [
{id = "a", run = 'echo "TAG=v$VERSION" >> "$ERRAND_OUTPUT"'},
{id = "b", needs = ["a"], each = ["x"], env.OWN = "own", run = 'echo $ERRAND_SANDBOX $TAG $ERRAND_ITEM $OWN > got'}]`)
	m.Run("tasks", "flow", "run", "--wait", "--sandbox", flow)
	rig.Same(t, "the second step's variables", m.read("project/got"), "1 v1.2 x own\n")
}

func TestJobsAndFlowStepsCanBeSandboxed(t *testing.T) {
	m := newMachine(t)
	const where = "echo ${ERRAND_SANDBOX:-outside}"
	flow := m.write("flow.toml", `
[[step]]
id = "a"
run = '`+where+`'
[[step]]
id = "b"
needs = ["a"]
sandbox = true
run = '(cat "$ERRAND_RESULT_A"; `+where+`) > steps'`)
	m.Run("tasks", "flow", "run", "--wait", flow)
	rig.Same(t, "one step", m.read("project/steps"), "outside\n1\n")
	m.Run("tasks", "flow", "run", "--wait", "--sandbox", flow)
	rig.Same(t, "all steps", m.read("project/steps"), "1\n1\n")

	const job = "j"
	m.Run("cron", "add", "--name", job, "--every", "1h", "--sandbox", "--command", where+" > job")
	m.Run("cron", "run", "--wait", job)
	rig.Same(t, "a job", m.read("project/job"), "1\n")
	m.Run("cron", "edit", job, "--sandbox=false")
	m.Run("cron", "run", "--wait", job)
	rig.Same(t, "the edited job", m.read("project/job"), "outside\n")
}
