package agents_test

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestATurnIsATaskInASessionThatRemembers(t *testing.T) {
	w := start(t, "", func(r request) reply { return say(fmt.Sprintf("reply %d to %s", r.Step(), r.First())) })
	rig.Same(t, "the first reply", w.Run("agent", "-m", "one"), "reply 0 to one\n")
	rig.Same(t, "the second", w.Run("agent", "-m", "two", "--session-key", " AGENT:main:Main "), "reply 1 to one\n")
	out := rig.Decode[struct {
		Status string
		Result struct{ Payloads []struct{ Text string } }
		Task   task.Task
	}](t, w.Run("agent", "-m", "three", "--session-key", "incident-42", "--json"))
	rig.Same(t, "OpenClaw's fields", []string{out.Status, out.Result.Payloads[0].Text},
		[]string{"ok", "reply 0 to three"})
	const key = "agent:main:incident-42"
	rig.Same(t, "the task", []string{
		string(out.Task.Runtime), string(out.Task.Notify), string(out.Task.Delivery), out.Task.OwnerKey,
		out.Task.RequesterSessionKey, out.Task.ChildSessionKey,
	},
		[]string{"cli", "silent", "not_applicable", key, key, key})
	rig.Same(t, "sessions", len(rig.Decode[api.SessionPage](t, w.Run("sessions", "list", "--json")).Sessions), 2)
	rig.Has(t, w.Run("sessions", "show"), "one", "reply 1 to one")
	rig.Has(t, w.Try("agent", "-m", "x", "--agent", "ops").Stderr, `no agent named "ops"`)
}

func TestWithNoModelTheErrorShowsTheLinesToAdd(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, command := range [][]string{{"agent", "-m", "hi"}, {"spawn", "hi"}} {
		result := r.Try(command...)
		rig.Same(t, "the code", result.Code, 1)
		rig.Has(t, result.Stderr, "[providers.local]", "[agents.main]", `model = "local/qwen3"`)
	}
	rig.Same(t, "tasks", len(r.Tasks()), 0)
}

func TestASessionHasOneTurnAtATime(t *testing.T) {
	slow := newGate()
	w := start(t, "", func(r request) reply { return slow.then(say(fmt.Sprint(r.Step(), " ", r.News())))(r) })
	var ids []task.ID
	for _, message := range []string{"a", "b", "c", "d"} {
		asked, err := w.Client().Ask(t.Context(), api.Ask{Message: message})
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, asked.ID)
	}
	w.Until(string(ids[3]), "it says what it waits for", func(t task.Task) bool {
		return strings.Contains(t.WaitingFor, "its turn")
	})
	w.Run("tasks", "cancel", string(ids[1]))
	slow.open()
	w.Wait(string(ids[3]))
	rig.Same(t, "replies", w.said("main", task.RoleAssistant), []string{"0 a", "1 c", "2 d"})
}

func TestWhateverAModelDoesTheStatusIsTrue(t *testing.T) {
	const callAsText = "<tool_call><function=write><parameter=path>a</parameter></function></tool_call>"
	cases := map[string]struct {
		script script
		status task.Status
		why    string
	}{
		"breaks off": {
			steps(say("half an ans").Then(fakemodel.BreakOff)), task.Failed, "gave up after 6 replies that broke off",
		},
		"is empty": {steps(fakemodel.Empty()), task.Failed, "reply was empty"},
		"only a tool": {
			steps(call("session_status", args{}), fakemodel.Empty()), task.Failed, "reply was empty",
		},
		"is silent":  {steps(say("NO_REPLY")), task.Failed, "without a result"},
		"is cut off": {steps(say("half an ans").Then(fakemodel.CutOff)), task.Failed, "cut off"},
		"refuses":    {steps(say("no").Then(fakemodel.Refusal)), task.Failed, "refused"},
		"fails later": {
			steps(also(say("On it"), "session_status", args{}), fakemodel.Fail(400, 0)), task.Failed, "400",
		},
		"writes a call as text": {steps(say(callAsText)), task.Failed, "a tool call written as text"},
		"writes one once": {
			fakemodel.InOrder(say(callAsText), say("<think>plan</think>whole")), task.Succeeded, "whole",
		},
		"thinks and is silent": {steps(say("<think>plan</think>NO_REPLY")), task.Failed, "without a result"},
		"recovers": {
			fakemodel.InOrder(fakemodel.Fail(429, time.Millisecond), say("half").Then(fakemodel.BreakOff),
				say("whole")), task.Succeeded, "whole",
		},
	}
	scripts := map[string]script{"hangs": steps(fakemodel.Hang())}
	for name, c := range cases {
		scripts[name] = c.script
	}
	w := start(t, "", byJob(scripts))
	ids := map[string]string{}
	for name := range cases {
		ids[name] = w.Start("spawn", name)
	}
	for name, c := range cases {
		ended := w.Wait(ids[name])
		rig.Same(t, name, ended.Status, c.status)
		rig.Has(t, ended.Error+ended.Result(), c.why)
		rig.Lacks(t, ended.Error+ended.Result(), "plan", "<")
		rig.Same(t, name+" has a result", ended.Result() != "", c.status == task.Succeeded)
	}
	rig.Same(t, "a model that never answers", w.Try("spawn", "--wait", "--timeout", "300ms", "hangs").Code, 124)

	w.Config(strings.Replace(w.config, "[agents.main]", "timeout = '100ms'\n[agents.main]", 1) +
		"outage_timeout = '100ms'")
	rig.Same(t, "a silent provider", w.Wait(w.Start("spawn", "hangs")).Status, task.Failed)
	w.Config(strings.Replace(w.config, "test/fake", "test/absent", 1))
	rig.Has(t, w.Try("agent", "-m", "hi").Stderr, "test/absent")
	w.Config(w.config)
	w.Setenv("TEST_MODEL_KEY", "sk-wrong-0123456789")
	refused := w.Try("agent", "-m", "hi").Stderr
	rig.Has(t, refused, "TEST_MODEL_KEY")
	rig.Lacks(t, refused, "sk-wrong-0123456789")
}

func TestBadCallsGoBackToTheModelAsErrors(t *testing.T) {
	w := start(t, "exec = 'allow'",
		echoResults(fakemodel.Call("exec", `{"command": `).Call("exec", `{"command": 5}`).Call("exec", `[]`).
			Call("sessions_spawn", `{}`).Call("teleport", `{}`).Call("sessions_yield", "")))
	rig.Has(t, w.Run("agent", "-m", "go"), "not valid JSON", "command cannot be this number", "must be one JSON object",
		"task is required", `no tool named "teleport"`, "nothing to wait for")
	for _, result := range w.model.Requests()[1].Results() {
		rig.Same(t, "marked as failed", result.Failed, true)
		rig.Lacks(t, result.Text, "Error: ") // The fake has taken the one mark off.
	}
	rig.Same(t, "tasks", len(w.Tasks()), 1)
}

func TestTheHistoryIsKeptWithinTheContext(t *testing.T) {
	for name, settings := range map[string]string{"as configured": "context_tokens = 8000", "as the server says": ""} {
		t.Run(name, func(t *testing.T) {
			w := start(t, settings, func(r request) reply {
				if strings.HasPrefix(r.News(), "read") || len(r.Results()) > 0 {
					return echoLength(r)
				}
				return say("ok")
			}, fakemodel.ContextLimit(8000))
			for i := range 8 {
				w.Run("agent", "-m", fmt.Sprint("message ", i, strings.Repeat(" filler", 800)))
			}
			requests := w.model.Requests()
			last := requests[len(requests)-1]
			rig.Has(t, last.News(), "message 7")
			rig.Lacks(t, last.First(), "message 0")
			rig.Same(t, "some of the history is sent", last.Step() > 0, true)

			w.write(w.workspace("big"), strings.Repeat("a line of text\n", 3000))
			rig.Has(t, w.Run("agent", "-m", "read it"), "a shortened result")
			rig.Has(t, w.Try("agent", "-m", strings.Repeat("too long ", 10_000)).Stderr, "context")
			rig.Same(t, "the session after a message that was too long", w.Run("agent", "-m", "hello"), "ok\n")
		})
	}
}

func echoLength(r request) reply {
	if len(r.Results()) == 0 {
		return call("read", args{"path": "big"})
	}
	if strings.HasSuffix(r.Results()[0].Text, "…") {
		return say("a shortened result")
	}
	return say("the whole result")
}

func TestLimitsSaySoOnTheTask(t *testing.T) {
	forever := steps(call("session_status", args{}).Using(300, 100))
	w := start(t, "[providers.test.prices.fake]\ninput = 2.0\noutput = 10", byJob(map[string]script{
		"loop": forever, "parent": steps(spawn("loop").Using(300, 100), yield.Using(300, 100)),
		"answer": steps(say("done").Using(300, 100)),
	}))
	stepped := w.Wait(w.Start("spawn", "--max-steps", "3", "loop"))
	rig.Has(t, stepped.Error, "limit of 3 steps")
	rig.Same(t, "the usage",
		[]int64{stepped.Usage.InputTokens, stepped.Usage.OutputTokens, int64(stepped.Usage.Cost*1e6 + 0.5)},
		[]int64{900, 300, 4800})
	rig.Has(t, w.Run("tasks", "show", stepped.ID.Short()), "1,200 tokens (900 in, 300 out), $0.0048")

	parent := w.Wait(w.Start("spawn", "--max-tokens", "2000", "parent"))
	rig.Has(t, parent.Error, "limit of 2,000 tokens")
	rig.Has(t, w.Wait(string(w.labelled("loop").ID)).Error,
		"task "+parent.ID.Short()+", which it works for, reached its limit")
	rig.Has(t, w.Run("tasks", "show", parent.ID.Short()), "treeUsage:")

	over := w.Wait(w.Start("spawn", "--max-tokens", "100", "answer"))
	rig.Same(t, "an answer that was paid for", over.Result(), "done")
	rig.Has(t, over.Note, "limit of 100 tokens")

	w.Config(w.config + "daily_tokens = 1000")
	rig.Has(t, w.Wait(w.Start("spawn", "answer")).Error, "daily limit of 1,000 tokens")
}

func TestASubagentIsCheckedAndRetried(t *testing.T) {
	w := start(t, "exec = 'allow'", func(r request) reply {
		if strings.Contains(r.News(), "the check failed") {
			return call("exec", args{"command": "echo $MODE > fixed"})
		}
		return say("done")
	})
	w.Env = append(w.Env, "MODE=test")
	ended := w.Wait(w.Start("spawn", "--check", "grep test fixed", "--retry", "1", "fix it"))
	rig.Same(t, "the end", []any{ended.Status, ended.Attempt}, []any{task.Succeeded, 2})
	rig.Same(t, "the file in the caller's directory", content(w.Dir+"/fixed"), "test\n")
	rig.Has(t, w.Wait(w.Start("spawn", "--check", "exit 3", "fix it")).Error, "the check failed", "3")
}

// chatProcess is an errand chat whose input stays open.
type chatProcess struct {
	t   *testing.T
	in  io.WriteCloser
	out atomic.Pointer[string]
}

func (c *chatProcess) Write(p []byte) (int, error) {
	c.out.Store(new(*c.out.Load() + string(p)))
	return len(p), nil
}

func (w world) chat(t *testing.T) (c *chatProcess, leave func() string) {
	c = &chatProcess{t: t}
	c.out.Store(new(""))
	cmd := w.Command("chat")
	cmd.Stdout, cmd.Stderr = c, c
	c.in, _ = cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return c, func() string {
		_ = c.in.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("errand chat: %v\n%s", err, *c.out.Load())
		}
		return *c.out.Load()
	}
}

func (c *chatProcess) types(line string) { fmt.Fprintln(c.in, line) }

func (c *chatProcess) sees(text string) {
	c.t.Helper()
	rig.Eventually(c.t, "the chat shows "+text, func() bool { return strings.Contains(*c.out.Load(), text) })
}

func TestChatShowsFinishedWorkUnasked(t *testing.T) {
	slow, never := newGate(), newGate()
	w := start(t, "", func(r request) reply {
		news := r.News()
		switch {
		case r.First() == "research":
			return slow.then(say("42"))(r)
		case news == "look it up":
			return spawn("research")
		case strings.Contains(news, "> 42"):
			return say("The answer is 42.")
		case news == "think hard":
			return never.then(say("too late"))(r)
		case strings.HasSuffix(news, "quiet"):
			return say("NO_REPLY")
		case news == "bye":
			return say("Goodbye.")
		}
		return say("Working on it.")
	})
	c, leave := w.chat(t)
	c.types("look it up")
	c.sees("Working on it.")
	c.types("/tasks")
	c.sees("· research · subagent · ")
	w.KillGateway()
	slow.open()
	c.sees("The answer is 42.")

	c.types("think hard")
	never.await(t, 1)
	c.types("/status")
	c.sees("is working on a reply")
	c.types("/stop")
	c.sees("Stopped the agent's turn.")
	c.types("quiet")
	w.untilSaid("main", "NO_REPLY")
	c.types("bye")
	out := leave()
	rig.Has(t, out, "Goodbye.")
	rig.Lacks(t, out, "NO_REPLY", "too late", "data, and not")
	rig.Same(t, "times that the answer was shown", strings.Count(out, "The answer is 42."), 1)
	rig.Same(t, "tasks", len(w.Tasks()), 1)
}
