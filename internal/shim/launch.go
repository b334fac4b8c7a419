package shim

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
)

const (
	// Subcommand is the first argument that makes the errand binary a shim.
	Subcommand = "shim"
	// EnvDir holds a shim's run directory, in the shim's own environment.
	EnvDir = "ERRAND_INTERNAL_RUN_DIR"

	roleShim, roleKeeper = "shim", "keeper"

	// The descriptors that a shim or a keeper inherits besides the standard three.
	lockFD, socketFD = 3, 4
	// readyLine is what a shim writes to standard error once its marker is
	// synced. Anything else there is the reason why it gave up.
	readyLine = "started\n"
)

// Launch starts a shim for spec, unless one has been started in dir before. It
// returns once the attempt is marked as started.
func Launch(dir rundir.Dir, spec rundir.Spec, log *slog.Logger) error {
	return prepare(dir, spec, func(lock, socket *os.File) error { return launchShim(dir, spec, lock, socket, log) })
}

// prepare makes an attempt's directory ready, and has start give it to a shim, unless one has had it.
func prepare(dir rundir.Dir, spec rundir.Spec, start func(lock, socket *os.File) error) error {
	lock, err := dir.Lock()
	if errors.Is(err, rundir.ErrLocked) {
		return nil // The caller's next probe tells who holds it.
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	if dir.IsBefore(spec.Continuation) {
		if err := dir.Reopen(); err != nil {
			return err
		}
	}
	if started, err := dir.Started(); started != nil || err != nil {
		return err
	}
	if err := dir.WriteSpec(spec); err != nil {
		return err
	}
	socket, err := rundir.Listen(lock)
	if err != nil {
		return err
	}
	defer socket.Close()

	seam.At(seam.SpecWritten)
	return start(lock, socket)
}

func launchShim(dir rundir.Dir, spec rundir.Spec, lock, socket *os.File, log *slog.Logger) error {
	shim, stderr, err := startShim(string(spec.TaskID), nil, lock, socket,
		proc.EnvRole+"="+roleShim, EnvDir+"="+string(dir))
	if err != nil {
		return fmt.Errorf("start a shim: %w", err)
	}
	seam.At(seam.Launched)
	said := bufio.NewReader(stderr)
	first, _ := said.ReadString('\n')
	go func() {
		// Waiting on the pipe first spares a thread for each running shim.
		last, _ := io.ReadAll(said)
		_ = stderr.Close()
		_, _ = shim.Wait()
		if len(last) > 0 {
			log.Error("a shim crashed", "task", spec.TaskID, "stderr", string(last))
		}
	}()
	return checkReady(first)
}

func checkReady(answer string) error {
	if answer != readyLine {
		return fmt.Errorf("the shim gave up: %s", strings.TrimSpace(answer))
	}
	return nil
}

// startShim is startSelf that returns the reading end of the standard error too.
func startShim(label string, stdin, lock, socket *os.File, env ...string) (*os.Process, *os.File, error) {
	stderr, stderrW, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stderrW.Close()
	shim, err := startSelf(label, stdin, stderrW, lock, socket, env...)
	if err != nil {
		_ = stderr.Close()
		return nil, nil, err
	}
	return shim, stderr, nil
}

// startSelf starts this binary, detached. label is an argument only so that ps
// shows it. stdin may be nil.
func startSelf(label string, stdin, stderr, lock, socket *os.File, env ...string) (*os.Process, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	return os.StartProcess(self, []string{"errand", Subcommand, label}, &os.ProcAttr{
		Dir:   "/",
		Env:   append(env, "GOMAXPROCS=1"),
		Files: []*os.File{cmp.Or(stdin, null), null, stderr, lockFD: lock, socketFD: socket},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}

// Enclosing returns the run directory of the shim that this process runs below, or
// "". Work cannot leave its shim's tree, whatever it does to its environment. Below
// a kept agent it is that of the session's running task, or else of its last one.
func Enclosing() rundir.Dir {
	for _, ancestor := range proc.Ancestors() {
		switch ancestor.Getenv(proc.EnvRole) {
		case "":
		case roleKeeper:
			return cmp.Or(latestTask(ancestor.Getenv(rundir.EnvSession)), rundir.Dir(ancestor.Getenv(EnvDir)))
		default:
			return attemptOf(ancestor) // A gateway has none.
		}
	}
	// An agent's sandbox may hide the keeper, or the keeper was killed.
	return latestTask(os.Getenv(rundir.EnvSession))
}

func latestTask(session string) rundir.Dir {
	if session == "" {
		return ""
	}
	record, _ := rundir.Session(session).Keeper()
	if record != nil {
		return record.Task
	}
	return ""
}

// socketPair returns two connected sockets. No child inherits one by chance, which would keep
// the other end from seeing it close.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}
