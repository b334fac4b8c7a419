package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestLogsKeepOrderAndRawBytes(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run(`for i in $(seq 1 2 199); do echo $i; echo $((i+1)) >&2; done; printf '\000\377\033[2J'`)
	s.ends(id, task.Succeeded)
	const last = "\x00\xff\x1b[2J"
	for flags, want := range map[string]string{
		"": numbers(1, 200) + last, "-f": numbers(1, 200) + last, "--tail 999": numbers(1, 200) + last,
		"--tail 3": "199\n200\n" + last, "-f --tail 1": last, "--tail 0": "",
	} {
		rig.Same(t, "logs "+flags, s.logs(id, words(flags)...), want)
	}
}

func TestLogsFollowFromTheQueueThroughACrashToTheEnd(t *testing.T) {
	t.Parallel()
	s := newWorld(t, oneSlot)
	ahead, held := s.gate(), s.gate()
	s.run(ahead.String())
	id := s.run("seq 3; " + held.String() + "; seq 4 6; exit 9")
	whole := s.background("tasks", "logs", "-f", id)
	ahead.open()
	whole.shows("3\n")
	tail := s.background("tasks", "logs", "-f", "--tail", "1", id)
	tail.shows("3\n")
	s.KillGateway()
	held.open()
	rig.Same(t, "-f", whole.wait(), rig.Result{Stdout: numbers(1, 6)})
	rig.Same(t, "-f --tail 1", tail.wait(), rig.Result{Stdout: numbers(3, 6)})
}

func TestWaitsExitCodeSumsUpItsTasks(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	good, bad, slow := s.run("true"), s.run("exit 7"), s.run(held.String())
	wait := func(args ...string) rig.Result { return s.Try(append([]string{"tasks", "wait"}, args...)...) }
	rig.Same(t, "all succeeded", wait(good, good).Code, 0)
	rig.Same(t, "one failed", wait(bad, good).Code, 1)
	timedOut := wait(bad, slow, "--timeout", "50ms")
	rig.Same(t, "its own timeout", timedOut.Code, 124)
	rig.Has(t, timedOut.Stdout, "exit 7", slow[:8])
	s.refused([]string{"tasks", "wait", slow, "nonesuch"}, `"nonesuch"`)
	s.ends(s.run("errand tasks wait $ERRAND_TASK_ID"), task.Failed, "cannot wait for itself")

	waiting := s.background("tasks", "wait", good, slow)
	waiting.shows(good[:8])
	s.KillGateway()
	held.open()
	rig.Same(t, "through a crash", waiting.wait().Code, 0)
}

func TestWaitsTimeoutHoldsWhenTheGatewayIsFrozen(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run(s.gate().String())
	gateway, _ := proc.Find(s.Gateway().PID)
	must(t, gateway.Signal(syscall.SIGSTOP))
	result := s.Try("tasks", "wait", id, "--timeout", "10ms")
	rig.Same(t, "exit code", result.Code, 124)
	rig.Has(t, result.Stderr, "gave up waiting")
}

func TestListFiltersAndLimitsNewestFirst(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	rig.Has(t, s.Run("tasks"), "No tasks yet")
	good, bad, agent := s.run("true"), s.run("false"), s.spawn("say hi")
	s.Try("tasks", "wait", good, bad, agent)
	for flags, want := range map[string][]string{
		"": {agent, bad, good}, "--limit 2": {agent, bad}, "--status failed": {bad}, "--runtime acp": {agent},
		"--runtime cli --status succeeded": {good}, "--status lost": nil,
	} {
		var got []string
		for _, listed := range s.tasks(words(flags)...) {
			got = append(got, string(listed.ID))
		}
		rig.Same(t, "list "+flags, got, want)
	}
	table := s.Run("tasks", "list")
	rig.Same(t, "bare tasks", s.Run("tasks"), table)
	rig.Same(t, "heading", words(table)[:10],
		words("Task Kind Status Delivery Run Child Session Started Took Summary"))

	list := rig.Decode[map[string]any](t, s.Run("tasks", "--json", "--status", "failed"))
	rig.Same(t, "the list's own fields", []any{list["count"], list["status"], list["runtime"]},
		[]any{1.0, "failed", nil})
	rig.Has(t, s.Run("tasks", "show", bad, "--json"), `"taskId"`, `"runtime": "cli"`, `"deliveryStatus"`,
		`"notifyPolicy": "silent"`, `"exitCode": 1`)
}

func TestEventsTellTheHistory(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run("exit 3")
	s.ends(id, task.Failed)
	var kinds []string
	for line := range strings.Lines(s.Run("tasks", "events", id)) {
		kinds = append(kinds, words(line)[3])
	}
	rig.Same(t, "events", kinds[1:], words("created started ended"))
	rig.Has(t, s.Run("tasks", "events", id), "exit 3")
}

func TestRerunRepeatsTheRequest(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks := s.receiver()
	first := s.with("MODE=old").run("echo $MODE; pwd", "--label", "job", "--key", "k", "--check", `test $MODE = new`,
		"--webhook", hooks.url)
	s.ends(first, task.Failed, "check failed")

	elsewhere := s.with("MODE=new")
	elsewhere.Dir = t.TempDir()
	second := elsewhere.Start("tasks", "rerun", first[:8], "--env", "MODE")
	rig.Same(t, "label", hooks.only(second, task.Succeeded).Data.Label, "job")
	rig.Same(t, "log", s.logs(second), "new\n"+s.Dir+"\n")
	rig.Same(t, "the first task", s.Show(first).Status, task.Failed)

	agent := s.Start("tasks", "rerun", s.spawn("ask git push", "--approve", "all"))
	rig.Same(t, "an agent's result", s.ends(agent, task.Succeeded).Result(), "allowed")
	rig.Has(t, s.Try("tasks", "rerun", s.spawn("ask git push")).Stderr, "errand tasks approve")
}

func TestUnknownAndAmbiguousIDsAreExplained(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	twins := []string{"abcd0000-0000-4000-8000-000000000000", "abcd1111-0000-4000-8000-000000000000"}
	for _, id := range twins {
		s.submit(api.Common{TaskID: task.ID(id)}, forever)
	}
	for _, verb := range []string{"show", "logs", "logs -f", "events", "wait", "cancel", "rerun", "approve", "deny"} {
		s.refused(words("tasks "+verb+" abcd"), twins...)
		s.refused(words("tasks "+verb+" ../nonesuch"), `no task matches "../nonesuch"`, "errand tasks list")
	}
	s.refused(words("tasks notify abcd silent"), twins...)
	rig.Same(t, "a unique prefix", string(s.Show("abcd1").ID), twins[1])
	rig.Same(t, "tasks that were cancelled", len(s.tasks("--status", "cancelled")), 0)
	rig.Has(t, s.Try("tasks", "show", "nonesuch", "--json").Stdout, `"ok": false`, "no task matches")
}

func TestBadCommandLinesAreExplainedAndStartNothing(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	for command, want := range map[string]string{
		"run":                                 "needs a command",
		"run --bogus -- true":                 "--bogus",
		"run --timeout 5 -- true":             "lacks a unit",
		"run --timeout soon -- true":          "such as 90s",
		"run --timeout -1s -- true":           "not a duration",
		"run --timeout 0s -- true":            "out of range",
		"run --retry -1 -- true":              "0 or more",
		"run --notify loud -- true":           "done_only, state_changes or silent",
		"run --check= -- true":                "is empty",
		"run --key= -- true":                  "is empty",
		"run --webhook= -- true":              "is empty",
		"run --cwd= -- true":                  "is empty",
		"run --check=\xff -- true":            "UTF-8",
		"run --key=\xff -- true":              "UTF-8",
		"spawn --acp fake":                    "needs a prompt",
		"spawn --acp fake --approve yes help": "ask, all or none",
		"tasks lst":                           `did you mean "list"`,
		"tasks --status done":                 "succeeded",
		"tasks --limit 0":                     "1 or more",
		"tasks show":                          "needs one task id",
		"tasks show a b":                      "one too many",
		"tasks logs --tail x a":               "whole number",
		"tasks wait --timeout 1 a":            "lacks a unit",
		"tasks notify a loud":                 "done_only",
		"gateway begin":                       "unknown command",
	} {
		s.refused(words(command), want)
	}
	rig.Same(t, "the gateway runs", s.Gateway().Running, false)

	s.refused(words("run --webhook example.invalid/hook -- true"), "not an HTTP address")
	s.refused(words("run --retry 101 -- true"), "0 to 100")
	s.refused([]string{"run", "--", " "}, "nothing to run")
	s.refused([]string{"spawn", "--acp", "fake", " "}, "prompt is empty")
	rig.Same(t, "tasks", len(s.tasks()), 0)
}
