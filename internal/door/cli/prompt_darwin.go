package cli

import "golang.org/x/sys/unix"

// discardInput drops what was typed at a terminal and has not been read.
func discardInput(fd int) { _ = unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCIFLUSH) }
