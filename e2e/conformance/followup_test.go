package conformance_test

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// forClaudeAndCodex runs a case for the agents that have plans, and can be steered.
func forClaudeAndCodex(t *testing.T, run func(*trial)) {
	t.Parallel()
	for _, agent := range []realagent.Agent{realagent.Claude, realagent.Codex} {
		t.Run(agent.Name, func(t *testing.T) { run(newTrial(t, agent)) })
	}
}

func TestARetryIsShownTheCheckInTheSameConversation(t *testing.T) {
	forClaudeAndCodex(t, func(tr *trial) {
		tr.script(realagent.Say("My first fix."), realagent.Recall("wanted 42"), realagent.Recall("My first fix."))
		done := tr.succeeds("--retry", "2", "--check", `echo >> runs; echo wanted $((6*7)); [ $(wc -l < runs) = 3 ]`)
		rig.Same(tr.t, "whether it knew its first answer", done.Result(), "yes")
		rig.Has(tr.t, tr.Run("tasks", "logs", string(done.ID)), "attempt 2 of 3]\nyes\n")
	})
}

func TestAReplySteersARunningAgentAndContinuesAnEndedOne(t *testing.T) {
	forClaudeAndCodex(t, func(tr *trial) {
		release := make(chan struct{})
		tr.script(realagent.Hold(release, realagent.Write(tr.inside("a"), "a\n")),
			realagent.Recall("keep the alias"), realagent.Recall("keep the alias"))
		id := tr.start()
		tr.untilRequests(1)
		rig.Same(tr.t, "the task that answers", tr.Start("tasks", "reply", id, "keep the alias"), id)
		rig.Eventually(tr.t, "the agent has the reply", func() bool {
			return strings.Contains(tr.Run("tasks", "logs", id), "[reply] keep the alias")
		})
		close(release)
		steered := tr.ends(id, task.Succeeded)
		rig.Same(tr.t, "the answer, and its continuations", []any{steered.Result(), steered.Continuations},
			[]any{"yes", 0})

		next := tr.ends(tr.Start("tasks", "reply", id, "and again"), task.Succeeded)
		rig.Same(tr.t, "the answer, and its note", []string{next.Result(), next.Note}, []string{"yes", ""})
	})
}

func TestAPlansLimitIsWaitedOutUntilItsReset(t *testing.T) {
	forClaudeAndCodex(t, func(tr *trial) {
		if tr.agent.Name == "claude" {
			tr.Env = append(tr.Env, tr.setup.ClaudeSubscription()...)
		}
		tr.script(realagent.Write(tr.inside("half"), "done\n").Saying("Half of it."), realagent.Limit(10*time.Second),
			realagent.Recall("Half of it."))
		id := tr.start()
		done := tr.ends(id, task.Succeeded)
		rig.Same(tr.t, "the answer, its attempt and its continuations",
			[]any{done.Result(), done.Attempt, done.Continuations}, []any{"yes", 1, 1})
		rig.Has(tr.t, tr.Run("tasks", "events", id, "--json"), "the usage limit of "+tr.agent.Name+" to reset at")
	})
}

func TestALongLimitIsNotRetried(t *testing.T) {
	want := map[string]string{
		"claude": "resets at 2100-01-01 00:00", "codex": "resets at 2100-01-01 00:00",
		"gemini": "daily quota", "opencode": "usage limit has been reached",
	}
	forEachAgent(t, func(tr *trial) {
		tr.Config("[tasks]\nlimit_wait = '10ms'")
		tr.script(realagent.Fail(realagent.UsageLimit))
		failed := tr.ends(tr.start("--retry", "2"), task.Failed)
		rig.Has(tr.t, failed.Error, want[tr.agent.Name], "limit_wait")
		rig.Same(tr.t, "attempt", failed.Attempt, 1)
	})
}

func TestAnEmptyAccountFailsAtOnce(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		tr.script(realagent.Fail(realagent.EmptyAccount))
		failed := tr.ends(tr.start("--retry", "2"), task.Failed)
		rig.Same(tr.t, "the attempt and the continuations after "+failed.Error,
			[]int{failed.Attempt, failed.Continuations}, []int{1, 0})
	})
}

// endlessWork has an agent write files, and never answer. Its last step holds a request that is one too many.
func (tr *trial) endlessWork(writes int) (steps []realagent.Step) {
	for i := range writes {
		steps = append(steps, realagent.Write(tr.inside(strings.Repeat("f", i+1)), "text\n"))
	}
	return append(steps, realagent.Hold(nil, realagent.Say("never")))
}

func TestALimitOnTokensStopsATurn(t *testing.T) {
	forClaudeAndCodex(t, func(tr *trial) {
		tr.script(tr.endlessWork(4)...)
		failed := tr.ends(tr.start("--max-tokens", "3000", "--retry", "1"), task.Failed)
		rig.Has(tr.t, failed.Error, "reached its limit of 3,000 tokens")
		if failed.Attempt != 1 || failed.Usage.Tokens() < 3000 || failed.Usage.Tokens() > 4200 {
			tr.t.Errorf("attempt %d, with %+v", failed.Attempt, failed.Usage)
		}
	})
}

func TestALimitOnCostHoldsOverAllAttempts(t *testing.T) {
	tr := newTrial(t, realagent.Claude)
	tr.script(append([]realagent.Step{realagent.Say("A price."), realagent.Say("A fix.")}, tr.endlessWork(3)...)...)
	each := tr.succeeds().Usage.Cost
	limit := strconv.FormatFloat(2.5*each, 'f', -1, 64)
	failed := tr.ends(tr.start("--max-cost", limit, "--retry", "3", "--check", "false"), task.Failed)
	rig.Has(t, failed.Error, "(--max-cost)")
	rig.Same(t, "the attempt, the replies paid for, and the requests",
		[]int{failed.Attempt, int(math.Round(failed.Usage.Cost / each)), len(tr.setup.Requests())}, []int{2, 3, 4})
}
