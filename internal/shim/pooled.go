package shim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
)

// This file is the side of a shim that takes one attempt after another. pool.go says when one does.

// nextAttempt lets go of an attempt that has ended, and waits for another. It returns that one's
// directory and socket, with its lock at lockFD. dir is empty if the shim is to exit.
func (s *shim) nextAttempt(stopOrders func()) (dir rundir.Dir, socket int, err error) {
	if os.Getenv(envPooled) == "" || s.processes.tree.Empty == nil || s.processes.anyLeft() {
		return "", 0, nil
	}
	s.processes.stopReaping()
	s.publisher.stop()
	s.output.Close()
	// /dev/null takes the lock's place, so that no other file gets its number.
	if err := moveToLockFD(unix.Stdout); err != nil {
		return "", 0, err
	}
	_, _ = io.WriteString(os.Stderr, idleLine) // If the gateway is dead, the read below says so.
	stopOrders()
	return receiveAttempt()
}

func receiveAttempt() (dir rundir.Dir, socket int, err error) {
	path, rights := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(2*4))
	n, rightsSize, _, _, err := unix.Recvmsg(unix.Stdin, path, rights, 0)
	if errors.Is(err, unix.EINTR) {
		return receiveAttempt()
	}
	if n <= 0 {
		return "", 0, nil // The gateway has no more for it, or has gone.
	}
	var descriptors []int
	messages, err := unix.ParseSocketControlMessage(rights[:rightsSize])
	if len(messages) == 1 {
		descriptors, err = unix.ParseUnixRights(&messages[0])
	}
	if len(descriptors) != 2 {
		return "", 0, errors.Join(errors.New("the attempt came without its lock and its socket"), err)
	}
	lock, socket := descriptors[0], descriptors[1]
	return rundir.Dir(path[:n]), socket, errors.Join(moveToLockFD(lock), unix.Close(lock))
}

func moveToLockFD(fd int) error {
	defer syscall.CloseOnExec(lockFD)
	return unix.Dup2(fd, lockFD)
}

// attemptOf returns the run directory of a shim. A pooled one's environment names only its first, so
// there the lock tells.
func attemptOf(shim proc.Process) rundir.Dir {
	if shim.Getenv(envPooled) == "" {
		return rundir.Dir(shim.Getenv(EnvDir))
	}
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", shim.PID, lockFD))
	return rundir.Dir(dir)
}
