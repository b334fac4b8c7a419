package shim

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
)

// What a command leaves behind may be the tail of a pipeline, with work to finish.
// It holds up the outcome, though, so it gets only until it has been quiet for
// leftoverQuiet, leftoverLimit at most, and then leftoverGrace to heed SIGTERM.
const (
	leftoverQuiet = 500 * time.Millisecond
	leftoverLimit = 2 * time.Second
	leftoverGrace = 500 * time.Millisecond
)

// processes are all the processes of the work. It starts them, reaps them and their orphans,
// and ends them.
type processes struct {
	dir  string
	env  []string
	mark string
	// limits is the caller's proc.EnvLimits, and tighter names those that could not be given.
	limits    string
	tighter   []string
	onStart   func(proc.Process)
	tree      proc.Tree
	leftovers int
	survivors []proc.Process
	// hasKeeper says that one child is a session's keeper, which is no part of the work.
	hasKeeper bool

	mu       sync.Mutex
	children map[int]*child
}

// child is a process that the shim started itself.
type child struct {
	exited chan struct{}
	status syscall.WaitStatus // valid once exited is closed
}

// newProcesses gives the work env, with mark, a NAME=value entry, in place of the
// marks of whatever work submitted it.
func newProcesses(self proc.Process, spec rundir.Spec, env []string, mark string, onStart func(
	proc.Process,
)) *processes {
	ps := &processes{
		dir: string(spec.Dir),
		env: append(proc.Unsetenv(env, rundir.EnvTaskID, rundir.EnvSession, rundir.EnvNamed, proc.EnvLimits),
			mark),
		limits:   proc.Getenv(env, proc.EnvLimits),
		mark:     mark,
		onStart:  onStart,
		tree:     proc.Tree{Roots: []proc.Process{self}},
		children: map[int]*child{},
	}
	if proc.AdoptOrphans() {
		ps.tree.Empty = func() bool { return !ps.reap() } // With no child it has no descendant.
	} else {
		ps.tree.Mark = mark
	}
	if spec.Umask != nil {
		syscall.Umask(*spec.Umask)
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			ps.reap()
		}
	}()
	return ps
}

// start runs argv with these as its standard input, output and error.
func (ps *processes) start(argv []string, stdio ...*os.File) (*child, error) {
	path, err := proc.Locate(argv[0], ps.dir, ps.env)
	if err != nil {
		return nil, err
	}
	attr := syscall.ProcAttr{
		Dir: ps.dir,
		Env: ps.env,
		// Its own group, so that a script's "kill 0" does not reach the shim.
		Sys: &syscall.SysProcAttr{Setpgid: true},
	}
	for _, file := range stdio {
		attr.Files = append(attr.Files, file.Fd())
	}

	ps.mu.Lock() // Keeps reap from collecting the child before it is known.
	defer ps.mu.Unlock()
	proc.Stamp(ps.mark)
	pid, tighter, err := forkExecWithin(ps.limits, path, argv, attr)
	proc.Stamp("")
	switch {
	case errors.Is(err, syscall.ENOEXEC), errors.Is(err, syscall.ENOENT):
		return nil, fmt.Errorf("program %q cannot be run: %w; if it is a script, check its #! line and its line ends",
			argv[0], err)
	case err != nil:
		return nil, fmt.Errorf("program %q cannot be run: %w", argv[0], err)
	}
	seam.At(seam.WorkForked)
	c := &child{exited: make(chan struct{})}
	ps.children[pid] = c
	ps.tighter = tighter
	// It may have exited already, and left others in its group.
	p, _ := proc.Find(pid)
	p.PID = pid
	ps.onStart(p.Leading(os.Getpid())) // A shim or a keeper leads its own session.
	return c, nil
}

// reap collects the children that have died, and reports whether any is left.
func (ps *processes) reap() (anyLeft bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		if c, ok := ps.children[pid]; ok {
			delete(ps.children, pid)
			c.status = status
			close(c.exited)
		}
	}
}

// endLeftovers is end for a command that has exited by itself. printedAt says when
// there was last any output.
func (ps *processes) endLeftovers(printedAt func() time.Time) {
	exited := time.Now()
	backoff := pace.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for ps.anyLeft() {
		waited := time.Since(exited)
		if waited > leftoverLimit || min(waited, time.Since(printedAt())) > leftoverQuiet {
			ps.leftovers += len(ps.tree.Members())
			break
		}
		time.Sleep(backoff.Next())
	}
	ps.end(leftoverGrace)
}

// anyLeft reports whether any of the work's processes is alive.
func (ps *processes) anyLeft() bool {
	hasChild := ps.reap()
	if ps.tree.Empty != nil && (!hasChild || !ps.hasKeeper) {
		return hasChild // Orphans become its children, which spares a scan of all processes.
	}
	return len(ps.tree.Members()) > 0
}

// note says what a person should know of the work's processes.
func (ps *processes) note() string {
	if len(ps.tighter) == 0 {
		return ps.leftoverNote()
	}
	limits := "the gateway is too confined to give it these limits of its caller: " + strings.Join(ps.tighter, ", ")
	return joinNotes(limits, ps.leftoverNote())
}

// leftoverNote says what became of processes that did not end with the work.
func (ps *processes) leftoverNote() string {
	switch {
	case len(ps.survivors) > 0:
		return plain.Count(len(ps.survivors), "process", "processes") + " of another user could not be ended"
	case ps.leftovers > 0:
		return "ended " + plain.Count(ps.leftovers, "process", "processes") + " that the command left running"
	}
	return ""
}

// end stops every process of the work, killing what remains after grace.
func (ps *processes) end(grace time.Duration) {
	ps.survivors = ps.tree.End(grace)
	ps.reap()
}

// describeEnd fills in how the child ended, if it has.
func (c *child) describeEnd(exit *rundir.Exit) (cause string) {
	select {
	case <-c.exited:
	default:
		return ""
	}
	if c.status.Signaled() {
		exit.Signal = unix.SignalName(c.status.Signal())
		if exit.Signal == "" {
			exit.Signal = fmt.Sprintf("signal %d", c.status.Signal())
		}
		return "killed by " + exit.Signal
	}
	exit.ExitCode = new(c.status.ExitStatus())
	return fmt.Sprintf("exit %d", *exit.ExitCode)
}
