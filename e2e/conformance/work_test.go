package conformance_test

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAnEditNeedsNoPermissionAndIsRecordedWithTheAnswerAndUsage(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		path := tr.inside("notes.txt")
		tr.script(realagent.Write(path, "one\ntwo\n").Saying("I will write it."), realagent.Say("It is written."))
		done := tr.succeeds("--approve", "none")

		rig.Same(tr.t, "answer", done.Result(), "It is written.")
		rig.Same(tr.t, "mode", done.Mode, tr.editMode)
		rig.Same(tr.t, "file", tr.read(path), "one\ntwo\n")
		var diffs string
		for _, entry := range tr.transcript(done.ID) {
			diffs += entry.Diff
		}
		rig.Has(tr.t, diffs, "+++ "+path+"\n@@ -0,0 +1,2 @@\n+one\n+two\n")

		replies := int64(2)
		if tr.lastReplyOnly {
			replies = 1
		}
		rig.Same(tr.t, "usage", done.Usage, task.Usage{
			InputTokens:     replies * realagent.InputTokens,
			OutputTokens:    replies * realagent.OutputTokens,
			CacheReadTokens: replies * realagent.CachedTokens,
			Cost:            done.Usage.Cost,
			CostUnknown:     !tr.reportsCost,
		})
		rig.Same(tr.t, "has a cost", done.Usage.Cost > 0, tr.reportsCost)
		rig.Same(tr.t, "tree usage", done.TreeUsage, done.Usage)
		shown := tr.Run("tasks", "show", string(done.ID))
		rig.Has(tr.t, shown, tr.editMode)
		rig.Same(tr.t, "shows an unknown cost", strings.Contains(shown, "cost unknown"), !tr.reportsCost)
	})
}

func TestACommandIsRecordedWithItsOutputAndExitCode(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		tr.script(realagent.Shell(`sh -c 'echo $((6*7)) apples; exit 3'`), realagent.Say("It failed."))
		done := tr.succeeds("--approve", "all")

		var output, codes string
		for _, entry := range tr.transcript(done.ID) {
			output += entry.Output
			if entry.ExitCode != nil {
				codes += fmt.Sprint(*entry.ExitCode)
			}
		}
		rig.Has(tr.t, output, "42 apples")
		want := "3"
		if tr.noExitCode {
			want = ""
		}
		rig.Same(tr.t, "exit codes", codes, want)
	})
}

func TestACancelEndsTheAgentAndItsCommand(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		started := tr.inside("started")
		tr.script(realagent.Escalated("sh -c 'echo > "+started+"; sleep 600'"),
			realagent.Hold(nil, realagent.Say("Never")))
		id := tr.start("--approve", "all")
		rig.Eventually(tr.t, "the command runs", func() bool { return tr.read(started) != "no file" })

		tr.Run("tasks", "cancel", id)
		tr.ends(id, task.Cancelled)
		rig.Eventually(tr.t, "only the gateway is left", func() bool { return len(tr.Processes()) == 1 })
	})
}

// This is the README's example. The turn goes on with no gateway, and asks for permission meanwhile.
func TestATurnSurvivesAKillOfTheGateway(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		killed, ran := make(chan struct{}), tr.outside("ran")
		tr.script(
			realagent.Hold(killed, realagent.Write(tr.inside("fixed"), "yes\n")),
			appendTo(ran),
			realagent.Say("The test passes."))
		id := tr.start("--check", "test -e fixed")
		tr.untilRequests(1)
		tr.KillGateway()
		close(killed)
		tr.untilRequests(2)

		tr.Run("gateway", "start")
		tr.untilAsked(id)
		tr.KillGateway()
		tr.Run("tasks", "approve", id)
		rig.Same(tr.t, "answer", tr.ends(id, task.Succeeded).Result(), "The test passes.")
		rig.Same(tr.t, "what the command did", tr.read(ran), "ran\n")
		rig.Same(tr.t, "requests", len(tr.setup.Requests()), 3)
	})
}

func TestAFollowUpKeepsTheConversationAndGetsItsOwnSettings(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		path := tr.inside("notes.txt")
		tr.script(
			realagent.Say("Quinces."),
			realagent.Recall("Quinces"),
			realagent.Recall("Quinces"),
			realagent.Write(path, "one\n"), realagent.Recall("Quinces"))
		lastRequest := func() string {
			all := tr.setup.Requests()
			return all[len(all)-1].Model + " " + all[len(all)-1].Effort
		}

		flags := []string{"--session", "fruit", "--model", strings.ToUpper(tr.model)}
		if tr.effort != "" {
			flags = append(flags, "--effort", tr.effort)
		}
		first := tr.succeeds(flags...)
		chosen := lastRequest()
		rig.Has(tr.t, chosen, tr.sentModel, tr.effort)
		rig.Has(tr.t, first.Model, tr.model)

		second := tr.succeeds("--session", "fruit")
		rig.Same(tr.t, "the second turn remembers", second.Result(), "yes")
		replies := int64(1)
		if tr.summarises {
			replies++
		}
		rig.Same(tr.t, "its tokens", second.Usage.Tokens(), replies*first.Usage.Tokens())
		usual := lastRequest()
		rig.Lacks(tr.t, usual, tr.sentModel)

		// These two each need a new process, which loads the conversation.
		third := tr.succeeds("--session", "fruit", "--read-only")
		rig.Same(tr.t, "the read-only turn", []string{third.Result(), third.Mode, third.Note},
			[]string{"yes", tr.readOnlyMode, ""})
		if tr.reportsCost {
			tr.wantCostShared(first, second, third)
		}
		fourth := tr.succeeds("--session", "fruit", "--approve", "none")
		rig.Same(tr.t, "the last turn", []string{fourth.Result(), fourth.Mode}, []string{"yes", tr.editMode})
		rig.Same(tr.t, "its model and effort", lastRequest(), usual)
		rig.Same(tr.t, "file", tr.read(path), "one\n")
	})
}

func TestAModelThatIsNotOfferedIsRefusedWithThoseThatAre(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		refused := tr.ends(tr.start("--model", "gpt-9"), task.Failed)
		rig.Has(tr.t, refused.Error, `does not offer the model "gpt-9"`, tr.model)
	})
}

// wantCostShared checks that the tasks of a conversation are charged its cost once between them.
func (tr *trial) wantCostShared(tasks ...task.Task) {
	tr.t.Helper()
	files, _ := filepath.Glob(filepath.Join(tr.Root, "sessions", "*", "conversation.json"))
	rig.Same(tr.t, "conversations", len(files), 1)
	reported := rig.Decode[acp.Conversation](tr.t, tr.read(files[0])).Cost
	var charged float64
	for _, t := range tasks {
		if t.Usage.Cost <= 0 {
			tr.t.Errorf("task %s has no cost", t.ID.Short())
		}
		charged += t.Usage.Cost
	}
	if math.Abs(charged-reported) > 1e-9 {
		tr.t.Errorf("the tasks cost %v together, and the agent reported %v", charged, reported)
	}
}
