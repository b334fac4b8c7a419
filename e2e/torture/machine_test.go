package torture_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
)

// withOwnBootID runs errand in a mount namespace where a file of the test's covers the kernel's boot id,
// by which errand tells a reboot. Linux gives a sandbox its /proc only while an uncovered one is mounted.
const withOwnBootID = `#!/bin/sh
exec unshare --mount sh -ec '
mount -n -t proc proc "%[1]s/proc"
mount -n --bind "%[1]s/boot_id" /proc/sys/kernel/random/boot_id
exec "$0" "$@"' "%[2]s" "$@"
`

// machine is what a reboot acts on.
type machine struct {
	dir string
	// group is a group id that each gateway is given. All that it starts inherit it, even in a sandbox.
	group uint32
}

// ownMachine has the rig's commands run on a machine that can be rebooted.
func ownMachine(r *rig.Rig) machine {
	need.Program(r.T, "unshare")
	const unusedGroups = 1 << 30
	m := machine{dir: r.T.TempDir(), group: unusedGroups + uint32(os.Getpid())}
	script := fmt.Sprintf(withOwnBootID, m.dir, r.Binary)
	r.Binary = filepath.Join(m.dir, "errand")
	syscall.ForkLock.RLock() // A child that had the script open for writing would keep it from being run.
	err := os.WriteFile(r.Binary, []byte(script), 0o700)
	syscall.ForkLock.RUnlock()
	must(r.T, cmp.Or(err, os.Mkdir(filepath.Join(m.dir, "proc"), 0o700), m.boot()))
	r.T.Cleanup(func() { m.halt(r) })
	return m
}

func (m machine) boot() error {
	return os.WriteFile(filepath.Join(m.dir, "boot_id"), []byte(uuid.NewString()+"\n"), 0o600)
}

// processes returns the gateways and all that they have started, oldest first.
func (m machine) processes() (found []proc.Process) {
	entries, _ := os.ReadDir("/proc")
	groups := fmt.Sprintf("\nGroups:\t%d ", m.group)
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		p, ok := proc.Find(pid)
		if ok && strings.Contains(statusOf(p), groups) {
			found = append(found, p)
		}
	}
	slices.SortStableFunc(found, func(a, b proc.Process) int { return cmp.Compare(a.Start, b.Start) })
	return found
}

func statusOf(p proc.Process) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID)) // It may have just gone.
	return string(status)
}

// freeze stops a process, and reports whether it has stopped. One that waits for a stopped child to
// call exec counts as stopped.
func freeze(p proc.Process) bool {
	_ = p.Signal(syscall.SIGSTOP) // It may have just gone.
	status := statusOf(p)
	return !strings.Contains(status, "State:\tR") && !strings.Contains(status, "State:\tS")
}

// halt ends every process. All are stopped first, so that none lives to see the end of another.
func (m machine) halt(r *rig.Rig) {
	var before []proc.Process
	rig.Eventually(r.T, "every process has stopped", func() bool {
		now := m.processes()
		isStill := slices.Equal(now, before)
		for _, p := range now {
			isStill = freeze(p) && isStill
		}
		before = now
		return isStill
	})
	rig.Eventually(r.T, "every process is dead", func() bool {
		left := m.processes()
		for _, p := range left {
			_ = p.Signal(syscall.SIGKILL)
		}
		return len(left) == 0
	})
}
