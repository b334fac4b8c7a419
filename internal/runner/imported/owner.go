package imported

import (
	"errors"
	"math"
	"os"
	"runtime"
	"syscall"

	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// runsHere reports whether OpenClaw's process for a task may still run on this host.
func runsHere(t task.Task) bool {
	if t.ExecutionOwner == nil {
		return false
	}
	host, _ := os.Hostname()
	return t.ExecutionOwner.Host == host && !IsDead(*t.ExecutionOwner)
}

// IsDead reports whether a process of this host has certainly ended.
func IsDead(owner task.ExecutionOwner) bool {
	if owner.PID > math.MaxInt32 {
		return true
	}
	process, found := proc.Find(int(owner.PID))
	if !found {
		// Another user's process may be hidden from the listing. Signal 0 sends
		// nothing, and is refused only if such a process is there.
		return !errors.Is(syscall.Kill(int(owner.PID), 0), syscall.EPERM)
	}
	// The pid may have been reused. Only on Linux is OpenClaw's identity for a
	// process known to be the same number as ours.
	return runtime.GOOS == "linux" && process.Start != owner.StartIdentity
}
