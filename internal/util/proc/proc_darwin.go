package proc

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AdoptOrphans reports false: macOS has no subreapers, so a process that leaves
// its tree can only be found by its group, its session or a Tree's Mark.
func AdoptOrphans() bool { return false }

// Stamp does nothing: macOS does not show one process the limits of another.
func Stamp(string) {}

func stamped(int, string) bool { return false }

// Self returns the path of the running binary.
func Self() (string, error) { return os.Executable() }

// SetName does nothing: a process already has its binary's name.
func SetName(string) {}

// BootID returns a value that changes each time the machine starts.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// ShortPath returns the path of a file in the open directory.
func ShortPath(dir *os.File, name string) string { return filepath.Join(dir.Name(), name) }

func niceness(pid int) int {
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, pid)
	return priority
}

func list() []entry {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var entries []entry
	for i := range infos {
		e, ok := entryOf(&infos[i])
		if ok {
			entries = append(entries, e)
		}
	}
	return entries
}

func lookup(pid int) (entry, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return entry{}, false
	}
	return entryOf(info)
}

func entryOf(info *unix.KinfoProc) (entry, bool) {
	const zombie = 5
	p := Process{PID: int(info.Proc.P_pid), Start: info.Proc.P_starttime.Nano()}
	session, _ := unix.Getsid(p.PID) // It fails only for a process that has just ended.
	e := entry{Process: p, parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid), session: session}
	return e, info.Proc.P_stat != zombie
}

func environ(pid int) []string {
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	return environInProcargs(data)
}

// WorkingIn returns the pids of the user's processes whose working directory is dir, or is below it.
func WorkingIn(dir string) []int {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil
	}
	// Only lsof can tell without cgo. It prints "pPID" for each process, and then "nPATH".
	out, _ := exec.CommandContext(context.Background(), "/usr/sbin/lsof", "-w", "-d", "cwd", "-F", "pn").Output()
	var pids []int
	pid := 0
	for line := range strings.SplitSeq(string(out), "\n") {
		number, ok := strings.CutPrefix(line, "p")
		if ok {
			pid, _ = strconv.Atoi(number)
		} else if line == "n"+dir || strings.HasPrefix(line, "n"+dir+"/") {
			pids = append(pids, pid)
		}
	}
	return pids
}
