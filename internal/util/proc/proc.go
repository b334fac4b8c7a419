// Package proc finds and ends process trees. A process is known by its pid
// together with its start time, so a reused pid is never signalled.
package proc

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/util/pace"
)

// EnvRole marks errand's own long-lived processes. They are not part of the
// work that happened to start them, and never pass the variable on.
const EnvRole = "ERRAND_INTERNAL_ROLE"

// Process identifies one process, for as long as the machine stays up.
type Process struct {
	PID   int   `json:"pid"`
	Start int64 `json:"start"`
	// Session is set by Leading.
	Session int `json:"session,omitempty"`
}

// entry is a live process, as the system lists it.
type entry struct {
	Process
	parent, group, session int
}

// Find returns the live process that has this pid.
func Find(pid int) (Process, bool) {
	e, ok := lookup(pid)
	return e.Process, ok
}

// Leading returns p as the leader of a process group that was made in this session. As the root
// of a Tree it then stands for that whole group, even after it has ended.
func (p Process) Leading(session int) Process {
	p.Session = session
	return p
}

// Alive reports whether p still runs. A zombie does not.
func (p Process) Alive() bool {
	now, ok := Find(p.PID)
	return ok && now.Start == p.Start
}

// Signal sends sig to p, unless it has ended.
func (p Process) Signal(sig syscall.Signal) error {
	// On Linux the handle pins the pid, so that the check below still holds
	// when the signal is sent.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	if !p.Alive() {
		return nil
	}
	if err := handle.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Getenv returns a variable from the environment that p was started with.
func (p Process) Getenv(name string) string { return Getenv(environ(p.PID), name) }

// Environ returns the environment that p was started with, or nothing if that cannot be read.
func (p Process) Environ() []string {
	return slices.DeleteFunc(environ(p.PID), func(entry string) bool { return entry == "" })
}

// Ancestors returns this process's parent, then that one's parent, and so on.
func Ancestors() []Process {
	var line []Process
	for e, ok := lookup(os.Getppid()); ok && e.PID > 1; e, ok = lookup(e.parent) {
		line = append(line, e.Process)
	}
	return line
}

// Tree selects the processes of one piece of work.
type Tree struct {
	// Roots are members, and so are their descendants. So is the process group of a root that is
	// Leading one, and the session of a live root that leads it. That is how an orphan is found on
	// macOS, which has no subreapers and hides the environment of programs such as /bin/sh.
	Roots []Process
	// Mark, if set, is a NAME=value entry that makes a process a root, by being in its
	// environment or by Stamp.
	Mark string
	// Empty, if set, reports true only when the tree has no member, as a subreaper
	// can tell. It spares End most of its scans of all processes.
	Empty func() bool
}

// Members returns the live processes of the tree, less the calling process and
// less errand's gateways and shims. What is below those is a member only if it
// is a root itself.
func (t Tree) Members() []Process {
	type group struct{ id, session int }
	roots := map[Process]bool{}
	groups := map[group]bool{}
	for _, p := range t.Roots {
		roots[Process{PID: p.PID, Start: p.Start}] = true
		// The id of an empty group can be used again, but hardly together with that of its session.
		if p.Session != 0 {
			groups[group{p.PID, p.Session}] = true
		}
	}
	entries := list()
	sessions := map[int]bool{}
	for _, e := range entries {
		if e.session == e.PID && roots[e.Process] {
			sessions[e.session] = true
		}
	}
	children := map[int][]Process{}
	var todo []Process
	for _, e := range entries {
		children[e.parent] = append(children[e.parent], e.Process)
		if roots[e.Process] || groups[group{e.group, e.session}] || sessions[e.session] || t.marks(e.PID) {
			todo = append(todo, e.Process)
		}
	}
	var members []Process
	seen := map[int]bool{}
	for ; len(todo) > 0; todo = todo[1:] {
		p := todo[0]
		self := p.PID == os.Getpid()
		if seen[p.PID] || !self && p.Getenv(EnvRole) != "" {
			continue
		}
		seen[p.PID] = true
		todo = append(todo, children[p.PID]...)
		if !self {
			members = append(members, p)
		}
	}
	return members
}

func (t Tree) marks(pid int) bool {
	return t.Mark != "" && (stamped(pid, t.Mark) || slices.Contains(environ(pid), t.Mark))
}

// End asks the tree's processes to stop, kills those that remain after grace,
// and returns when none is left. It returns any that it has no right to kill.
func (t Tree) End(grace time.Duration) (survivors []Process) {
	isEmpty := func() bool { return t.Empty != nil && t.Empty() }
	if isEmpty() {
		return nil
	}
	roots, members := t.Roots, t.Members()
	asked := askToStop(members)
	deadline := time.Now().Add(grace)
	backoff := pace.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}
	// One empty scan proves little: a process can fork and exit between the
	// listing and the look at it.
	for empty := 0; empty < 2 && !isEmpty(); {
		if t.Empty != nil && time.Now().Before(deadline) && slices.ContainsFunc(members, Process.Alive) {
			time.Sleep(backoff.Next())
			continue
		}
		// A member whose parent dies may no longer be reachable from the roots.
		t.Roots = slices.Concat(roots, members)
		members = slices.DeleteFunc(t.Members(), func(p Process) bool { return slices.Contains(survivors, p) })
		if len(members) == 0 {
			empty++
			continue
		}
		empty = 0
		// A process that was forked just as its parent got SIGTERM has had no signal. While any that got one
		// still live, new processes may be their clean-up, and are left alone.
		if !slices.ContainsFunc(asked, Process.Alive) {
			asked = askToStop(members)
		}
		if time.Now().After(deadline) {
			for _, p := range members {
				if p.Signal(syscall.SIGKILL) != nil {
					survivors = append(survivors, p)
				}
			}
		}
		time.Sleep(backoff.Next())
	}
	return survivors
}

func askToStop(processes []Process) []Process {
	for _, p := range processes {
		_ = p.Signal(syscall.SIGTERM) // A refusal shows again with SIGKILL.
		_ = p.Signal(syscall.SIGCONT) // A stopped process cannot act on SIGTERM.
	}
	return processes
}
