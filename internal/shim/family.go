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

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/pace"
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

// family starts the work's processes, reaps them and their orphans, and ends
// them all.
type family struct {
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

// newFamily gives the work env, with mark, a NAME=value entry, in place of the
// marks of whatever work submitted it.
func newFamily(self proc.Process, spec rundir.Spec, env []string, mark string, onStart func(proc.Process)) *family {
	f := &family{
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
		f.tree.Empty = func() bool { return !f.reap() } // With no child it has no descendant.
	} else {
		f.tree.Mark = mark
	}
	if spec.Umask != nil {
		syscall.Umask(*spec.Umask)
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			f.reap()
		}
	}()
	return f
}

// start runs argv with these as its standard input, output and error.
func (f *family) start(argv []string, stdio ...*os.File) (*child, error) {
	path, err := proc.Locate(argv[0], f.dir, f.env)
	if err != nil {
		return nil, err
	}
	attr := syscall.ProcAttr{
		Dir: f.dir,
		Env: f.env,
		// Its own group, so that a script's "kill 0" does not reach the shim.
		Sys: &syscall.SysProcAttr{Setpgid: true},
	}
	for _, file := range stdio {
		attr.Files = append(attr.Files, file.Fd())
	}

	f.mu.Lock() // Keeps reap from collecting the child before it is known.
	defer f.mu.Unlock()
	proc.Stamp(f.mark)
	pid, tighter, err := forkExecWithin(f.limits, path, argv, attr)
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
	f.children[pid] = c
	f.tighter = tighter
	// It may have exited already, and left others in its group.
	p, _ := proc.Find(pid)
	p.PID = pid
	f.onStart(p.Leading(os.Getpid())) // A shim or a keeper leads its own session.
	return c, nil
}

// reap collects the children that have died, and reports whether any is left.
func (f *family) reap() (anyLeft bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		if c, ok := f.children[pid]; ok {
			delete(f.children, pid)
			c.status = status
			close(c.exited)
		}
	}
}

// endLeftovers is end for a command that has exited by itself. printedAt says when
// there was last any output.
func (f *family) endLeftovers(printedAt func() time.Time) {
	exited := time.Now()
	backoff := pace.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for f.anyLeft() {
		waited := time.Since(exited)
		if waited > leftoverLimit || min(waited, time.Since(printedAt())) > leftoverQuiet {
			f.leftovers += len(f.tree.Members())
			break
		}
		time.Sleep(backoff.Next())
	}
	f.end(leftoverGrace)
}

// anyLeft reports whether any of the work's processes is alive.
func (f *family) anyLeft() bool {
	hasChild := f.reap()
	if f.tree.Empty != nil && (!hasChild || !f.hasKeeper) {
		return hasChild // Orphans become its children, which spares a scan of all processes.
	}
	return len(f.tree.Members()) > 0
}

// note says what a person should know of the work's processes.
func (f *family) note() string {
	if len(f.tighter) == 0 {
		return f.leftoverNote()
	}
	limits := "the gateway is too confined to give it these limits of its caller: " + strings.Join(f.tighter, ", ")
	return joinNotes(limits, f.leftoverNote())
}

// leftoverNote says what became of processes that did not end with the work.
func (f *family) leftoverNote() string {
	switch {
	case len(f.survivors) > 0:
		return describe.Count(len(f.survivors), "process", "processes") + " of another user could not be ended"
	case f.leftovers > 0:
		return "ended " + describe.Count(f.leftovers, "process", "processes") + " that the command left running"
	}
	return ""
}

// end stops every process of the work, killing what remains after grace.
func (f *family) end(grace time.Duration) {
	f.survivors = f.tree.End(grace)
	f.reap()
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
