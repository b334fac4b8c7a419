package sandbox_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// These addresses are set aside for examples. With useProxy, nothing is sent to them.
const firstHost, secondHost = "203.0.113.1", "203.0.113.2"

func TestACommandReachesTheHostsThatAreListedAndIsToldOfTheOthers(t *testing.T) {
	m := newMachine(t)
	m.useProxy()
	id := m.Start("run", "--allow-host", firstHost, "--",
		"curl -s "+firstHost+"; curl -s -p "+firstHost+"; curl -s "+secondHost)
	m.Wait(id)
	output := lines(m.Run("tasks", "logs", id))
	rig.Same(t, "the answers", output[:2], []string{"hello", "hello"})
	rig.Has(t, output[2], "sandbox refuses "+secondHost+":80", "--allow-host")
	rig.Same(t, "hosts", m.hosts(id), []string{
		"reached " + firstHost + ":80",
		"refused " + secondHost + ":80: it is not among the hosts that the task was given with --allow-host",
	})
}

func TestAnAgentsOtherHostIsARequestThatIsAnsweredOnceForTheTask(t *testing.T) {
	m := newMachine(t)
	m.useProxy()
	fetch := func(host string) string { return "sh (curl -fs " + host + " & curl -fs " + host + "; wait) >> got\n" }
	id := m.Start("spawn", "--acp", "fake", "--sandbox", "--approve", "all", "--retry", "1",
		"--check", "curl -fs "+firstHost+" >> got; test -e again || ! touch again",
		"ask its own request\n"+fetch(firstHost)+fetch(secondHost)+"say done")
	asksFor := func(host string) {
		m.Until(id, "it asks for "+host, func(t task.Task) bool { return strings.Contains(t.WaitingFor, host+":80") })
	}
	asksFor(firstHost)
	m.KillGateway()
	m.Run("tasks", "approve", id)
	asksFor(secondHost)
	m.Run("tasks", "deny", id)

	ended := m.Wait(id)
	rig.Same(t, "the end", []any{ended.Status, ended.Attempt}, []any{task.Succeeded, 2})
	rig.Same(t, "what two attempts got", m.read("project/got"), strings.Repeat("hello\n", 6))
	hosts := m.hosts(id)
	rig.Same(t, "hosts", len(hosts), 2)
	rig.Has(t, hosts[1], "refused "+secondHost+":80: the request was denied")
}

func TestASandboxedAgentIsAllowedItsRequestsUnlessThePolicyIsNone(t *testing.T) {
	m := newMachine(t)
	m.useProxy()
	rig.Same(t, "by default", m.Wait(m.Start("spawn", "--acp", "fake", "--sandbox", "ask this")).Result(), "allowed")

	id := m.Start("spawn", "--acp", "fake", "--sandbox", "--approve", "none", "sh curl "+firstHost+"\nask this")
	rig.Same(t, "under none", m.Wait(id).Result(), "denied")
	rig.Has(t, strings.Join(m.hosts(id), "\n"), "refused "+firstHost)
}
