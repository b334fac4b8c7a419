package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestEveryViewAgreesOnTheOutcome(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags  []string
		args   []string
		act    func(s world, id string)
		status task.Status
		code   *int
		signal string
		why    string
		exit   int
	}{
		"exit 0": {args: []string{"echo fine"}, status: task.Succeeded, code: new(0), why: "exit 0: fine"},
		"exit 3": {
			args:   []string{"echo oh no >&2; exit 3"},
			status: task.Failed,
			code:   new(3),
			why:    "exit 3: oh no",
			exit:   3,
		},
		"outside signal": {
			args: []string{"echo $$ > pid; exec " + forever}, act: func(s world, _ string) {
				rig.Kill(s.t, s.process("pid"))
			},
			status: task.Failed, signal: "SIGKILL", why: "killed by SIGKILL", exit: 137,
		},
		"signal to its own group": {
			args:   []string{"kill 0; " + forever},
			status: task.Failed,
			signal: "SIGTERM",
			why:    "killed by SIGTERM",
			exit:   143,
		},
		"cancel": {
			args:   []string{"echo $$ > pid; exec " + forever},
			act:    func(s world, id string) { s.process("pid"); s.Run("tasks", "cancel", id) },
			status: task.Cancelled, signal: "SIGTERM", why: "cancelled by the operator", exit: 1,
		},
		"time limit": {
			flags: words("--timeout 200ms"), args: words(forever),
			status: task.TimedOut, signal: "SIGTERM", why: "timed out after 200ms", exit: 124,
		},
		"no program": {
			args:   words("no-such-program now"),
			status: task.Failed,
			code:   new(127),
			why:    `"no-such-program" not found`,
			exit:   127,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t)
			hooks := s.receiver()
			waiting := s.background(slices.Concat([]string{"run", "--wait", "--webhook", hooks.url}, c.flags,
				[]string{"--"}, c.args)...)
			id := s.onlyTask()
			if c.act != nil {
				c.act(s, id)
			}
			rig.Same(t, "exit code of --wait", waiting.wait().Code, c.exit)

			notice := hooks.only(id, c.status)
			served, err := s.Client().Task(t.Context(), id)
			must(t, err)
			for view, got := range map[string]task.Task{
				"show":   s.Show(id),
				"list":   s.tasks()[0],
				"API":    served,
				"notice": notice.Data,
			} {
				rig.Same(t, view, []any{got.Status, got.ExitCode, got.Signal, got.EndedAt}, []any{
					c.status, c.code, c.signal, served.EndedAt,
				})
			}
			rig.Has(t, s.Run("tasks"), id[:8], string(c.status), c.why)
		})
	}
}

// onlyTask returns the id of the task that a command in the background makes.
func (s world) onlyTask() string {
	s.t.Helper()
	rig.Eventually(s.t, "there is a task", func() bool { return len(s.tasks()) == 1 })
	return string(s.tasks()[0].ID)
}

func TestArgumentsArriveExactlyAsGiven(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	args := []string{"", "two words", "$HOME", "*", "'\"\\", "line\nbreak", "--wait", "--", "\xff\xfe", "日本語", "<&>"}
	want := strings.Join(args, "\x00") + "\x00"
	rig.Same(t, "arguments", s.Run(append([]string{"run", "--wait", "--", "printf", `%s\0`}, args...)...), want)
	rig.Same(t, "arguments of a rerun", s.Run("tasks", "rerun", "--wait", s.onlyTask()), want)
	rig.Same(t, "one argument with spaces", s.Run("run", "--wait", "--", "echo $((1+2)) | tr 3 x"), "x\n")
}

func TestWorkGetsItsCallersDirectoryAndEnvironment(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 1")
	s.with("ONLY_THE_GATEWAY=1").Run("gateway", "start")
	caller := s.with("MODE=test", "EMPTY=", "ODD=a=b\nc\xff")
	caller.Dir = s.path("odd \xff dir")
	must(t, os.Mkdir(caller.Dir, 0o700))
	check := func(env, pwd string) {
		t.Helper()
		s.ends(env, task.Succeeded)
		s.ends(pwd, task.Succeeded)
		rig.Same(t, "environment", strings.Split(s.logs(env), "\x00"),
			append(slices.Clone(caller.Env), "ERRAND_TASK_ID="+env, ""))
		rig.Same(t, "directory", s.logs(pwd), caller.Dir+"\n")
	}
	check(caller.Start("run", "--", "env", "-0"), caller.Start("run", "--", "pwd"))

	held := s.gate()
	s.run(held.String())
	env, pwd := caller.Start("run", "--", "env", "-0"), s.Start("run", "--cwd", "odd \xff dir", "--", "pwd")
	s.KillGateway()
	held.open()
	check(env, pwd)
}

func TestProgramIsFoundFromTheCallersPathAndDirectory(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("gateway", "start")
	must(t, os.Symlink("/bin/echo", s.path("mine")))
	rig.Same(t, "by path", s.Run("run", "--wait", "--", "./mine", "a"), "a\n")
	rig.Same(t, "by PATH", s.with("PATH="+s.Dir).Run("run", "--wait", "--", "mine", "b"), "b\n")
}

func TestWorkInheritsNothingFromHowTheGatewayWasStarted(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	cmd := s.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{"sh", "-c", `trap '' HUP INT QUIT PIPE TERM TSTP USR1; exec 7>held; errand gateway start`}
	must(t, cmd.Run())
	rig.Same(t, "descriptors", s.Run("run", "--wait", "--", "ls /proc/$$/fd; true"), "0\n1\n2\n")
	var blocked, ignored uint64
	_, err := fmt.Sscanf(s.Run("run", "--wait", "--", "grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"),
		"SigBlk: %x\nSigIgn: %x", &blocked, &ignored)
	must(t, err)
	const libcsOwn = 3 << 31 // Signals 32 and 33, which make leaves ignored and no program can set.
	rig.Same(t, "blocked and ignored signals", []uint64{blocked, ignored &^ libcsOwn}, []uint64{0, 0})
}

func TestWorkGetsItsCallersUmask(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	cmd := s.Command()
	cmd.Path = "/bin/sh"
	cmd.Args = []string{
		"sh", "-c", `umask 022; errand gateway start >/dev/null; umask 027; errand run --wait -- sh -c umask`,
	}
	out, err := cmd.Output()
	must(t, err)
	rig.Same(t, "umask", string(out), "0027\n")
}

func TestWhatCannotStartFailsWithAPlainReason(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	must(t, os.WriteFile(s.path("plain"), nil, 0o600))
	for command, reason := range map[string]string{
		"run -- no-such-program":               `program "no-such-program" not found in PATH`,
		"run -- ./missing":                     `program "./missing" not found in ` + s.Dir,
		"run -- ./plain":                       "permission denied",
		"run --cwd missing -- true":            s.path("missing") + " does not exist",
		"run --cwd plain -- true":              "is not a directory",
		"spawn --acp fake --cwd missing hello": s.path("missing") + " does not exist",
	} {
		result := s.Try(words(command)...)
		rig.Has(t, result.Stderr, reason)
		s.ends(strings.TrimSpace(result.Stdout), task.Failed, reason)
	}
}

func TestStandardInputIsEmpty(t *testing.T) {
	t.Parallel()
	result := newWorld(t).onTerminal(80, "run", "--wait", "--", "cat; echo read it all").wait()
	rig.Same(t, "result", result, rig.Result{Stdout: "read it all\r\n"})
}

func TestErrandsFlagsAfterTheCommandArePointedOut(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	rig.Has(t, s.Try("run", "echo", "--wait").Stderr, "--wait goes to the command")
	rig.Same(t, "with --", s.Try("run", "--", "echo", "--wait").Stderr, "")
}

func TestOutputWithAGapIsNotPassedOffAsWhole(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `log_limit = "4KiB"`)
	id := s.run("seq 10000")
	s.ends(id, task.Succeeded)
	rig.Has(t, s.Try("tasks", "logs", id).Stderr, "this output is incomplete")
	rig.Same(t, "exit code of a follower", s.Try("tasks", "logs", "-f", id).Code, 1)
	rig.Same(t, "remarks on the end alone", s.Try("tasks", "logs", "--tail", "3", id).Stderr, "")
}

func TestWaitStreamsThroughCrashesWithNoGapOrRepeat(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	gates := []gate{s.gate(), s.gate(), s.gate()}
	waiting := s.background("run", "--wait", "--",
		fmt.Sprintf("seq 1 9; %s; seq 10 200000; %s; seq 200001 400000; %s; exit 7", gates[0], gates[1], gates[2]))
	for i, seen := range []string{"\n9\n", "\n11\n", "\n200001\n"} {
		waiting.shows(seen)
		s.Run("gateway", "start")
		s.KillGateway()
		gates[i].open()
	}
	result := waiting.wait()
	rig.Same(t, "exit code", result.Code, 7)
	rig.Same(t, "the output is whole", result.Stdout == numbers(1, 400000), true)
}

func TestWaitWithJSONPrintsOnlyTheEndedTask(t *testing.T) {
	t.Parallel()
	result := newWorld(t).Try("run", "--wait", "--json", "--", "echo noise; exit 2")
	rig.Same(t, "exit code", result.Code, 2)
	rig.Same(t, "error", rig.Decode[task.Task](t, result.Stdout).Error, "exit 2: noise")
}

func TestWaitPutsTheOutcomeOnALineOfItsOwn(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	rig.Has(t, s.onTerminal(80, "run", "--wait", "--", "printf half; false").wait().Stdout, "half\r\nerrand: ")
	rig.Same(t, "output into a pipe", s.Try("run", "--wait", "--", "printf half; false").Stdout, "half")
}

func TestCtrlCDetachesAndSaysHowToGetBack(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	waiting := s.onTerminal(80, "run", "--wait", "--", "echo begun; "+held.String())
	waiting.shows("begun")
	waiting.press("\x03")
	result, id := waiting.wait(), s.onlyTask()
	rig.Same(t, "exit code", result.Code, 128+int(syscall.SIGINT))
	rig.Has(t, result.Stdout, "errand tasks logs -f "+id[:8], "errand tasks cancel "+id[:8])
	rig.Same(t, "the gateway runs", s.Gateway().Running, true)
	held.open()
	s.ends(id, task.Succeeded)
}

func TestTimeoutEndsTheWork(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks := s.receiver()
	result := s.Try("run", "--wait", "--timeout", "200ms", "--webhook", hooks.url, "--",
		"trap 'exit 0' TERM; "+forever+" & wait")
	rig.Same(t, "exit code", result.Code, 124)
	rig.Has(t, result.Stderr, "timed out after 200ms")
	hooks.only(s.onlyTask(), task.TimedOut)
}

func TestTimeoutIsEnforcedWithNoGateway(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run(forever, "--timeout", "2s")
	s.Shim(id, 1)
	s.KillGateway()
	s.untilShimEnds(id)
	rig.Same(t, "processes", len(s.Processes()), 0)
	rig.Same(t, "status", s.Show(id).Status, task.TimedOut)
}

func TestCheckDecidesAfterAZeroExit(t *testing.T) {
	t.Parallel()
	s := newWorld(t).with("WANT=made")
	const check = `echo checking; test -e "$WANT"`
	failed := s.ends(s.run("echo built", "--check", check), task.Failed, "check failed, exit 1: checking")
	rig.Same(t, "exit code", failed.ExitCode, new(1))
	s.ends(s.spawn("say I made it", "--check", check), task.Failed, "check failed")

	agent := s.spawn("sh touch made\nsay I made it", "--check", check)
	rig.Same(t, "the agent's result", s.ends(agent, task.Succeeded).Result(), "I made it")
	command := s.run("echo built", "--check", check)
	rig.Same(t, "the command's result", s.ends(command, task.Succeeded).Result(), "built")
	rig.Same(t, "log", s.logs(command), "built\nchecking\n")

	s.ends(s.run("exit 3", "--check", "echo > checked"), task.Failed, "exit 3")
	s.ends(s.spawn("stop refusal", "--check", "echo > checked"), task.Failed, "refused")
	rig.Same(t, "a check after a failure", s.read("checked"), "")
	s.ends(s.run("true", "--check", forever, "--timeout", "300ms"), task.TimedOut)
}

func TestRetryStaysInOneTaskWithOneNotice(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	hooks := s.receiver()
	result := s.Try("run", "--wait", "--retry", "5", "--webhook", hooks.url, "--",
		`echo >> tries; wc -l < tries; test $(wc -l < tries) = 3`)
	rig.Same(t, "result", []any{result.Code, result.Stdout}, []any{0, "1\n2\n3\n"})
	rig.Has(t, result.Stderr, "[errand: attempt 2 of 6]\n", "[errand: attempt 3 of 6]\n", "already has 4 bytes")
	id := s.onlyTask()
	rig.Same(t, "attempt", hooks.only(id, task.Succeeded).Data.Attempt, 3)

	starts, failures := s.events(id, task.EventStarted), s.events(id, task.EventAttemptEnded)
	if len(starts) != 3 || len(failures) != 2 {
		t.Fatalf("the history has %d starts and %d failures", len(starts), len(failures))
	}
	for _, failure := range failures {
		rig.Has(t, failure.Message, "exit 1")
		rig.Same(t, "status between attempts", failure.Status, task.Running)
	}
	took := starts[2].At - starts[0].At
	if took < 3000 {
		t.Errorf("the third attempt came after %d ms, want pauses of 1s and 2s", took)
	}
	rig.Same(t, "tail across attempts", s.logs(id, "--tail", "2"), "2\n[errand: attempt 3 of 6]\n3\n")
}

func TestRetryCoversTimeoutsAndGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	id := s.run(forever, "--retry", "1", "--timeout", "300ms")
	s.Shim(id, 1)
	s.KillGateway()
	s.untilShimEnds(id)
	rig.Same(t, "attempt", s.ends(id, task.TimedOut).Attempt, 2)
	rig.Same(t, "starts", len(s.events(id, task.EventStarted)), 2)
}

func TestOneKeyMakesOneTask(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	args := []string{"run", "--key", "nightly", "--", "echo once | tee -a ran; exit 3"}
	results := make([]rig.Result, 8)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = s.Try(args...) })
	}
	wg.Wait()
	id := s.onlyTask()
	for _, result := range results {
		rig.Same(t, "id", result.Stdout, id+"\n")
	}
	s.ends(id, task.Failed)
	s.KillGateway()

	again := s.Try("run", "--wait", "--key", "nightly", "--", args[len(args)-1])
	rig.Same(t, "the earlier outcome", []any{again.Code, again.Stdout}, []any{3, "once\n"})
	rig.Has(t, again.Stderr, "nothing new was started")
	rig.Same(t, "runs", s.read("ran"), "once\n")
	rig.Same(t, "another key's task is the same", s.run("true", "--key", "weekly") == id, false)
}
