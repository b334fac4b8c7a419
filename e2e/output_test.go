package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// flood prints about 2.7 MB, which is ten times smallLog, and more than goes through the
// gateway for a reader on the same machine.
const (
	flood      = "seq 400000"
	floodLines = 400000
	smallLog   = `log_limit = "256KiB"`
)

// stalled starts errand with its standard output in a pipe that nobody reads yet.
func (s world) stalled(args ...string) (*exec.Cmd, io.ReadCloser) {
	s.t.Helper()
	cmd := s.Command(args...)
	pipe, err := cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	return cmd, pipe
}

// untilLogIsFull returns the only task once its log has as many files as a log can have.
func (s world) untilLogIsFull() string {
	s.t.Helper()
	id := string(s.Find("there is a task", func(task.Task) bool { return true }).ID)
	rig.Eventually(s.t, "the log is full", func() bool {
		files, _ := filepath.Glob(s.RunDir(id, 1).Output() + ".*")
		return len(files) >= 15
	})
	return id
}

func (s world) remote() world {
	s.Run("gateway", "start")
	to := s.Endpoint()
	return s.with("ERRAND_URL="+to.URL, "ERRAND_TOKEN="+to.Token)
}

func readWhole(t *testing.T, cmd *exec.Cmd, pipe io.Reader, want string) {
	t.Helper()
	output, err := io.ReadAll(pipe)
	must(t, err)
	must(t, cmd.Wait())
	if string(output) != want {
		t.Errorf("got %d bytes of output that differ from the %d that were printed", len(output), len(want))
	}
}

func TestWaitKeepsTheStreamsAsTheCallerHasThem(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	const both = `'for i in 1 2 3; do echo out$i; echo err$i >&2; done'`
	s.shell("errand run --wait --check 'echo checked' -- " + both + " > out 2> err")
	rig.Same(t, "standard output", s.read("out"), "out1\nout2\nout3\n")
	rig.Same(t, "standard error", s.read("err"), "err1\nerr2\nerr3\nchecked\n")
	id := s.onlyTask()
	rig.Has(t, s.logs(id), "out3\n", "err3\n", "checked\n")
	rig.Same(t, "a rerun's standard output", s.Run("tasks", "rerun", "--wait", id), "out1\nout2\nout3\n")

	s.shell("errand run --wait -- " + both + " > all 2>&1")
	rig.Same(t, "both in one file", s.read("all"), "out1\nerr1\nout2\nerr2\nout3\nerr3\n")
}

func TestASlowReaderGetsEveryByteThroughACrash(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", smallLog)
	cmd, pipe := s.stalled("run", "--wait", "--", flood+"; echo > done")
	id := s.untilLogIsFull()
	s.KillGateway()
	s.Run("gateway", "start")
	rig.Same(t, "the work has gone on past its reader", s.read("done"), "")
	readWhole(t, cmd, pipe, numbers(1, floodLines))
	rig.Has(t, s.Try("tasks", "logs", id).Stdout, "bytes dropped here")
}

func TestASlowReaderOnAnotherMachineGetsEveryByte(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", smallLog)
	cmd, pipe := s.remote().stalled("run", "--wait", "--", flood)
	s.untilLogIsFull()
	readWhole(t, cmd, pipe, numbers(1, floodLines))
}

func TestOneWriteMayBeLargerThanTheLog(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `log_limit = "4KiB"`)
	result := s.Try("run", "--wait", "--", "seq 20000 & seq 20000 >&2; wait")
	rig.Same(t, "exit code", result.Code, 0)
	rig.Same(t, "standard output is whole", result.Stdout == numbers(1, 20000), true)
	rig.Same(t, "standard error is whole", result.Stderr == numbers(1, 20000), true)
}

func TestWhatACommandLeftToFinishIsNotEndedForASlowReader(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", smallLog)
	held := s.gate()
	cmd, pipe := s.stalled("run", "--wait", "--", "seq 100000 & "+held.String())
	id := s.untilLogIsFull()
	held.open()
	rig.Same(t, "the note", s.ends(id, task.Succeeded).Note, "")
	readWhole(t, cmd, pipe, numbers(1, 100000))
}

func TestTheWorkGoesOnWhenItsReaderGoesAway(t *testing.T) {
	t.Parallel()
	closePipe := func(t *testing.T, cmd *exec.Cmd, pipe io.Closer) {
		must(t, pipe.Close())
		_ = cmd.Wait() // The exit code tells.
		rig.Same(t, "exit code", cmd.ProcessState.ExitCode(), 141)
	}
	kill := func(t *testing.T, cmd *exec.Cmd, _ io.Closer) {
		must(t, cmd.Process.Signal(syscall.SIGKILL))
		_ = cmd.Wait()
	}
	for name, c := range map[string]struct {
		remote bool
		goAway func(*testing.T, *exec.Cmd, io.Closer)
	}{"closed pipe": {false, closePipe}, "killed": {false, kill}, "closed pipe elsewhere": {true, closePipe}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t, "[tasks]", smallLog)
			caller := s
			if c.remote {
				caller = s.remote()
			}
			cmd, pipe := caller.stalled("run", "--wait", "--", flood)
			id := s.untilLogIsFull()
			c.goAway(t, cmd, pipe)
			_, present, err := s.RunDir(id, 1).Task().Reader()
			must(t, err)
			rig.Same(t, "the reader is still waited for", present, false)
			rig.Same(t, "result", s.ends(id, task.Succeeded).Result(), "400000")
		})
	}
}

func TestCancelReachesWorkThatWaitsForItsReader(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", smallLog)
	cmd, pipe := s.stalled("run", "--wait", "--", "yes")
	id := s.untilLogIsFull()
	s.Run("tasks", "cancel", id)
	s.ends(id, task.Cancelled)
	_, err := io.Copy(io.Discard, pipe)
	must(t, err)
	_ = cmd.Wait() // The exit code tells.
	rig.Same(t, "exit code", cmd.ProcessState.ExitCode(), 1)
}

func TestWaitFailsIfBytesAreMissing(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `log_limit = "4KiB"`)
	id := s.Start("run", "--key", "dump", "--", "seq 10000")
	s.ends(id, task.Succeeded)
	late := s.Try("run", "--wait", "--key", "dump", "--", "seq 10000")
	rig.Same(t, "exit code", late.Code, 1)
	rig.Has(t, late.Stderr, "this output is incomplete")
	rig.Lacks(t, late.Stdout, "errand")

	must(t, os.RemoveAll(string(s.RunDir(id, 1))))
	rig.Same(t, "exit code with no log", s.Try("run", "--wait", "--key", "dump", "--", "seq 10000").Code, 1)
}

func TestARetryStartsItsFileAgain(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", smallLog)
	s.write("dump.sh", `if [ -e "$1" ]; then seq 100000; else echo > "$1"; `+flood+`; exit 1; fi`)
	s.shell("errand run --wait --retry 1 -- sh dump.sh a > dump 2> err & " +
		"errand run --wait --retry 1 -- sh dump.sh b >> appended; wait $!")
	rig.Same(t, "the file has the last attempt alone", s.read("dump") == numbers(1, 100000), true)
	rig.Has(t, s.read("err"), "[errand: attempt 2 of 2]", "starts again")
	rig.Same(t, "the appended file has both", s.read("appended") == numbers(1, floodLines)+numbers(1, 100000), true)
}

func TestAJobsResultHasTheLastFrameOfAProgressBar(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.Run("cron", "add", "--name", "bar", "--every", "1h", "--command", `printf 'start\n10%%\r50%%\r100%%\ndone\n'`)
	s.Run("cron", "run", "bar")
	rig.Same(t, "result", strings.TrimSpace(s.Wait(s.onlyTask()).Result()), "start\n100%\ndone")
}
