package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// EnvLimits carries a caller's Limits with the rest of its environment, so that they are
// stored, inherited and rerun with it. The work itself never sees the variable.
const EnvLimits = "ERRAND_INTERNAL_LIMITS"

// Limits are the niceness and the resource limits that a process hands on to its children.
type Limits struct {
	nice    int
	rlimits [len(resources)]unix.Rlimit
}

const (
	niceName  = "nice"
	unlimited = "unlimited"
	// usualOpenFiles is the soft limit that programs are written to expect.
	usualOpenFiles = 1024
)

// resources are the limits that Linux and macOS share, by the names that prlimit(1) has for them.
var resources = [...]struct {
	name string
	id   int
	// usuallyNone says that a process has this limit only if somebody set it.
	usuallyNone bool
}{
	{"as", unix.RLIMIT_AS, true},
	{"core", unix.RLIMIT_CORE, false},
	{"cpu", unix.RLIMIT_CPU, true},
	{"data", unix.RLIMIT_DATA, true},
	{"fsize", unix.RLIMIT_FSIZE, true},
	{"memlock", unix.RLIMIT_MEMLOCK, false},
	{"nofile", unix.RLIMIT_NOFILE, false},
	{"nproc", unix.RLIMIT_NPROC, false},
	{"stack", unix.RLIMIT_STACK, false},
}

var noLimit = unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}

// InheritedLimits returns the limits that this process was started with. As a side effect, its
// soft limit on open files, which Go raises at start-up, goes back to what it was.
func InheritedLimits() Limits {
	// Go has no call that tells the original limit, but restores it before any exec, even
	// one that is bound to fail.
	_ = syscall.Exec("", nil, nil)
	return currentLimits()
}

// Ceiling returns the most that this process can give its children: its hard limits and its niceness.
func Ceiling() Limits {
	limits := currentLimits()
	for i := range limits.rlimits {
		limits.rlimits[i].Cur = limits.rlimits[i].Max
	}
	return limits
}

func currentLimits() Limits {
	limits := Limits{nice: niceness(os.Getpid())}
	for i, resource := range resources {
		_ = unix.Getrlimit(resource.id, &limits.rlimits[i]) // It fails only for an unknown resource.
	}
	return limits
}

// WithUsualOpenFiles returns l with a soft limit on open files that is not unusually low.
func (l Limits) WithUsualOpenFiles() Limits {
	for i, resource := range resources {
		if resource.id == unix.RLIMIT_NOFILE {
			limit := &l.rlimits[i]
			limit.Cur = max(limit.Cur, min(usualOpenFiles, limit.Max))
		}
	}
	return l
}

// Exceed reports whether l has a lower niceness or a higher hard limit than ceiling. A process
// with no privileges cannot get from ceiling to l.
func (l Limits) Exceed(ceiling Limits) bool {
	for i, limit := range l.rlimits {
		if limit.Max > ceiling.rlimits[i].Max {
			return true
		}
	}
	return l.nice < ceiling.nice
}

// Apply gives l to the calling thread, which is about to exec, or comes as close as it may. It
// returns the names of the limits that stay tighter than l's soft ones, and of a higher niceness.
func (l Limits) Apply() (tighter []string) {
	now := currentLimits()
	if l.nice != now.nice && unix.Setpriority(unix.PRIO_PROCESS, 0, l.nice) != nil {
		tighter = append(tighter, niceName)
	}
	for i, resource := range resources {
		want := l.rlimits[i]
		if want != now.rlimits[i] && setNearest(resource.id, want, now.rlimits[i]) < want.Cur {
			tighter = append(tighter, resource.name)
		}
	}
	return tighter
}

// setNearest sets a limit, within the present hard one if that cannot be raised. It returns the
// soft limit that is then in force.
func setNearest(resource int, want, now unix.Rlimit) uint64 {
	within := unix.Rlimit{Cur: min(want.Cur, now.Max), Max: min(want.Max, now.Max)}
	for _, limit := range []unix.Rlimit{want, within} {
		if unix.Setrlimit(resource, &limit) == nil {
			return limit.Cur
		}
	}
	return now.Cur
}

// Unconfine drops the niceness of this process, and its limits on memory, processor time and file
// size, as far as it has the right to. It must be alone in its process group.
func Unconfine() {
	// On Linux each thread has its own niceness, and the group is the way to reach them all.
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, 0)
	now := currentLimits()
	for i, resource := range resources {
		if resource.usuallyNone {
			setNearest(resource.id, noLimit, now.rlimits[i])
		}
	}
}

// String returns text such as "nice=0 core=0:unlimited fsize=1024000 nofile=1024:524288". A limit
// is soft:hard, or one number for both. A resource with no limit is left out.
func (l Limits) String() string {
	text := fmt.Sprintf("%s=%d", niceName, l.nice)
	for i, resource := range resources {
		limit := l.rlimits[i]
		if limit == noLimit {
			continue
		}
		text += " " + resource.name + "=" + formatAmount(limit.Cur)
		if limit.Max != limit.Cur {
			text += ":" + formatAmount(limit.Max)
		}
	}
	return text
}

func formatAmount(amount uint64) string {
	if amount == unix.RLIM_INFINITY {
		return unlimited
	}
	return strconv.FormatUint(amount, 10)
}

// ParseLimits is the inverse of String. It skips a resource that it does not know.
func ParseLimits(text string) (Limits, error) {
	values := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(field, "=")
		values[name] = value
	}
	nice, err := strconv.Atoi(values[niceName])
	if err != nil {
		return Limits{}, fmt.Errorf("the niceness in %s is not a number", EnvLimits)
	}
	limits := Limits{nice: nice}
	for i, resource := range resources {
		limits.rlimits[i], err = parseRlimit(values[resource.name])
		if err != nil {
			return Limits{}, fmt.Errorf("the limit %s in %s is not a number or soft:hard", resource.name, EnvLimits)
		}
	}
	return limits, nil
}

func parseRlimit(text string) (unix.Rlimit, error) {
	if text == "" {
		return noLimit, nil
	}
	softText, hardText, hasBoth := strings.Cut(text, ":")
	if !hasBoth {
		hardText = softText
	}
	soft, err := parseAmount(softText)
	if err != nil {
		return unix.Rlimit{}, err
	}
	hard, err := parseAmount(hardText)
	return unix.Rlimit{Cur: soft, Max: hard}, err
}

func parseAmount(text string) (uint64, error) {
	if text == unlimited {
		return unix.RLIM_INFINITY, nil
	}
	return strconv.ParseUint(text, 10, 64)
}
