package agents_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAResumedTurnRepeatsNoCallAndPicksUpItsCommand(t *testing.T) {
	calls := also(call("exec", args{"command": "echo once >> first"}), "sessions_spawn", args{"task": "child"})
	calls = also(calls, "exec", args{
		"command": "echo once >> second; until test -e go; do sleep 0.02; done; echo finished",
		"yieldMs": 120_000,
	})
	w := start(t, "exec = 'allow'", byJob(map[string]script{"child": steps(say("hi")), "go": func(r request) reply {
		if r.Step() > 1 {
			return say("NO_REPLY")
		}
		return echoResults(calls)(r)
	}}))
	done := w.background("agent", "-m", "go")
	rig.Eventually(t, "the second command runs", func() bool { return content(w.workspace("second")) != "" })
	// More often than a turn may be resumed, since waiting for a command kills nothing.
	for range 5 {
		w.KillGateway()
		w.Run("gateway", "start")
	}
	w.write(w.workspace("go"), "")
	rig.Has(t, done().Stdout, `"accepted"`, "finished\n\n[exit code 0]")
	rig.Same(t, "what ran", content(w.workspace("first"))+content(w.workspace("second")), "once\nonce\n")
	rig.Same(t, "tasks: the turn and its child", len(w.Tasks()), 2)
}

func TestATurnThatKeepsKillingTheGatewayIsLostAfterThreeResumes(t *testing.T) {
	never := newGate()
	w := start(t, "", never.then(say("")))
	id := w.Start("spawn", "poison")
	requests := 1
	for range 4 {
		never.await(t, requests)
		w.Run("gateway", "restart") // A clean stop is nothing to hold against it.
		requests++
	}
	for range 4 {
		never.await(t, requests)
		rig.Same(t, "the status", w.Show(id).Status, task.Running)
		w.KillGateway()
		w.Run("tasks", "maintenance", "--apply")
		rig.Same(t, "the status with no gateway", w.Show(id).Status, task.Running)
		w.Run("gateway", "start")
		requests++
	}
	lost := w.Wait(id)
	rig.Same(t, "the status", lost.Status, task.Lost)
	rig.Has(t, lost.Error, "three resumes")
	rig.Same(t, "requests", len(w.model.Requests()), requests-1)
	rig.Has(t, w.Run("sessions", "list"), "tombstone")
}

func TestACancelAndADeadlineHoldAcrossAKill(t *testing.T) {
	never := newGate()
	w := start(t, "", byJob(map[string]script{"parent": collector("done", "child"), "child": never.then(say(""))}))
	id := w.Start("spawn", "--timeout", "3s", "parent")
	never.await(t, 1)
	w.KillGateway()
	rig.Same(t, "a parent that waited too long", w.Wait(id).Status, task.TimedOut)

	child := string(w.labelled("child").ID)
	w.KillGateway()
	w.Run("tasks", "cancel", child)
	rig.Same(t, "the child", w.Wait(child).Status, task.Cancelled)
	rig.Same(t, "its session is closed", w.Transcript(child).ClosedAt != 0, true)
}

func TestAPrunedSubagentTakesItsSessionAlong(t *testing.T) {
	w := start(t, "[tasks]\nretention = '1ms'", steps(say("done")))
	w.Run("agent", "-m", "hello")
	w.Run("spawn", "--wait", "job")
	rig.Eventually(t, "both are pruned", func() bool {
		w.Run("tasks", "maintenance", "--apply")
		return len(w.Tasks()) == 0
	})
	sessions := w.Run("sessions", "list")
	rig.Same(t, "sessions",
		[]bool{strings.Contains(sessions, "agent:main:main"), strings.Contains(sessions, "subagent")},
		[]bool{true, false})
}

func TestARestoreRepeatsNoTurnOfABuiltInAgent(t *testing.T) {
	held := newGate()
	w := start(t, "", held.then(say("done")))
	id := w.Start("spawn", "job")
	w.Run("system", "event", "--wake", "now", "look")
	held.await(t, 2)
	w.Run("backup", "copy.sqlite")
	w.KillGateway()

	w.Run("restore", "copy.sqlite")
	lost := w.Wait(id)
	rig.Same(t, "the status", lost.Status, task.Lost)
	rig.Has(t, lost.Error, "restored")
	w.Run("run", "--wait", "--", "true")
	rig.Same(t, "the main session is busy", w.Transcript("agent:main:main").Busy, false)
	rig.Same(t, "requests", len(w.model.Requests()), 2)
}
