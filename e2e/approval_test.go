package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestRequestIsShownSentAndAnsweredOnceAfterARestart(t *testing.T) {
	t.Parallel()
	s := newWorld(t, notifyToFile)
	result := s.Try("spawn", "--acp", "fake", "ask git push\nawait go")
	id := strings.TrimSpace(result.Stdout)
	rig.Has(t, result.Stderr, "errand tasks approve "+id[:8], "errand tasks deny "+id[:8])
	s.untilAsked(id, "git push")
	rig.Has(t, s.Run("tasks"), "waiting for approval: git push")
	rig.Has(t, s.Run("tasks", "show", id), "approval: git push", "errand tasks approve")
	rig.Has(t, s.line("notices"), "waiting for approval: git push", "errand tasks approve "+id[:8])

	s.KillGateway()
	rig.Has(t, s.Run("tasks", "approve", id), "approved: git push")
	s.refused([]string{"tasks", "deny", id}, "not waiting for an approval")
	s.write("go", "")
	rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "allowed")
	rig.Same(t, "answers", len(s.events(id, task.EventApprovalAnswered)), 1)
}

func TestRequestMadeWhileTheGatewayIsDownCanBeAnsweredAtOnce(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.spawn("await go\nask git push")
	s.Shim(id, 1)
	s.KillGateway()
	s.write("go", "")
	rig.Eventually(t, "the agent asks", func() bool {
		status, _ := s.RunDir(id, 1).Status()
		return len(status.Approvals) > 0
	})
	rig.Has(t, s.Run("tasks", "deny", id), "denied: git push")
	rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "denied")
}

func TestPolicyAnswersInAdvance(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	for policy, want := range map[string]string{"all": "allowed", "none": "denied"} {
		result := s.Try("spawn", "--acp", "fake", "--approve", policy, "ask git push")
		rig.Same(t, "standard error", result.Stderr, "")
		rig.Same(t, policy, s.ends(strings.TrimSpace(result.Stdout), task.Succeeded).Result(), want)
	}
	s.ends(s.spawn("ask-quietly git push", "--approve", "none"), task.Failed, "permission was denied", "git push")
}

func TestUnansweredRequestIsDeniedEvenWithNoGateway(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `approval_timeout = "200ms"`)
	id := s.spawn("await go\nask git push\nsh echo > moved-on\nawait end")
	s.Shim(id, 1)
	s.KillGateway()
	s.write("go", "")
	s.line("moved-on")
	s.refused([]string{"tasks", "approve", id}, "not waiting for an approval")
	s.write("end", "")
	rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "denied")
	rig.Has(t, fmt.Sprint(s.events(id, task.EventApprovalAnswered)), "denied (no answer within 200ms)")
}

func TestCancelWithdrawsOpenRequests(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.spawn("ask2 first second")
	rig.Eventually(t, "both are open", func() bool { return len(s.events(id, task.EventApprovalRequested)) == 2 })
	s.Run("tasks", "cancel", id)
	rig.Same(t, "waitingFor", s.ends(id, task.Cancelled).WaitingFor, "")
	rig.Has(t, s.logs(id), "[permission cancelled] first", "[permission cancelled] second")
	rig.Has(t, fmt.Sprint(s.events(id, task.EventApprovalAnswered)), "cancelled: first", "cancelled: second")
}

func TestWorkCannotAnswerARequest(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	asking := s.spawn("ask git push")
	s.untilAsked(asking, "git push")
	endpoint := s.Endpoint()
	approve := " errand tasks approve " + asking
	const cleared = `env -i PATH="$PATH" ERRAND_STATE_DIR="$ERRAND_STATE_DIR"`
	for _, line := range []string{
		approve,
		"errand tasks deny " + asking,
		cleared + approve,
		cleared + " setsid -w" + approve,
		`env -i PATH="$PATH" ERRAND_URL=` + endpoint.URL + ` ERRAND_TOKEN="$(cat "$ERRAND_STATE_DIR/gateway.token")"` +
			approve,
	} {
		s.ends(s.run(line), task.Failed, "from inside a task")
	}
	rig.Same(t, "waitingFor", s.Show(asking).WaitingFor, "approval: git push")
}

func TestWaitOnATerminalAsksRightThere(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	waiting := s.onTerminal(80, "spawn", "--acp", "fake", "--wait", "ask one\nask two\nask three")
	for _, step := range []struct{ title, keys string }{{"one", "y\n"}, {"two", "n\n"}, {"three", "\n"}} {
		waiting.shows("approval: " + step.title + "\r\nAllow it? [y/N] ")
		s.KillGateway()
		waiting.press(step.keys)
	}
	result := waiting.wait()
	rig.Same(t, "exit code", result.Code, 0)
	rig.Has(t, result.Stdout, "allowed (by the operator)] one", "denied (by the operator)] two",
		"denied (by the operator)] three")
	rig.Lacks(t, result.Stdout, "errand tasks approve")
}

func TestKeysTypedBeforeAQuestionDoNotAnswerIt(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	waiting := s.onTerminal(80, "spawn", "--acp", "fake", "--wait", "ask harmless\nawait go\nask dangerous")
	waiting.shows("approval: harmless\r\nAllow it?")
	id := s.onlyTask()
	s.Run("tasks", "approve", id)
	s.untilLogged(id, "\nallowed")
	waiting.press("yes\nYES")
	waiting.shows("YES")

	s.write("go", "")
	waiting.shows("approval: dangerous\r\nAllow it?")
	waiting.press("\n")
	rig.Has(t, waiting.wait().Stdout, "denied (by the operator)] dangerous")
}

func TestWaitWithNoTerminalSaysHowToAnswer(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	waiting := s.background("spawn", "--acp", "fake", "--wait", "ask git push")
	waiting.shows("is waiting for approval: git push")
	s.Run("tasks", "approve", s.onlyTask())
	rig.Same(t, "exit code", waiting.wait().Code, 0)
}

func TestAnAnswerToANamedRequestReachesNoOther(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.spawn("ask ls\nask rm -r data")
	s.untilAsked(id, "ls")
	first := s.Show(id).ApprovalID
	rig.Has(t, s.Run("tasks", "show", id), "errand tasks approve "+id[:8]+" "+first)
	s.Run("tasks", "approve", id, first)
	s.untilAsked(id, "rm -r data")
	s.refused([]string{"tasks", "approve", id, first}, "already approved")
	rig.Has(t, s.Show(id).WaitingFor, "rm -r data")
}
