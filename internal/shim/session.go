package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
)

// keeperStopTimeout is how long a keeper has to stop its agent before it is taken to
// be stuck.
const keeperStopTimeout = 2 * KillAfter

// SessionOpen reports whether a keeper holds the session in dir.
func SessionOpen(dir string) bool {
	held, _ := rundir.Session(dir).Held()
	return held
}

// CloseSession ends the session's keeper and all of its agent's processes, and
// returns when they are gone. A turn in progress fails. The conversation can be
// loaded again for as long as dir is there.
func CloseSession(dir string) error {
	session, began := rundir.Session(dir), time.Now()
	backoff := pace.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for {
		if err := cleanUpUnlocked(session); !errors.Is(err, rundir.ErrLocked) {
			return err
		}
		waited := time.Since(began)
		switch {
		case waited < keeperStopTimeout:
			signalKeeper(session, closeSignal)
			signalKeeper(session, syscall.SIGCONT)
		case waited < 2*keeperStopTimeout:
			signalKeeper(session, syscall.SIGKILL)
		default:
			return fmt.Errorf(
				"the session in %s is still locked after %s; end the process that has that directory open",
				dir, plain.Duration(2*keeperStopTimeout))
		}
		time.Sleep(backoff.Next())
	}
}

// SessionAbandoned reports whether the session's keeper was killed. CloseSession
// ends what it left behind.
func SessionAbandoned(dir string) bool {
	// A keeper deletes its record before it lets go of the lock.
	if SessionOpen(dir) {
		return false
	}
	record, _ := rundir.Session(dir).Keeper()
	return record != nil && !SessionOpen(dir)
}

func cleanUpUnlocked(session rundir.Session) error {
	lock, err := session.Lock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = rundir.Unlock(lock) }()
	return endStrays(session)
}

// endStrays ends the processes of a keeper that was killed. The caller holds the lock.
func endStrays(session rundir.Session) error {
	record, err := session.Keeper()
	if record == nil && err == nil {
		return nil
	}
	tree := proc.Tree{Mark: session.Mark()}
	// After a reboot the same pid and start time could be anyone's.
	if record != nil && record.BootID == proc.BootID() {
		tree.Roots = []proc.Process{record.Agent}
	}
	survivors := tree.End(KillAfter)
	if len(survivors) > 0 {
		err := errors.New(plain.Count(len(survivors), "process", "processes") +
			" of another user could not be ended")
		return errors.Join(err, session.ForgetKeeper())
	}
	return session.ForgetKeeper()
}

func signalKeeper(session rundir.Session, sig syscall.Signal) {
	record, _ := session.Keeper()
	if record != nil && record.BootID == proc.BootID() {
		_ = record.Keeper.Signal(sig) // The lock tells whether it worked.
	}
}
