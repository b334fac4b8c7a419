package agents_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func isCommand(t task.Task) bool { return t.Kind == task.KindExec }

func TestOnlyAnAnswerIsAResult(t *testing.T) {
	w := start(t, "", byJob(map[string]script{
		"trails off":   steps(also(say("Let me check that."), "session_status", args{}), fakemodel.Empty()),
		"lacks a file": steps(say("MEDIA:report.pdf")),
		"has words":    steps(say("Here it is.\nMEDIA:report.pdf")),
	}))
	rig.Has(t, w.Wait(w.Start("spawn", "trails off")).Error, "reply was empty")
	rig.Has(t, w.Wait(w.Start("spawn", "lacks a file")).Error, `no file "report.pdf"`)
	ended := w.Wait(w.Start("spawn", "has words"))
	rig.Same(t, "the result", ended.Result(), "Here it is.")
	rig.Has(t, ended.Note, `no file "report.pdf"`)
}

func TestAnAnswerOutlastsWhatComesWhileItIsWritten(t *testing.T) {
	slow := newGate()
	w := start(t, "exec = 'allow'", byJob(map[string]script{
		"event": func(r request) reply {
			return []script{
				steps(call("exec", args{"command": "true", "background": true})), slow.then(say("It is 42.")),
				steps(say("NO_REPLY")),
			}[r.Step()](r)
		},
		"worker": func(r request) reply { return slow.then(say(fmt.Sprint("answer ", r.Step())))(r) },
		"boss": steps(spawn("worker"), say("ok"),
			call("sessions_send", args{"sessionKey": "worker", "message": "and?", "mode": "followup"}), say("ok")),
	}))
	id := w.Start("spawn", "event")
	w.Run("agent", "-m", "boss")
	slow.await(t, 2)
	w.Run("agent", "-m", "follow up")
	w.Wait(string(w.Find("the command", isCommand).ID))
	slow.open()
	rig.Same(t, "after an event", w.Wait(id).Result(), "It is 42.")
	rig.Same(t, "after a follow-up", w.Wait(string(w.labelled("worker").ID)).Result(), "answer 0\n\nanswer 1")
}

func TestATaskThatHasYieldedIsToldOfAChildThatAnotherTurnCancelled(t *testing.T) {
	never := newGate()
	w := start(t, "", func(r request) reply {
		news := r.News()
		switch {
		case r.First() == "child":
			return never.then(say(""))(r)
		case news == "start":
			return also(spawn("child"), "sessions_yield", args{})
		case strings.HasSuffix(news, "cancel it"):
			return also(call("subagents", args{"action": "cancel", "taskId": "child"}), "subagents", args{
				"action":  "wait",
				"taskIds": []string{"child"},
			})
		case strings.Contains(news, "(child) cancelled"):
			return say("My child was cancelled.")
		}
		return say("ok")
	})
	done := w.background("agent", "-m", "start")
	w.Find("it has yielded", func(t task.Task) bool { return t.PausedAt != 0 })
	w.Run("agent", "-m", "cancel it")
	rig.Same(t, "the first turn's reply", done().Stdout, "My child was cancelled.\n")
}

func TestATimeoutStopsTheCommandThatWasInTheForeground(t *testing.T) {
	w := start(t, "exec = 'allow'", steps(call("exec", args{"command": "sleep 600"})))
	rig.Same(t, "the sub-agent", w.Wait(w.Start("spawn", "--timeout", "3s", "go")).Status, task.TimedOut)
	rig.Same(t, "its command", w.Find("the command", isCommand).Status, task.Cancelled)
}

func TestCancelReachesWhatAQuickCommandStarted(t *testing.T) {
	never := newGate()
	w := start(t, "exec = 'allow'", func(r request) reply {
		if r.Step() == 0 {
			return call("exec", args{"command": "errand run --label below -- sleep 600", "yieldMs": 60_000})
		}
		return never.then(say(""))(r)
	})
	id := w.Start("spawn", "go")
	never.await(t, 1)
	w.Run("tasks", "cancel", id)
	rig.Same(t, "the task below", w.Wait(string(w.labelled("below").ID)).Status, task.Cancelled)
}

func TestAPersonIsNeverAskedToApproveWhatTheyCannotSee(t *testing.T) {
	w := start(t, "", echoResults(call("exec", args{"command": "echo hi \x1b]0; touch unseen #\x07"})))
	rig.Has(t, w.Run("agent", "-m", "go"), "control character")
	rig.Same(t, "tasks", len(w.Tasks()), 1)
}

func TestTheCallersSecretsAreMaskedInAllThatAnAgentReads(t *testing.T) {
	w := start(t, "", echoResults(call("read", args{"path": "notes"})))
	w.Run("gateway", "start")
	w.Env = append(w.Env, "MY_TOKEN=sample-secret-1")
	w.write(w.workspace("notes"), "it is sample-secret-1")
	rig.Same(t, "the result", w.Wait(w.Start("spawn", "go")).Result(), "it is [secret]")
}

func TestTheBreakerCountsWakesThatGoThroughTheCommandLine(t *testing.T) {
	for _, line := range []string{
		"errand system event --mode now --text again", "errand run --session-key main -- true",
	} {
		t.Run(line, func(t *testing.T) {
			w := start(t, "exec = 'allow'\nmax_wakes = 2", func(r request) reply {
				if len(r.Results()) == 0 {
					return call("exec", args{"command": line, "yieldMs": 60_000})
				}
				return say("NO_REPLY")
			})
			w.Run("agent", "-m", "go")
			rig.Eventually(t, "the breaker has tripped", func() bool {
				return len(w.said("main", task.RoleNotice)) > 0 && !w.Transcript("main").Busy
			})
			rig.Same(t, "turns", len(w.said("main", task.RoleAssistant)), 3)
		})
	}
}

func TestAHeartbeatThatKeepsFailingSaysSoOnce(t *testing.T) {
	w := start(t, "", steps(fakemodel.Fail(400, 0)))
	notices := w.Dir + "/notices"
	w.write(w.workspace("HEARTBEAT.md"), "- check the mail")
	w.Config(w.config + fmt.Sprintf("heartbeat_every = '20ms'\n[notify]\ncommand = ['sh', '-c', 'echo \"$0\" >> %s']",
		notices))
	w.Run("gateway", "start")
	rig.Eventually(t, "five heartbeats", func() bool { return len(w.model.Requests()) >= 5 && content(notices) != "" })
	w.Config(w.config + fmt.Sprintf("[notify]\ncommand = ['sh', '-c', 'echo \"$0\" >> %s']", notices))
	rig.Eventually(t, "all is sent", func() bool { return !strings.Contains(w.Run("status"), "Notices") })
	rig.Same(t, "notices", strings.Count(content(notices), "could not answer"), 1)
}
