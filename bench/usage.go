package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// cpuTime sums the scheduler's count for each thread, which is exact where the
// process's own count comes in ticks of 10 ms.
func cpuTime(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		var nanoseconds int64
		data, err := os.ReadFile(path)
		if err == nil {
			_, err = fmt.Sscan(string(data), &nanoseconds)
		}
		if err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	if total == 0 {
		return 0, fmt.Errorf("/proc/%d/task/*/schedstat gives no CPU time", pid)
	}
	return total, nil
}

// memory returns a field of a process's status, in bytes.
func memory(pid int, field string) (int64, error) { return sumOf(pid, "status", field) }

// privateMemory returns the resident memory that a process shares with no other.
func privateMemory(pid int) (int64, error) {
	return sumOf(pid, "smaps_rollup", "Private_Clean", "Private_Dirty")
}

func sumOf(pid int, file string, fields ...string) (bytes int64, err error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	for _, field := range fields {
		_, value, _ := strings.Cut(string(data), field+":")
		var kibibytes int64
		if _, err := fmt.Sscan(value, &kibibytes); err != nil {
			return 0, fmt.Errorf("/proc/%d/%s has no %s", pid, file, field)
		}
		bytes += kibibytes << 10
	}
	return bytes, nil
}

// children returns the pids of a process's children.
func children(pid int) (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		data, _ := os.ReadFile(path)
		var child, parent int
		var state string
		_, _ = fmt.Sscan(string(data), &child)
		_, _ = fmt.Sscan(string(data[strings.LastIndexByte(string(data), ')')+1:]), &state, &parent)
		if parent == pid {
			pids = append(pids, child)
		}
	}
	return pids
}
