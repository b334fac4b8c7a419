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

// SendToPipe puts a range of a file in a pipe without copying it, so those bytes must never change.
// It returns how many it sent. After any trouble that is fewer, and a plain write of the rest tells why.
func SendToPipe(pipe, file *os.File, start int64, size int) (sent int) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		for sent < size {
			n, _ := unix.Sendfile(int(fd), int(file.Fd()), &start, size-sent)
			if n <= 0 {
				return
			}
			sent += n
		}
	})
	return sent
}
