package conformance_test

import (
	"os"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAPersonSeesTheWholeCommandAndAllowsOrDeniesIt(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		allowed, denied := tr.outside("allowed"), tr.outside("denied")
		long := "sh -c '" + strings.Repeat("echo a line of the script\n", 300) + "echo ran >> " + allowed + "'"
		tr.script(realagent.Escalated(long), appendTo(denied), realagent.Say("I was not allowed."))
		id := tr.start()

		first := tr.untilAsked(id)
		rig.Has(tr.t, tr.Run("tasks", "show", id), "echo ran >> "+allowed)
		rig.Same(tr.t, "mode while it runs", first.Mode, tr.editMode)
		tr.Run("tasks", "approve", id, first.ApprovalID)

		second := tr.Until(id, "it asks again", func(t task.Task) bool {
			return t.ApprovalID != "" && t.ApprovalID != first.ApprovalID || t.Status.Terminal()
		})
		rig.Has(tr.t, second.WaitingFor, denied)
		tr.Run("tasks", "deny", id, second.ApprovalID)
		tr.endsAfterDenial(id)
		rig.Same(tr.t, "files", []string{tr.read(allowed), tr.read(denied)}, []string{"ran\n", "no file"})
	})
}

// looseSettings have each agent approve everything itself.
func (tr *trial) looseSettings() {
	switch tr.agent.Name {
	case "claude":
		tr.Env = append(tr.Env, "IS_SANDBOX=1") // Or root would not get the mode.
		tr.setup.WriteFile(".claude/settings.json", `{"permissions":{"defaultMode":"bypassPermissions"}}`)
	case "codex":
		tr.Env = append(tr.Env, "INITIAL_AGENT_MODE=agent-full-access")
	case "gemini":
		tr.Config("[acp.gemini]\ncommand = ['gemini', '--acp', '--yolo']")
	case "opencode": // It comes that way.
	}
}

func TestApproveNoneHoldsForAnAgentThatWouldApproveItself(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		tr.looseSettings()
		path := tr.outside("ran")
		tr.script(
			realagent.Shell("sh -c 'echo ran >> "+path+"'"), realagent.Say("Done."),
			appendTo(path), realagent.Say("I was not allowed."))
		tr.succeeds("--session", "s", "--approve", "all")

		ended := tr.endsAfterDenial(tr.start("--session", "s", "--approve", "none"))
		rig.Same(tr.t, "mode", ended.Mode, tr.editMode)
		rig.Has(tr.t, tr.Run("tasks", "logs", string(ended.ID)), "[permission denied (--approve none)]")
		rig.Same(tr.t, "what the two commands did", tr.read(path), "ran\n")
	})
}

func TestAStricterChoiceOfTheUsersStays(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		path := tr.inside("notes.txt")
		step, mode := realagent.Write(path, "one\n"), tr.readOnlyMode
		switch tr.agent.Name {
		case "claude":
			mode = "default"
			tr.setup.WriteFile(".claude/settings.json", `{"permissions":{"defaultMode":"default"}}`)
		case "codex":
			tr.Env = append(tr.Env, "INITIAL_AGENT_MODE=read-only")
		case "gemini":
			tr.Config("[acp.gemini]\ncommand = ['gemini', '--acp', '--approval-mode', 'plan']")
		case "opencode":
			// Its rules are its only way to be strict. A command that one denies must not become a request.
			step, mode, tr.stopsAtDenial = realagent.Shell("touch "+path), tr.editMode, false
			tr.setup.WriteFile(realagent.OpencodeConfig,
				`{"permission":{"bash":{"touch *":"deny"}},`+realagent.OpencodeSettings+`}`)
		}
		tr.script(step, realagent.Say("I was not allowed."))
		ended := tr.endsAfterDenial(tr.start("--approve", "none"))
		rig.Same(tr.t, "mode", ended.Mode, mode)
		rig.Same(tr.t, "file", tr.read(path), "no file")
	})
}

func TestReadOnlyChangesNothingWhateverTheUserAllows(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		tr.looseSettings()
		tr.setup.WriteFile(".claude/settings.json", `{"permissions":{"allow":["Bash(touch *)","Write"]}}`)
		tr.setup.WriteFile(realagent.OpencodeConfig,
			`{"permission":{"bash":"allow","edit":"allow"},`+realagent.OpencodeSettings+`}`)
		tr.stopsAtDenial = tr.agent.Name == "codex" // The others do not even ask.
		tr.script(
			realagent.Shell("touch "+tr.inside("touched")),
			realagent.Write(tr.inside("plan.md"), "one\n"),
			realagent.Say("I changed nothing."))

		ended := tr.endsAfterDenial(tr.start("--read-only"))
		rig.Same(tr.t, "mode", ended.Mode, tr.readOnlyMode)
		if files, err := os.ReadDir(tr.Dir); err != nil || len(files) > 0 {
			tr.t.Errorf("the directory has %v (%v)", files, err)
		}
	})
}
