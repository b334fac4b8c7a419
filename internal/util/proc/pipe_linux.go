package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// GrowPipe lets a pipe hold size bytes, if the system allows that.
func GrowPipe(pipe *os.File, size int) {
	raw, err := pipe.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}
