package seam

import (
	"os"
	"syscall"
	"time"
)

// crashable is set by the linker, for tests alone. A build tag would have them compile the whole program again.
var crashable string

// At kills this process if the point is armed, which the file BINARY.POINT does. A
// shim inherits no environment, but it has the same binary. The file is used up, so
// one process dies, and the test can tell that the point was reached.
func At(p Point) {
	if crashable == "" {
		return
	}
	if self, err := os.Executable(); err == nil && os.Remove(self+"."+string(p)) == nil {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		time.Sleep(time.Hour) // The signal may take a moment.
	}
}
