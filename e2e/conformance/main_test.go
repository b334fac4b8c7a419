// Package conformance_test runs the real coding agents under the built binary, against
// scripted models. Each case runs for every agent. What an agent cannot do or does not tell
// is in the table quirks, and in docs/agents.md.
package conformance_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// quirk is how one agent differs from the others.
type quirk struct {
	editMode, readOnlyMode string
	// model and effort are offered, and are not the default. sentModel is how a request names that model.
	model, sentModel, effort string

	// stopsAtDenial is set for an agent that ends its turn when a request is denied.
	stopsAtDenial bool
	reportsCost   bool
	// summarises is set for an agent that has the conversation summarised when its model changes.
	summarises bool
	// noExitCode is set for an agent that gives no signal at all of a command's exit code.
	noExitCode bool
	// lastReplyOnly is set for an agent that reports only the tokens of its model's last reply.
	lastReplyOnly bool
	// hidesLengthLimit is set for an agent that gives no signal at all when that limit cuts off its answer.
	hidesLengthLimit bool
}

var quirks = map[string]quirk{
	"claude": {
		editMode: "acceptEdits", readOnlyMode: "plan", reportsCost: true,
		model: "sonnet", sentModel: "claude-sonnet", effort: "low",
	},
	"codex": {
		editMode: "workspace-write", readOnlyMode: "read-only", stopsAtDenial: true, summarises: true,
		model: "gpt-6.2-sol", sentModel: "gpt-6.2-sol", effort: "xhigh",
	},
	"gemini": {
		editMode: "autoEdit", readOnlyMode: "plan", noExitCode: true, hidesLengthLimit: true,
		model: "gemini-3.8-flash", sentModel: "gemini-3.8-flash",
	},
	"opencode": {
		editMode: "build", readOnlyMode: "plan", stopsAtDenial: true, lastReplyOnly: true, hidesLengthLimit: true,
		model: "mock/large", sentModel: "large", effort: "high",
	},
}

// trial is one agent in one installation of errand.
type trial struct {
	*rig.Rig
	quirk
	t     *testing.T
	agent realagent.Agent
	setup *realagent.Setup
}

// forEachAgent runs a case for all four agents.
func forEachAgent(t *testing.T, run func(*trial)) {
	t.Parallel()
	for _, agent := range realagent.All() {
		t.Run(agent.Name, func(t *testing.T) { run(newTrial(t, agent)) })
	}
}

func newTrial(t *testing.T, agent realagent.Agent) *trial {
	t.Helper()
	t.Parallel()
	// The agent is set up first, so that its home is deleted after its processes have ended.
	setup := agent.New(t)
	tr := &trial{Rig: rig.New(t), quirk: quirks[agent.Name], t: t, agent: agent, setup: setup}
	tr.Env = append(tr.Env, setup.Env...)
	return tr
}

// script gives the model its steps.
func (tr *trial) script(steps ...realagent.Step) { tr.setup.Script(steps...) }

func (tr *trial) start(flags ...string) string {
	tr.t.Helper()
	return tr.Start(append([]string{"spawn", "--acp", tr.agent.Name, "Do the job"}, flags...)...)
}

// ends waits for a task, which must end with this status.
func (tr *trial) ends(id string, status task.Status) task.Task {
	tr.t.Helper()
	// The wait is long for an agent that tries again with pauses, so it is not left to one command.
	for range 2 {
		if tr.Try("tasks", "wait", id).Code >= 0 {
			break
		}
	}
	ended := tr.Show(id)
	if ended.Status != status {
		tr.t.Fatalf("the task is %s (%s%s), want %s\n%s",
			ended.Status, ended.Error, ended.Result(), status, tr.Run("tasks", "logs", id))
	}
	return ended
}

func (tr *trial) succeeds(flags ...string) task.Task {
	tr.t.Helper()
	return tr.ends(tr.start(flags...), task.Succeeded)
}

// endsAfterDenial waits for a task whose last tool call was denied. An agent that goes on gets
// the next step of its script.
func (tr *trial) endsAfterDenial(id string) task.Task {
	tr.t.Helper()
	if !tr.stopsAtDenial {
		return tr.ends(id, task.Succeeded)
	}
	ended := tr.ends(id, task.Failed)
	rig.Has(tr.t, ended.Error, "permission was denied")
	return ended
}

// untilAsked returns the task once it waits for an approval.
func (tr *trial) untilAsked(id string) task.Task {
	tr.t.Helper()
	asked := tr.Until(id, "the agent asks", func(t task.Task) bool { return t.ApprovalID != "" || t.Status.Terminal() })
	if asked.ApprovalID == "" {
		tr.t.Fatalf("the task ended with no request: %+v\n%s", asked, tr.Run("tasks", "logs", id))
	}
	return asked
}

// untilRequests waits until the model has had n requests.
func (tr *trial) untilRequests(n int) {
	tr.t.Helper()
	rig.Eventually(tr.t, "the model is asked", func() bool { return len(tr.setup.Requests()) >= n })
}

func (tr *trial) transcript(id task.ID) []acp.Entry {
	tr.t.Helper()
	var entries []acp.Entry
	for line := range strings.Lines(tr.Run("tasks", "logs", "--transcript", string(id))) {
		var entry acp.Entry
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			tr.t.Fatal(err)
		}
		entries = append(entries, entry)
	}
	return entries
}

// inside returns a path in the task's directory, and outside one that no agent may write unasked.
func (tr *trial) inside(name string) string  { return filepath.Join(tr.Dir, name) }
func (tr *trial) outside(name string) string { return filepath.Join(tr.setup.Home, name) }

// read returns a file's content, or "no file".
func (tr *trial) read(path string) string {
	tr.t.Helper()
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "no file"
	}
	if err != nil {
		tr.t.Fatal(err)
	}
	return string(content)
}

// appendTo returns a step whose command adds a line to a file, and needs permission.
func appendTo(path string) realagent.Step {
	return realagent.Escalated("sh -c 'echo ran >> " + path + "'")
}
