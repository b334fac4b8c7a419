package agents_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func (w world) lastRequest() request {
	all := w.model.Requests()
	return all[len(all)-1]
}

func TestAProviderGetsItsReasoningBackThroughACrash(t *testing.T) {
	for name, c := range map[string]struct {
		api    model.API
		vendor fakemodel.Vendor
	}{
		"OpenAI":    {api: model.Responses},
		"Anthropic": {api: model.Anthropic},
		"DeepSeek":  {model.OpenAI, fakemodel.DeepSeek},
		"Gemini":    {model.OpenAI, fakemodel.Gemini},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slow := newGate()
			w := startWith(t, c.api, "", func(r request) reply {
				if r.Step() < 2 {
					return call("session_status", args{}).After(fmt.Sprint("private ", r.Step()))
				}
				return slow.then(say("done"))(r)
			}, fakemodel.Like(c.vendor))
			id := w.Start("spawn", "job")
			slow.await(t, 1)
			w.KillGateway()
			slow.open()
			rig.Same(t, "the result", w.Wait(id).Result(), "done")
			rig.Same(t, "requests", len(w.model.Requests()), 4)
			rig.Same(t, "the reasoning", w.lastRequest().Thinking, []string{"private 0", "private 1"})
			rig.Lacks(t, w.Run("sessions", "show", id, "--json"), "private")
		})
	}
}

func TestASecretInAModelsThinkingIsNotStored(t *testing.T) {
	const password = "open&<sesame>-0123"
	w := start(t, "", steps(call("session_status", args{}).After("try "+password), say("done")),
		fakemodel.Like(fakemodel.DeepSeek))
	w.Env = append(w.Env, "DB_PASSWORD="+password)
	w.Run("spawn", "--wait", "job")
	rig.Same(t, "the thinking as it was stored", w.lastRequest().Thinking, []string{"try [secret]"})
}

// The rig fails the test if a thinking block is sent after its prefix has changed.
func TestALongTurnKeepsItsPrefixForMostSteps(t *testing.T) {
	t.Parallel()
	const reads = 40
	w := startWith(t, model.Anthropic, "context_tokens = 24000\n[providers.test.prices.fake]\ninput = 4\noutput = 20",
		func(r request) reply {
			switch {
			case r.Step() == 0:
				return call("write", args{"path": "AGENTS.md", "content": "Be brief."}).After("hm")
			case r.Step() <= reads:
				return call("read", args{"path": "notes"}).After("hm")
			}
			return say("done")
		})
	w.write(w.workspace("notes"), strings.Repeat("a line of text\n", 150))
	ended := w.Wait(w.Start("spawn", "job"))
	rig.Same(t, "the result", ended.Result(), "done")
	rig.Has(t, w.lastRequest().Messages[4].Text, "…")

	changes := 0
	requests := w.model.Requests()
	for i, r := range requests[1:] {
		rig.Same(t, "the system prompt", r.System, requests[0].System)
		if len(r.Thinking) <= len(requests[i].Thinking) {
			changes++
		}
	}
	if changes == 0 || changes > reads/5 {
		t.Errorf("the prefix changed at %d of %d steps", changes, reads)
	}
	u := ended.Usage
	rig.Same(t, "most input is read from the cache", u.CacheReadTokens > u.InputTokens*3/4, true)
	rig.Same(t, "the rest is written to it", u.CacheWriteTokens, u.InputTokens-u.CacheReadTokens)
	cost := (0.4*float64(u.CacheReadTokens) + 5*float64(u.CacheWriteTokens) + 20*float64(u.OutputTokens)) / 1e6
	rig.Same(t, "the cost is right", math.Abs(u.Cost-cost) < 1e-9 && !u.CostUnknown, true)
}

func TestAServerThatDropsOldMessagesNeverAnswersWithoutTheJob(t *testing.T) {
	for name, vendor := range map[string]fakemodel.Vendor{"Ollama": fakemodel.Ollama, "another": 0} {
		t.Run(name, func(t *testing.T) {
			w := start(t, "", func(r request) reply {
				switch {
				case !strings.HasPrefix(r.First(), "the job"):
					return say("What can I do for you?")
				case r.Step() < 3:
					return call("read", args{"path": "big"})
				}
				return say("done")
			}, fakemodel.Like(vendor), fakemodel.Window(4096))
			w.write(w.workspace("big"), strings.Repeat("a line of text\n", 1500))
			ended := w.Wait(w.Start("spawn", "the job"))
			rig.Same(t, "the result", ended.Error+ended.Result(), "done")
			requests := 4
			if vendor != fakemodel.Ollama {
				requests++ // Ollama tells its window. Any other's shows in the first request that it cuts.
			}
			rig.Same(t, "requests", len(w.model.Requests()), requests)

			tooLong := w.Wait(w.Start("spawn", "the job"+strings.Repeat(" and more of it", 1500)))
			rig.Same(t, "a job that does not fit", tooLong.Status, task.Failed)
			rig.Has(t, tooLong.Error, "the job does not fit", "4096 tokens", "OLLAMA_CONTEXT_LENGTH")
			rig.Same(t, "its tokens are counted", tooLong.Usage.InputTokens > 0, true)
		})
	}
}

func TestALongChatWithOllamaAsksOnceForEachMessage(t *testing.T) {
	w := start(t, "", summarising(steps(say("ok"))), fakemodel.Like(fakemodel.Ollama), fakemodel.Window(4096))
	const messages = 6
	for i := range messages {
		w.Run("agent", "-m", fmt.Sprint("fact-", i, strings.Repeat(" and so on", 250)))
	}
	rig.Has(t, w.lastRequest().First(), "Facts: fact-0 fact-1")
	rig.Same(t, "requests for answers", len(slices.DeleteFunc(w.model.Requests(), asksForSummary)), messages)
}

// overloaded is a script that answers 529 until up is set.
func overloaded(up *atomic.Bool) script {
	return func(request) reply {
		if up.Load() {
			return say("done")
		}
		return fakemodel.Fail(529, 0)
	}
}

func (w world) untilOutage(id string) task.Task {
	w.T.Helper()
	return w.Until(id, "it waits for the model", func(t task.Task) bool {
		return strings.Contains(t.WaitingFor, "HTTP 529")
	})
}

func TestAnOutageIsWaitedOutWithoutASlot(t *testing.T) {
	var up atomic.Bool
	w := start(t, "[gateway]\nmax_running = 1", overloaded(&up))
	id, cancelled := w.Start("spawn", "job"), w.Start("spawn", "job")
	rig.Has(t, w.untilOutage(id).WaitingFor, "model test/fake", "for up to 30m")
	w.untilOutage(cancelled)
	rig.Eventually(t, "status names the wait", func() bool { // Not during one of its tries.
		return strings.Contains(w.Run("status"), "Waiting  "+id[:8]+" for model test/fake")
	})
	w.Run("run", "--wait", "--", "true")
	w.Run("tasks", "cancel", cancelled)
	rig.Same(t, "one that was cancelled", w.Wait(cancelled).Status, task.Cancelled)

	for range 4 { // More often than a turn may be resumed.
		w.KillGateway()
		w.Run("gateway", "start")
	}
	up.Store(true)
	ended := w.Wait(id)
	rig.Same(t, "the end", []string{ended.Result(), ended.Model, ended.WaitingFor}, []string{"done", "test/fake", ""})
	rig.Same(t, "notices", len(w.said(id, task.RoleNotice)), 1)
}

func TestAnOutageHasAnEnd(t *testing.T) {
	w := start(t, "", byJob(map[string]script{
		"down": overloaded(new(atomic.Bool)), "limited": steps(fakemodel.Fail(429, 1<<42)),
		"broke": steps(fakemodel.Empty().Then(fakemodel.OutOfCredit)),
	}))
	rig.Has(t, w.Wait(w.Start("spawn", "limited")).Error, "asks for a wait of 1h", "30m at most")
	rig.Has(t, w.Wait(w.Start("spawn", "broke")).Error, "out of credit")
	rig.Same(t, "requests", len(w.model.Requests()), 2)

	timed := w.Start("spawn", "--timeout", "4s", "down")
	w.untilOutage(timed)
	rig.Has(t, w.Wait(timed).Error, "timed out after 4s", "HTTP 529")
	w.Config(w.config + "outage_timeout = '1s'")
	rig.Has(t, w.Wait(w.Start("spawn", "down")).Error, "gave up after trying for 1s", "HTTP 529")
}

func TestAChatIsToldOfAnOutage(t *testing.T) {
	var up atomic.Bool
	w := start(t, "", overloaded(&up))
	c, leave := w.chat(t)
	c.types("hello")
	c.sees("The agent is waiting for model test/fake")
	up.Store(true)
	rig.Has(t, leave(), "done")
}

func TestACommandThatWaitsIsToldOfAnOutageOnce(t *testing.T) {
	var requests atomic.Int64
	w := start(t, "", func(request) reply {
		if requests.Add(1) <= 4 { // The quick tries, and one more round.
			return fakemodel.Fail(529, 1)
		}
		return say("done")
	})
	result := w.Try("agent", "-m", "hello")
	rig.Same(t, "the reply", result.Stdout, "done\n")
	rig.Same(t, "notes in "+result.Stderr, strings.Count(result.Stderr, "is waiting for model test/fake"), 1)
}

func TestFallbacksAreTriedInOrder(t *testing.T) {
	const settings = `fallback_models = ["test/gone", "test/busy", "test/spare", "test/last"]
		[providers.test.prices.fake]
		input = 1`
	w := start(t, settings, func(r request) reply {
		switch {
		case r.First() == "broke" && r.Model == "fake":
			return fakemodel.Empty().Then(fakemodel.OutOfCredit)
		case r.Model == "fake" && r.Step() > 0, r.Model == "busy":
			return fakemodel.Fail(529, 1)
		case r.Step() < 2:
			return call("session_status", args{})
		}
		return say("done")
	}, fakemodel.Models("fake", "busy", "spare", "last"))
	ended := w.Wait(w.Start("spawn", "job"))
	rig.Same(t, "the end", []string{ended.Result(), ended.Model}, []string{"done", "test/spare"})
	rig.Same(t, "a part of the cost is unknown", ended.Usage.CostUnknown && ended.Usage.Cost > 0, true)
	var asked, answered []string
	for _, r := range w.model.Requests() {
		asked = append(asked, r.Model)
	}
	for _, m := range w.Transcript(string(ended.ID)).Messages {
		if m.Role == task.RoleAssistant {
			answered = append(answered, m.Model)
		}
	}
	rig.Same(t, "asked", strings.Join(asked, " "), "fake fake fake fake busy busy busy spare spare")
	rig.Same(t, "answered", answered, []string{"test/fake", "test/spare", "test/spare"})

	rig.Has(t, w.Wait(w.Start("spawn", "broke")).Error, "out of credit")
	chosen := w.Start("spawn", "--model", "test/busy", "job")
	rig.Lacks(t, w.untilOutage(chosen).WaitingFor, "spare")
	w.Run("tasks", "cancel", chosen)
}

func TestATaskChoosesItsModelAndEffort(t *testing.T) {
	for _, api := range []model.API{model.OpenAI, model.Responses, model.Anthropic} {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			tell := func(r request) reply { return say(fmt.Sprint(r.Model, " ", r.Effort, " ", r.MaxOutput)) }
			w := startWith(t, api, "effort = ' Low'\nmax_output_tokens = 900", byJob(map[string]script{
				"job": tell, "parent": steps(spawn("job"), yield, say("NO_REPLY")),
			}), fakemodel.Models("fake", "big"))
			rig.Same(t, "the agent's own", w.Wait(w.Start("spawn", "job")).Result(), "fake low 900")
			ended := w.Wait(w.Start("spawn", "--model", "Test/big", "--effort", "HIGH", "parent"))
			rig.Same(t, "its sub-agent's", []string{ended.Result(), ended.Model}, []string{"big high 900", "test/big"})
		})
	}
}

func TestAModelOrEffortThatIsNotOfferedIsRefusedAtEveryDoor(t *testing.T) {
	t.Parallel()
	w := startWith(t, model.Anthropic, "[agents.bare]\n[providers.test.prices.unlisted]",
		echoResults(call("sessions_spawn", args{"task": "job", "model": "test/bog"})), fakemodel.Models("fake", "big"))
	const offered = `no model "bog"; use one of test/big, test/fake`
	w.write(w.Dir+"/flow.toml", "goal = 'g'\n[[step]]\nid = 'a'\nagent = 'main'\nprompt = 'job'\nmodel = 'test/bog'\n")
	for _, command := range [][]string{
		{"spawn", "--model", "test/bog", "job"},
		{"agent", "--model", "test/bog", "job"},
		{"cron", "add", "--name", "nightly", "--every", "1d", "--message", "job", "--model", "test/bog"},
		{"tasks", "flow", "run", "flow.toml"},
	} {
		rig.Has(t, w.Try(command...).Stderr, offered)
	}
	rig.Has(t, w.Try("spawn", "--model", "big", "job").Stderr, "provider/model", "anthropic, fal, openai, test")
	rig.Has(t, w.Try("spawn", "--effort", "none", "job").Stderr,
		`no effort "none"; use one of low, medium, high, xhigh, max`)
	rig.Same(t, "tasks", len(w.Tasks()), 0)

	// An agent needs no model of its own for that, and its tool is refused likewise.
	rig.Has(t, w.Run("agent", "--agent", "bare", "--model", "test/big", "job"), offered)
	// A model that the config names is left to the server.
	rig.Has(t, w.Wait(w.Start("spawn", "--model", "test/unlisted", "job")).Error, "no such model", "test/big")
}
