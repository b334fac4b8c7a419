package proc

import (
	"errors"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AdoptOrphans makes this process the parent of each descendant whose own
// parent exits, so that none can leave its tree. It reports whether it could.
func AdoptOrphans() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// Stamp gives a Tree's Mark to the processes that this one starts from now on, and to all
// that those start. An empty mark takes it off again.
//
// The environment alone is a poor carrier: it can be cleared or written over, and it reads
// as empty in the middle of an exec. So a hash of the mark is kept as the soft limit on file
// locks, which is inherited through all of that and which Linux has not enforced since 2.4.
func Stamp(mark string) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) != nil || limit.Max != unix.RLIM_INFINITY {
		return // Only the environment then carries the mark.
	}
	limit.Cur = limit.Max
	if mark != "" {
		limit.Cur = stampOf(mark)
	}
	_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit)
}

func stamped(pid int, mark string) bool {
	var limit unix.Rlimit
	return unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur == stampOf(mark)
}

// stampOf is far above any limit that a person would set, and fits a signed number.
func stampOf(mark string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(mark))
	return 1<<62 | hash.Sum64()>>2
}

// Self returns a path to the running binary that works after the file was
// replaced or removed.
func Self() (string, error) { return "/proc/self/exe", nil }

// SetName sets the name that ps and top show, which would otherwise be "exe".
func SetName(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// BootID returns a value that changes each time the machine starts.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// ShortPath returns a path to a file in the open directory that fits in a
// socket address, however deep the directory lies.
func ShortPath(dir *os.File, name string) string {
	return "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + name
}

// niceness returns that of a process's first thread.
func niceness(pid int) int {
	const zero = 20 // The system call counts down from here, to keep its result positive.
	priority, err := unix.Getpriority(unix.PRIO_PROCESS, pid)
	if err != nil {
		return 0
	}
	return zero - priority
}

func list() []entry {
	names, _ := os.ReadDir("/proc")
	var entries []entry
	for _, name := range names {
		if pid, err := strconv.Atoi(name.Name()); err == nil {
			e, ok := lookup(pid)
			if ok {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func lookup(pid int) (entry, bool) {
	stat := read(pid, "stat")
	// The fields are counted from the end of the name, which may hold anything.
	const state, parent, group, session, threads, start = 0, 1, 2, 3, 17, 19
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= start {
		return entry{}, false
	}
	// A process whose main thread has exited shows as a zombie while it runs.
	if fields[state] == "X" || fields[state] == "Z" && fields[threads] == "1" {
		return entry{}, false
	}
	e := entry{Process: Process{PID: pid}}
	e.parent, _ = strconv.Atoi(fields[parent])
	e.group, _ = strconv.Atoi(fields[group])
	e.session, _ = strconv.Atoi(fields[session])
	e.Start, _ = strconv.ParseInt(fields[start], 10, 64)
	return e, true
}

func environ(pid int) []string { return strings.Split(read(pid, "environ"), "\x00") }

// read returns a process's file, or as much of it as can be read. os.ReadFile makes three
// times the system calls, and a scan reads two files of every process.
func read(pid int, name string) string {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	var all strings.Builder
	for buf := make([]byte, 4096); ; {
		n, err := unix.Read(fd, buf)
		if n > 0 {
			all.Write(buf[:n])
		} else if !errors.Is(err, unix.EINTR) {
			return all.String()
		}
	}
}

// WorkingIn returns the pids of the user's processes whose working directory is dir, or is below it.
func WorkingIn(dir string) []int {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil
	}
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		cwd, _ := os.Readlink("/proc/" + entry.Name() + "/cwd")
		if cwd == dir || strings.HasPrefix(cwd, dir+"/") {
			pids = append(pids, pid)
		}
	}
	return pids
}
