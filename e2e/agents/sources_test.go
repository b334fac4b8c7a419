package agents_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestEachSourceOfWorkHasItsRuntimeAndItsPolicy(t *testing.T) {
	w := start(t, "",
		byJob(map[string]script{
			"delegate": steps(spawn("child"), say("ok")),
			"child":    steps(say("ok")),
			"hi":       steps(say("ok")),
		}))
	runJob := func(flags ...string) string {
		job := rig.Decode[api.Job](t, w.Run(append([]string{"cron", "add", "--json", "--every", "1d"}, flags...)...))
		return string(rig.Decode[api.JobStarted](t, w.Run("cron", "run", "--json", string(job.ID))).TaskID)
	}
	reported, err := w.Client().Register(t.Context(), api.Register{Text: "elsewhere"})
	if err != nil {
		t.Fatal(err)
	}
	w.Run("agent", "--session-key", "boss", "--label", "turn", "-m", "delegate")

	for _, c := range []struct{ id, runtime, policy, session string }{
		{w.Start("spawn", "--acp", "fake", "say ok"), "acp", "done_only", "agent:fake:acp:"},
		{w.Start("spawn", "hi"), "subagent", "done_only", "agent:main:subagent:"},
		{string(w.labelled("child").ID), "subagent", "done_only", "agent:main:subagent:"},
		{runJob("--message", "hi"), "cron", "silent", "agent:main:cron:"},
		{runJob("--system-event", "hi"), "cron", "silent", ""},
		{string(w.labelled("turn").ID), "cli", "silent", "agent:main:boss"},
		{w.Start("run", "--", "true"), "cli", "silent", ""},
		{string(reported.ID), "cli", "silent", ""},
	} {
		got := w.Show(c.id)
		rig.Same(t, "the runtime and the policy of "+got.Text, []string{string(got.Runtime), string(got.Notify)},
			[]string{c.runtime, c.policy})
		if !strings.HasPrefix(got.ChildSessionKey, c.session) || got.OwnerKey == "" || w.Show(got.RunID).ID != got.ID {
			t.Errorf("the task does not name its run, its session or its owner: %+v", got)
		}
	}
	child := w.labelled("child")
	rig.Same(t, "the sub-agent's agent and requester", []string{child.AgentID, child.RequesterSessionKey},
		[]string{"main", "agent:main:boss"})
}

func TestAFullPoolHoldsUpNoChatTurnHeartbeatOrJob(t *testing.T) {
	w := start(t, "[gateway]\nmax_running = 1", func(r request) reply {
		if strings.Contains(r.News(), "check the mail") {
			return say("The mail is checked.")
		}
		return say("Hello.")
	})
	w.Shim(w.Start("run", "--", "sleep", "600"), 1)
	queued := w.Start("run", "--", "true")

	c, leave := w.chat(t)
	c.types("hi")
	c.sees("Hello.")
	leave()
	w.Run("cron", "add", "--name", "j", "--every", "1d", "--message", "hi")
	rig.Same(t, "a job's run", w.Run("cron", "run", "j", "--wait"), "Hello.\n")
	w.write(w.workspace("HEARTBEAT.md"), "- check the mail")
	w.Config(w.config + "heartbeat_every = '20ms'\n[gateway]\nmax_running = 1")
	rig.Eventually(t, "a heartbeat has had its turn", func() bool {
		return strings.Contains(w.Run("sessions", "show"), "The mail is checked.")
	})
	rig.Same(t, "the task that needs a slot", w.Show(queued).Status, task.Queued)
}
