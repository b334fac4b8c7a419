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

	"github.com/errand-run/errand/internal/external/git"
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
	// stopReaping leaves the shim's later children to another attempt.
	stopReaping func()
	// confinement is nil for work that has no sandbox.
	confinement *confinement

	mu       sync.Mutex
	children map[int]*child
}

// child is a process that the shim started itself.
type child struct {
	process proc.Process // set for a helper
	exited  chan struct{}
	status  syscall.WaitStatus // valid once exited is closed
}

// newProcesses gives the work env, with mark, a NAME=value entry, in place of the
// marks of whatever work submitted it.
func newProcesses(
	self proc.Process, spec rundir.Spec, env []string, mark string, onStart func(proc.Process),
) *processes {
	if spec.Payload != "" {
		env = proc.Setenv(env, rundir.EnvPayload, spec.Payload)
	}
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
	if spec.Worktree != nil { // The caller's values lead to the user's own checkout.
		ps.env = proc.Setenv(git.WithoutLocation(ps.env), "PWD", ps.dir)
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
	var reaper sync.WaitGroup
	reaper.Go(func() {
		for range deaths {
			ps.reap()
		}
	})
	ps.stopReaping = func() {
		signal.Stop(deaths)
		close(deaths)
		reaper.Wait()
	}
	return ps
}

// program is a process to start.
type program struct {
	argv, env []string
	isAgent   bool
}

// start runs argv with these as its standard input, output and error.
func (ps *processes) start(argv []string, stdio ...*os.File) (*child, error) {
	return ps.startProgram(program{argv: argv, env: ps.env}, stdio...)
}

func (ps *processes) startProgram(p program, stdio ...*os.File) (*child, error) {
	path, err := proc.Locate(p.argv[0], ps.dir, p.env)
	if err != nil {
		return nil, err
	}
	if ps.confinement != nil {
		return ps.startConfined(p, path, stdio)
	}
	attr := syscall.ProcAttr{
		Dir: ps.dir,
		Env: p.env,
		// Its own group, so that a script's "kill 0" does not reach the shim.
		Sys: &syscall.SysProcAttr{Setpgid: true},
	}
	for _, file := range stdio {
		attr.Files = append(attr.Files, file.Fd())
	}
	c, err := ps.adopt(func() (pid int, err error) {
		pid, ps.tighter, err = forkExecWithin(ps.limits, path, p.argv, attr)
		return pid, err
	})
	switch {
	case errors.Is(err, syscall.ENOEXEC), errors.Is(err, syscall.ENOENT):
		return nil, fmt.Errorf("program %q cannot be run: %w; if it is a script, check its #! line and its line ends",
			p.argv[0], err)
	case err != nil:
		return nil, fmt.Errorf("program %q cannot be run: %w", p.argv[0], err)
	}
	return c, nil
}

// adopt has fork start a process, and makes that a part of the work.
func (ps *processes) adopt(fork func() (pid int, err error)) (*child, error) {
	ps.mu.Lock() // Keeps reap from collecting the child before it is known.
	defer ps.mu.Unlock()
	proc.Stamp(ps.mark)
	pid, err := fork()
	proc.Stamp("")
	if err != nil {
		return nil, err
	}
	seam.At(seam.WorkForked)
	c := &child{exited: make(chan struct{})}
	ps.children[pid] = c
	// It may have exited already, and left others in its group.
	p, _ := proc.Find(pid)
	p.PID = pid
	ps.onStart(p.Leading(os.Getpid())) // A shim or a keeper leads its own session.
	return c, nil
}

// startHelper runs this binary with these variables. It gets none of the work's limits, but it and
// its children carry the work's mark, so that they are ended if the shim is killed.
func (ps *processes) startHelper(label string, stdout *os.File, env ...string) (*child, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	proc.Stamp(ps.mark)
	pid, err := syscall.ForkExec(self, []string{"errand", Subcommand, label}, &syscall.ProcAttr{
		Dir: "/", Env: append(env, ps.mark), Files: []uintptr{null.Fd(), stdout.Fd(), null.Fd()},
	})
	proc.Stamp("")
	if err != nil {
		return nil, err
	}
	c := &child{exited: make(chan struct{})}
	c.process, _ = proc.Find(pid)
	ps.children[pid] = c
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
			ps.leftovers += ps.count()
			break
		}
		time.Sleep(backoff.Next())
	}
	ps.end(leftoverGrace)
}

// count returns how many of the work's processes are alive.
func (ps *processes) count() int {
	alive := len(ps.tree.Members())
	if ps.confinement != nil {
		return max(alive-sandboxOwnProcesses, 0)
	}
	return alive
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
	note := ps.leftoverNote()
	if len(ps.tighter) > 0 {
		limits := "the gateway is too confined to give it these limits of its caller: " + strings.Join(ps.tighter, ", ")
		note = joinNotes(limits, note)
	}
	if ps.confinement != nil {
		note = joinNotes(note, ps.confinement.notes)
	}
	return note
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
	if ps.confinement != nil {
		ps.confinement.finish()
	}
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
