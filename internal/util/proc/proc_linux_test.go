package proc_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/util/proc"
)

// shell is a running script. In it, `sh -c "$hold"` prints its pid and then
// waits until the test ends.
type shell struct {
	proc.Process
	cmd *exec.Cmd
	out *bufio.Reader
}

func start(t *testing.T, script string, env ...string) shell {
	t.Helper()
	never, release, err := os.Pipe()
	check(t, err)
	defer never.Close()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "hold=echo $$; read _ <&3"}, env...)
	cmd.ExtraFiles = []*os.File{never}
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = release.Close()
		_ = cmd.Wait() // Most tests end it with a signal.
	})
	p, _ := proc.Find(cmd.Process.Pid)
	return shell{p, cmd, bufio.NewReader(out)}
}

// next returns the next process that prints its pid.
func (s shell) next(t *testing.T) proc.Process {
	t.Helper()
	var pid int
	_, err := fmt.Fscanln(s.out, &pid)
	check(t, err)
	p, ok := proc.Find(pid)
	if !ok {
		t.Fatalf("process %d is not there", pid)
	}
	return p
}

func (s shell) tree() proc.Tree { return proc.Tree{Roots: []proc.Process{s.Process}} }

func (s shell) endedBy(t *testing.T, want syscall.Signal) {
	t.Helper()
	err := s.cmd.Wait()
	if s.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != want {
		t.Errorf("the shell ended with %v, want %v", err, want)
	}
}

func end(t *testing.T, tree proc.Tree, grace time.Duration, members ...proc.Process) {
	t.Helper()
	survivors := tree.End(grace)
	if len(survivors) > 0 || slices.ContainsFunc(members, proc.Process.Alive) {
		t.Errorf("some of %v still run; End returned %v", members, survivors)
	}
}

func TestEndAsksPolitelyAndDoesNotSitOutTheGrace(t *testing.T) {
	t.Parallel()
	s := start(t, `eval "$hold"`)
	s.next(t)
	check(t, s.Signal(syscall.SIGSTOP))
	end(t, s.tree(), time.Hour, s.Process)
	s.endedBy(t, syscall.SIGTERM)
}

func TestEndAlsoAsksWhatWasForkedAfterItsRequest(t *testing.T) {
	t.Parallel()
	mark := "MARK=" + rand.Text()
	s := start(t, `trap 'trap - TERM; sleep 600 & exit' TERM; sh -c "$hold" & wait`, mark)
	end(t, proc.Tree{Mark: mark}, time.Hour, s.Process, s.next(t))
}

func TestEndKillsWhatIgnoresTheRequest(t *testing.T) {
	t.Parallel()
	s := start(t, `trap '' TERM; eval "$hold"`)
	end(t, s.tree(), 10*time.Millisecond, s.next(t))
	s.endedBy(t, syscall.SIGKILL)
}

func TestEndFollowsAGrandchildThatLeftItsSessionAndOutlivesItsParents(t *testing.T) {
	t.Parallel()
	need.Program(t, "setsid")
	s := start(t, `(setsid sh -c "trap '' TERM; $hold" & wait) & wait`)
	end(t, s.tree(), 10*time.Millisecond, s.Process, s.next(t))
}

func TestAMarkFindsAnOrphanAndNoStranger(t *testing.T) {
	t.Parallel()
	mark := "MARK=" + rand.Text()
	s := start(t, `(sh -c "$hold" &)`, mark)
	stranger := start(t, `eval "$hold"`, mark+"2").next(t)
	end(t, proc.Tree{Mark: mark}, time.Hour, s.next(t))
	if !stranger.Alive() {
		t.Error("a process with another mark was ended")
	}
}

// The next two have neither a subreaper nor a mark, as on macOS.

func TestAGroupFindsAnOrphanAfterItsLeaderHasEnded(t *testing.T) {
	t.Parallel()
	need.Program(t, "bash")
	// With job control, bash gives the command a group of its own.
	s := start(t, `exec setsid bash -c 'set -m; echo $$; sh -c '\''sh -c "$hold" &'\''; eval "$hold"'`)
	session, pair := s.next(t), []proc.Process{s.next(t), s.next(t)}
	orphan := pair[1-slices.Index(pair, session)]
	group, err := syscall.Getpgid(orphan.PID)
	check(t, err)
	leader := proc.Process{PID: group}

	members := (proc.Tree{Roots: []proc.Process{leader.Leading(session.PID + 1)}}).Members()
	if len(members) > 0 {
		t.Errorf("a group with that id in another session has the members %v", members)
	}
	end(t, proc.Tree{Roots: []proc.Process{leader.Leading(session.PID)}}, time.Hour, orphan)
	if !session.Alive() {
		t.Error("a process of another group was ended")
	}
}

func TestASessionsLeaderFindsItsOrphans(t *testing.T) {
	t.Parallel()
	need.Program(t, "setsid")
	s := start(t, `exec setsid sh -c '(sh -c "$hold" &); eval "$hold"'`)
	end(t, s.tree(), time.Hour, s.next(t), s.next(t))
}

func TestAProcessThatOnlySharesAPidGetsNoSignal(t *testing.T) {
	t.Parallel()
	decoy := start(t, `eval "$hold"`)
	dead := decoy.next(t)
	dead.Start--
	check(t, dead.Signal(syscall.SIGKILL))
	end(t, proc.Tree{Roots: []proc.Process{dead}}, 0, dead)
	check(t, decoy.Signal(syscall.SIGUSR1))
	decoy.endedBy(t, syscall.SIGUSR1)
}

func TestErrandsOwnProcessesAndTheirWorkAreSpared(t *testing.T) {
	t.Parallel()
	s := start(t, proc.EnvRole+`=shim sh -c 'echo $$; unset `+proc.EnvRole+`; sh -c "$hold" & wait' & wait`)
	shim, work := s.next(t), s.next(t)
	members := s.tree().Members()
	if !slices.Equal(members, []proc.Process{s.Process}) {
		t.Errorf("the members are %v, want only %v", members, s.Process)
	}
	end(t, s.tree(), 0, s.Process)
	if !shim.Alive() || !work.Alive() {
		t.Errorf("the shim is alive: %v; its work: %v", shim.Alive(), work.Alive())
	}
}

func TestATreeLeavesOutTheCaller(t *testing.T) {
	t.Parallel()
	self, _ := proc.Find(os.Getpid())
	child := start(t, `eval "$hold"`).next(t)
	members := (proc.Tree{Roots: []proc.Process{self}}).Members()
	if slices.Contains(members, self) || !slices.Contains(members, child) {
		t.Errorf("the members are %v; this is %v and its child is %v", members, self, child)
	}
}

func TestAnOddNameDoesNotHideAProcess(t *testing.T) {
	t.Parallel()
	odd := filepath.Join(t.TempDir(), "a) Z 1 (b")
	check(t, os.Symlink(need.Program(t, "sh"), odd))
	s := start(t, `"$odd" -c "$hold" & wait`, "odd="+odd)
	p := s.next(t)
	if !slices.Contains(s.tree().Members(), p) || p.Getenv("odd") != odd {
		t.Errorf("%v is not among %v, or lacks its environment", p, s.tree().Members())
	}
}
