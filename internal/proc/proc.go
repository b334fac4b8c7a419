// Package proc finds and ends process trees. A process is known by its pid
// together with its start time, so a reused pid is never signalled.
package proc

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// EnvRole marks errand's own long-lived processes. They are not part of the
// work that happened to start them, and never pass the variable on.
const EnvRole = "ERRAND_INTERNAL_ROLE"

// Process identifies one process, for as long as the machine stays up.
type Process struct {
	PID   int   `json:"pid"`
	Start int64 `json:"start"`
}

// entry is a live process, as the system lists it.
type entry struct {
	Process
	parent int
}

// Find returns the live process that has this pid.
func Find(pid int) (Process, bool) {
	e, ok := lookup(pid)
	return e.Process, ok
}

// Alive reports whether p still runs. A zombie does not.
func (p Process) Alive() bool {
	now, ok := Find(p.PID)
	return ok && now == p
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
	// Roots are members, and so are their descendants.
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
	roots := map[Process]bool{}
	for _, p := range t.Roots {
		roots[p] = true
	}
	children := map[int][]Process{}
	var todo []Process
	for _, e := range list() {
		children[e.parent] = append(children[e.parent], e.Process)
		if roots[e.Process] || t.Mark != "" && (stamped(e.PID, t.Mark) || slices.Contains(environ(e.PID), t.Mark)) {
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
	// One empty scan proves little: a process can fork and exit between the
	// listing and the look at it.
	for pause, empty := time.Millisecond, 0; empty < 2 && !isEmpty(); pause = min(2*pause, 100*time.Millisecond) {
		if t.Empty != nil && time.Now().Before(deadline) && slices.ContainsFunc(members, Process.Alive) {
			time.Sleep(pause)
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
		// One that was forked just as its parent was asked has heard nothing. While any that
		// were asked still live, newcomers may be their clean-up, and are left alone.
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
		time.Sleep(pause)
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

// Getenv returns the value that a list of NAME=value entries gives name.
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Setenv returns a copy of env in which name has the value, or is absent if the
// value is empty.
func Setenv(env []string, name, value string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	if value == "" {
		return env
	}
	return append(env, name+"="+value)
}
