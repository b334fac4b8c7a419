package chat_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// followUp gives the kept agent of this name a task, and returns its answer.
func (w *world) followUp(name, steps string) string {
	w.T.Helper()
	done := w.Wait(w.Start("spawn", "--acp", "fake", "--session", name, steps))
	rig.Same(w.T, "the follow-up ("+done.Error+")", done.Status, task.Succeeded)
	return done.Result()
}

// agentIn returns the process whose id an answer ends with.
func agentIn(t *testing.T, answer string) proc.Process {
	t.Helper()
	pid, err := strconv.Atoi(answer[strings.LastIndex(answer, "\n")+1:])
	if err != nil {
		t.Fatalf("the answer is %q", answer)
	}
	p, _ := proc.Find(pid)
	return p
}

func gone(t *testing.T, p proc.Process) {
	t.Helper()
	rig.Eventually(t, "the agent is gone", func() bool { return p.PID == 0 || !p.Alive() })
}

func TestAKeptAgentTakesItsTasksInTurnThroughAKill(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	pid := w.followUp("Work", "remember a\npid")
	var ids []string
	for _, steps := range []string{"await go\nremember b\nsay ok", "remember c\nsay ok", "recall\npid"} {
		ids = append(ids, w.Start("spawn", "--acp", "fake", "--session", "work", steps))
	}
	w.Until(ids[2], "it waits", func(t task.Task) bool { return strings.Contains(t.WaitingFor, "its turn") })
	rig.Same(t, "another session", w.followUp("other", "recall"), "I remember nothing")
	w.kill()
	w.touch("go")
	rig.Same(t, "the last answer", w.Wait(ids[2]).Result(), "I remember a, b, c\n"+pid)
}

func TestAnIdleAgentIsClosedAndLoadedAgainIfItCanBe(t *testing.T) {
	t.Parallel()
	for offers, want := range map[string]string{"load": "I remember a", "nothing": "I remember nothing"} {
		t.Run(offers, func(t *testing.T) {
			w := on(t, "telegram")
			w.Env = append(w.Env, "FAKEAGENT_OFFERS="+offers)
			w.start(nil, "[tasks]\nsession_idle = '200ms'")
			gone(t, agentIn(t, w.followUp("work", "remember a\npid")))
			w.Wait(w.Start(w.to(w.ann.dm, "spawn", "--acp", "fake", "--session", "work", "recall")...))
			told := w.await(w.ann.dm, 1)[0].Text
			rig.Has(t, told, want)
			rig.Same(t, "whether the loss of its memory is told", strings.Contains(told, "Note: "), offers != "load")
		})
	}
}

func TestABoundThreadTalksToItsAgent(t *testing.T) {
	onEach(t, func(t *testing.T, w *world) {
		w.start(echo, "")
		thread := w.thread()
		rig.Has(t, w.ask(w.ann, thread, "/acp spawn nobody"), "nobody", "fake")
		rig.Has(t, w.ask(w.ann, thread, "/acp spawn fake"), "now goes to fake")
		again := w.write(w.ann, thread, "remember a\npid")
		agent := agentIn(t, w.await(thread, 3)[2].Text)
		w.delivery(string(w.Tasks()[0].ID), task.Delivered)
		w.kill()
		w.listen()
		again()
		rig.Has(t, w.ask(w.bob, thread, "recall\npid"), "I remember a\n"+strconv.Itoa(agent.PID))
		rig.Same(t, "tasks", len(w.Tasks()), 2)
		rig.Same(t, "another thread", w.ask(w.ann, w.thread(), "recall"), "0: recall")

		w.fake.Say(w.ann.id, thread, "hang", false)
		w.write(w.ann, thread, "say too late")
		w.Find("one waits behind the other", func(t task.Task) bool {
			return strings.Contains(t.WaitingFor, "its turn")
		})
		rig.Has(t, w.ask(w.ann, thread, "/acp close"), "Closed", "2 tasks")
		for _, each := range w.Tasks()[:2] {
			rig.Same(t, "the task "+each.Text, w.Wait(string(each.ID)).Status, task.Cancelled)
		}
		gone(t, agent)
		again()
		rig.Has(t, w.ask(w.ann, thread, "back"), "0: back")
		rig.Same(t, "requests to the model", len(w.model.Requests()), 2)
	})
}

func TestErrandChatShowsABoundAgentsAnswers(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	rig.Has(t, w.errandChat("/acp spawn fake", "say forty-two"), "\nforty-two")
	rig.Same(t, "the delivery", w.Wait(string(w.Tasks()[0].ID)).Delivery, task.Delivered)
	messages := w.Transcript("main").Messages
	if len(messages) != 2 {
		t.Fatalf("the transcript is %+v", messages)
	}
	rig.Same(t, "what was said", messages[0].Text, "say forty-two")
	rig.Same(t, "its kind", messages[0].Notice, task.NoticeForwarded)
	rig.Same(t, "the answer's role, which errand chat prints", messages[1].Role, task.RoleNotice)
	rig.Has(t, messages[1].Text, "succeeded", "\nforty-two")
	rig.Has(t, w.errandChat("say first", "say second"), "\nfirst", "\nsecond")
}

func TestAMessageThatCannotBeServedHoldsUpNoOther(t *testing.T) {
	w := on(t, "telegram")
	w.touch("file")
	w.start(nil, "[agents.main]\nworkspace = '"+filepath.Join(w.Dir, "file", "below")+"'")
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/acp spawn fake"), "workspace")
	rig.Has(t, w.ask(w.bob, w.bob.dm, "/tasks"), "no tasks")
}

func TestAnAgentThatMayStartNoProcessGetsNoCodingAgent(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	w.ask(w.ann, w.ann.dm, "/acp spawn fake")
	w.Config(w.section + "[agents.main]\nexec = 'deny'")
	w.Run("channels", "status")
	rig.Has(t, w.ask(w.bob, w.bob.dm, "/acp spawn fake"), `exec = "deny"`)
	rig.Has(t, w.ask(w.ann, w.ann.dm, "say hello"), `exec = "deny"`)
	rig.Has(t, w.ask(w.ann, w.ann.dm, "/acp close"), "Closed")
	rig.Same(t, "tasks", len(w.Tasks()), 0)
}

func TestTheSweeperClosesOnlySessionsThatNobodyCanUse(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "[tasks]\nretention = '2s'\nsweep_every = '200ms'")
	w.ask(w.ann, w.ann.dm, "/acp spawn fake")
	bound := agentIn(t, w.ask(w.ann, w.ann.dm, "remember a\npid"))
	gone(t, agentIn(t, w.followUp("unbound", "pid")))
	rig.Eventually(t, "only the bound session is left", func() bool {
		left, _ := os.ReadDir(filepath.Join(w.Root, "sessions"))
		return len(w.Tasks()) == 0 && len(left) == 1 && !strings.Contains(w.Run("sessions", "list"), "unbound")
	})
	rig.Has(t, w.ask(w.ann, w.ann.dm, "recall\npid"), "I remember a\n"+strconv.Itoa(bound.PID))
}

func TestTheSweeperEndsWhatAKilledKeeperLeft(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	answer := w.followUp("work",
		"sh echo $(cut -d' ' -f4 /proc/$PPID/stat) > keeper\ndaemon echo $$ > stray; exec sleep 600\nawait stray\npid")
	inFile := func(name string) (p proc.Process) {
		rig.Eventually(t, "there is an id in "+name, func() bool {
			data, _ := os.ReadFile(filepath.Join(w.Dir, name))
			pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
			p, _ = proc.Find(pid)
			return p.PID != 0
		})
		return p
	}
	stray, agent := inFile("stray"), agentIn(t, answer)
	w.Run("gateway", "stop")
	rig.Kill(t, inFile("keeper"))
	rig.Has(t, w.Run("tasks", "maintenance"), "agent:fake:acp:work", "keeper was killed")
	rig.Same(t, "whether a preview leaves the stray", stray.Alive(), true)
	w.Run("tasks", "maintenance", "--apply")
	rig.Same(t, "whether the stray or the agent lives", stray.Alive() || agent.Alive(), false)
	rig.Same(t, "the next task", w.followUp("work", "say back"), "back")
}
