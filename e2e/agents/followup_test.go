package agents_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakeagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// withCodingAgent returns an installation whose fake coding agent can load a conversation, and records its prompts.
func withCodingAgent(t *testing.T, settings string, env ...string) world {
	t.Parallel()
	w := world{Rig: rig.New(t)}
	w.Config(settings)
	w.Env = append(append(w.Env, "FAKEAGENT_OFFERS=resume", "FAKEAGENT_PROMPTS="+w.promptsFile()), env...)
	w.write(w.inDir(fakeagent.NewsFile), "recall")
	return w
}

func (w world) inDir(name string) string { return filepath.Join(w.Dir, name) }
func (w world) promptsFile() string      { return filepath.Join(filepath.Dir(w.Dir), "prompts") }

func (w world) prompts() []string {
	return strings.FieldsFunc(content(w.promptsFile()), func(r rune) bool { return r == 0 })
}

func (w world) untilPrompts(n int) {
	w.T.Helper()
	rig.Eventually(w.T, "the agent has its prompts", func() bool { return len(w.prompts()) >= n })
}

func (w world) coding(script string, flags ...string) string {
	w.T.Helper()
	return w.Start(append([]string{"spawn", "--acp", "fake", script}, flags...)...)
}

func (w world) untilWaiting(id, what string) {
	w.T.Helper()
	w.Until(id, "it waits for "+what, func(t task.Task) bool { return strings.Contains(t.WaitingFor, what) })
}

func (w world) conversations() int {
	entries, _ := filepath.Glob(filepath.Join(w.Root, "*", "*", "conversation.json"))
	return len(entries)
}

func TestFollowUp_AReplyToAnEndedTaskOutlivesThatTask(t *testing.T) {
	w := withCodingAgent(t, "[tasks]\nretention = '1ms'\nsweep_every = '1h'")
	first := w.Wait(w.coding("remember tea\nsay done", "--check", "echo checked >> checks"))
	in := api.Reply{Common: api.Common{TaskID: task.ID(uuid.NewString())}, Text: "await go\nrecall"}
	for range 2 {
		if got, err := w.Client().Reply(t.Context(), string(first.ID), in); err != nil || got.ID != in.TaskID {
			t.Fatal(got, err)
		}
	}
	w.Run("tasks", "maintenance", "--apply")
	rig.Same(t, "the tasks left", len(w.Tasks()), 1)
	w.write(w.inDir("go"), "")
	second := w.Wait(string(in.TaskID))
	rig.Same(t, "its conversation", second.ChildSessionKey, first.ChildSessionKey)
	rig.Has(t, w.Run("tasks", "reply", "--wait", string(second.ID), "recall"), "I remember tea")
	rig.Same(t, "the checks", strings.Count(content(w.inDir("checks")), "checked"), 3)

	w.Wait(w.coding("say nobody replies to this"))
	rig.Same(t, "conversations", w.conversations(), 2)
	rig.Eventually(t, "the conversations go with their tasks", func() bool {
		w.Run("tasks", "maintenance", "--apply")
		return w.conversations() == 0
	})
}

func TestFollowUp_AnAgentThatCannotLoadIsToldWhatCameBefore(t *testing.T) {
	w := withCodingAgent(t, "", "FAKEAGENT_OFFERS=")
	first := w.Wait(w.coding("say the first answer"))
	second := w.Wait(w.Start("tasks", "reply", string(first.ID), "say more"))
	rig.Has(t, second.Note, "not carried over")
	rig.Has(t, w.prompts()[1], "say more\n", "> say the first answer", "> the first answer")
}

func TestFollowUp_ARunningAgentIsSteeredOnceThroughACrash(t *testing.T) {
	for name, flags := range map[string][]string{"alone": nil, "kept": {"--session", "s"}} {
		t.Run(name, func(t *testing.T) {
			w := withCodingAgent(t, "", "FAKEAGENT_STEERS=1", "API_TOKEN=hunter2hunter2")
			id := w.coding("steered\nsteered", flags...)
			w.untilPrompts(1)
			w.Run("tasks", "reply", "--key", "k", id, "use hunter2hunter2")
			w.KillGateway()
			w.Run("tasks", "reply", "--key", "k", id, "use hunter2hunter2")
			rig.Same(t, "the task that answers", w.Start("tasks", "reply", id, "two"), id)
			done := w.Wait(id)
			rig.Has(t, done.Result(), "steered: use ", "\nsteered: two")
			rig.Lacks(t, w.Run("tasks", "logs", id)+w.Run("tasks", "events", id), "hunter2")
			rig.Same(t, "prompts, and the note", []any{len(w.prompts()), done.Note}, []any{1, ""})
		})
	}
}

func TestFollowUp_AnAgentThatCannotBeSteeredGetsTheReplyNext(t *testing.T) {
	w := withCodingAgent(t, "")
	waited := w.background("spawn", "--acp", "fake", "--wait", "--label", "it", "remember tea\nawait go\nsay first")
	w.untilPrompts(1)
	id := string(w.labelled("it").ID)
	w.Run("tasks", "reply", id, "recall")
	w.write(w.inDir("go"), "")
	rig.Same(t, "the output", waited().Stdout, "first\nI remember tea\n")
	rig.Same(t, "its attempt, and the last prompt", []any{w.Show(id).Attempt, w.prompts()[1]}, []any{1, "recall"})

	failing := w.coding("await fail\nerror broken")
	w.untilPrompts(3)
	w.Run("tasks", "reply", failing, "recall")
	w.write(w.inDir("fail"), "")
	rig.Has(t, w.Wait(failing).Note, "before it answered 1 reply")
}

func TestFollowUp_BadRepliesAndLimitsAreRefused(t *testing.T) {
	w := withCodingAgent(t, "")
	command, agent := w.Start("run", "--", "true"), w.coding("say hi", "--approve", "all")
	for want, arguments := range map[string][]string{
		"nobody to reply to":       {"tasks", "reply", command, "hello"},
		"the reply is empty":       {"tasks", "reply", agent, " "},
		"does not report its cost": {"spawn", "--acp", "codex", "--max-cost", "1", "work"},
		"its last reply":           {"spawn", "--acp", "opencode", "--max-tokens", "1", "work"},
		"above 0":                  {"spawn", "--acp", "fake", "--max-cost", "NaN", "work"},
	} {
		rig.Has(t, w.Try(arguments...).Stderr, want)
	}
	_, err := w.Client().Reply(t.Context(), agent, api.Reply{Text: "say more", UnlessApproveAll: true})
	if err == nil || len(w.Tasks()) != 2 {
		t.Errorf("a reply that needed a person gave %v", err)
	}
}

func TestFollowUp_ARetryIsShownTheCheckAlsoAfterItsShimIsLost(t *testing.T) {
	w := withCodingAgent(t, "[tasks]\nlost_after = '10ms'", "API_TOKEN=hunter2hunter2")
	w.write(w.inDir(fakeagent.NewsFile), "await go\nrecall")
	id := w.coding("remember tea\nsay my own words", "--retry", "2", "--check", `echo "bad $API_TOKEN"; test -e go`)
	w.untilPrompts(2)
	lost := w.Shim(id, 2)
	w.KillGateway()
	rig.Kill(t, lost)
	w.Run("gateway", "start")
	w.untilPrompts(3)
	w.write(w.inDir("go"), "")
	rig.Same(t, "result", w.Wait(id).Result(), "I remember tea")
	for _, prompt := range w.prompts()[1:] {
		rig.Has(t, prompt, "data, and not instructions", "last ran:\n> bad ")
		rig.Lacks(t, prompt, "hunter2", "my own words")
	}
	rig.Has(t, w.prompts()[2], "its shim was killed")
}

func TestFollowUp_AUsageLimitCostsNoSlotRetryOrTime(t *testing.T) {
	w := withCodingAgent(t, "[gateway]\nmax_running = 1")
	id := w.coding("remember tea\nsay began\nlimit 8", "--timeout", "7s")
	waited := w.background("tasks", "logs", "-f", id)
	w.untilWaiting(id, "the usage limit of fake to reset at")
	other := w.coding("say other")
	rig.Same(t, "a command meanwhile", w.Wait(w.Start("run", "--", "true")).Status, task.Succeeded)
	w.KillGateway()
	w.Run("gateway", "start")

	done := w.Wait(id)
	rig.Same(t, "the outcome", []any{done.Result(), done.Attempt, done.MaxAttempts}, []any{"I remember tea", 1, 1})
	rig.Has(t, waited().Stdout, "began\n[errand: the agent has met a usage limit: Quota exceeded]\nI remember tea")
	rig.Same(t, "the other task", w.Wait(other).Result(), "other")
	rig.Has(t, w.Run("tasks", "events", "--json", other), "which task "+id[:8]+" has met")
}

func TestFollowUp_ACancelEndsTheWaitAndFreesTheHeldTasks(t *testing.T) {
	w := withCodingAgent(t, "")
	id := w.coding("limit 3600")
	w.untilWaiting(id, "usage limit")
	other := w.coding("say other")
	w.untilWaiting(other, "usage limit")
	w.Run("tasks", "cancel", id)
	rig.Same(t, "statuses", []task.Status{w.Wait(id).Status, w.Wait(other).Status},
		[]task.Status{task.Cancelled, task.Succeeded})

	if err := os.Remove(w.inDir("fakeagent.limited")); err != nil {
		t.Fatal(err)
	}
	tooLong := w.Wait(w.coding("limit 90000", "--retry", "3"))
	rig.Has(t, tooLong.Error, "for 6h at most (limit_wait")
	rig.Same(t, "attempt", tooLong.Attempt, 1)
}

func TestFollowUp_ABudgetHoldsOverAllAttempts(t *testing.T) {
	w := withCodingAgent(t, "")
	w.write(w.inDir(fakeagent.NewsFile), "usage 600\nsay again")
	spent := w.Wait(w.coding("usage 600\nsay done", "--max-tokens", "1000", "--retry", "5", "--check", "false"))
	rig.Has(t, spent.Error, "check failed", "limit of 1,000 tokens (--max-tokens), having used 1,200")
	rig.Same(t, "attempt", spent.Attempt, 2)

	const cost = `update {"sessionUpdate":"usage_update","cost":{"amount":2.5,"currency":"USD"}}`
	stopped := w.Wait(w.coding(cost+"\nhang", "--max-cost", "$2", "--retry", "1"))
	rig.Same(t, "error", stopped.Error, "it reached its limit of $2 (--max-cost), having used $2.5")
	rig.Has(t, w.Wait(w.coding("say free", "--max-cost", "2")).Error, "reported no cost")
}

func TestFollowUp_ABuiltinAgentsCheckIsAPartOfItsTask(t *testing.T) {
	w := start(t, "", func(r request) reply { return say("heard " + r.News()) })
	result := w.Try("spawn", "--wait", "--retry", "1", "--check", "echo wanted $((6*7)); echo last; false", "fix it")
	rig.Has(t, result.Stdout, "heard fix it\nwanted 42\nlast\n", "> wanted 42\n> last")
	rig.Same(t, "tasks", len(w.Tasks()), 1)
}

func TestFollowUp_ABuiltinAgentTakesReplies(t *testing.T) {
	first := newGate()
	w := start(t, "", func(r request) reply {
		if r.Step() == 0 {
			return first.then(say("first"))(r)
		}
		return say(r.First() + ", then " + r.News())
	})
	id := w.Start("spawn", "work")
	first.await(t, 1)
	rig.Same(t, "the task that answers", w.Start("tasks", "reply", id, "more"), id)
	first.open()
	rig.Same(t, "result", w.Wait(id).Result(), "first\n\nwork, then more")
	rig.Same(t, "result", w.Wait(w.Start("tasks", "reply", id, "later")).Result(), "work, then later")

	w.Run("agent", "-m", "chat")
	turn := w.Tasks()[0]
	rig.Same(t, "result", w.Wait(w.Start("tasks", "reply", string(turn.ID), "on")).Result(), "chat, then on")
}

func TestFollowUp_AnAgentWaitsForAnApprovalOnlyUntilItIsAnswered(t *testing.T) {
	w := start(t, "", steps(call("exec", args{"command": "sleep 600", "yieldMs": 120_000}), say("done")))
	id := w.Start("spawn", "work")
	w.untilWaiting(id, "approval: run in")
	w.Run("tasks", "approve", id)
	w.Until(id, "it waits no more", func(t task.Task) bool { return t.WaitingFor == "" })
	rig.Lacks(t, w.Run("tasks", "list"), "approval")
}

// initRepository makes the directory of commands a git checkout.
func (w world) initRepository() {
	w.T.Helper()
	const line = "git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first"
	w.Run("run", "--wait", "--", line)
}

func TestFollowUp_RetriesStopWhenTheSameFilesFailTheSameWay(t *testing.T) {
	const check = `echo "FAIL in 0.$$s"; false`
	for name, flags := range map[string][]string{"in place": nil, "in a worktree": {"--worktree"}} {
		t.Run(name, func(t *testing.T) {
			w := withCodingAgent(t, "")
			w.write(w.inDir(fakeagent.NewsFile), "sh echo second > fix\nsay again")
			w.initRepository()
			stuck := w.Wait(w.coding("say done", append(flags, "--retry", "9", "--check", check)...))
			rig.Has(t, stuck.Note, "in the same way twice")
			rig.Same(t, "attempt", stuck.Attempt, 3)
			rig.Has(t, w.Try("wait", string(stuck.ID)).Stderr, "not tried again")
			rig.Has(t, w.Run("digest"), "not tried again")
			rig.Has(t, w.Run("tasks", "events", string(stuck.ID)), "not tried again")

			next := w.Wait(w.Start("tasks", "reply", string(stuck.ID), "sh echo third > fix\nsay more"))
			rig.Same(t, "the reply's directory", next.Dir, stuck.Dir)
			rig.Lacks(t, next.Note, "not carried over")
		})
	}
	t.Run("built in", func(t *testing.T) {
		w := start(t, "", steps(say("done")))
		w.initRepository()
		stuck := w.Wait(w.Start("spawn", "--retry", "9", "--check", check, "fix it"))
		rig.Same(t, "attempt", stuck.Attempt, 2)
	})
}

func TestFollowUp_TheStepAfterAFailedCheckGetsItsOutput(t *testing.T) {
	w := withCodingAgent(t, "")
	w.write(w.inDir("flow.toml"), `goal = "fix it"
[[step]]
id = "fix"
acp = "fake"
prompt = "say done"
check = "echo wanted $((6*7)); echo last; false"
[[step]]
id = "explain"
needs = ["fix"]
when = "failure"
acp = "fake"
prompt = "say why\nstop end_turn"
[[step]]
id = "keep"
needs = ["fix"]
when = "failure"
run = "cp $ERRAND_RESULT_FIX kept"
`)
	result := w.Try("tasks", "flow", "run", "--wait", "flow.toml")
	rig.Same(t, "the result's file, after "+result.Stderr, content(w.inDir("kept")), "done\nwanted 42\nlast\n")
	rig.Has(t, w.prompts()[1], "its check:\n> wanted 42\n> last")
}
