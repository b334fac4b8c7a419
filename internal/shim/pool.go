package shim

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// Starting a shim costs more than running a short command. So in a batch, a shim whose attempt has ended
// and left no process stays for a moment, and takes the next attempt of the same batch. It still has only
// one at a time, holds that one's lock from the first instant, and writes the same files in the same order.
//
// This file is the gateway's side, and pooled.go the shim's.

const (
	// envPooled is set in the environment of a shim that takes further attempts. They come through its
	// standard input, a socket whose end tells it to exit.
	envPooled = "ERRAND_INTERNAL_POOLED"
	// idleLine is what such a shim writes to standard error when it is free again.
	idleLine = "idle\n"
	// keptIdle is how long it then stays.
	keptIdle = time.Second
)

// Pool has the idle shims of batches. The zero value is ready to use.
type Pool struct {
	mu   sync.Mutex
	idle []*pooledShim
}

type pooledShim struct {
	batch   task.ID
	control *os.File
	// answers has its answer to each attempt: readyLine, or why it gave up. It is closed when the shim exits.
	answers chan string
	expiry  *time.Timer
}

// Launch is the function Launch for a task of a batch, which an idle shim of that batch may take.
func (p *Pool) Launch(batch task.ID, dir rundir.Dir, spec rundir.Spec, log *slog.Logger) error {
	if batch == "" || !canShareShim(spec) {
		return Launch(dir, spec, log)
	}
	return prepare(dir, spec, func(lock, socket *os.File) error {
		idle := p.take(batch)
		if idle != nil {
			if idle.hand(dir, lock, socket) == nil {
				return nil
			}
			// It was killed, perhaps after it had marked the start.
			if started, err := dir.Started(); started != nil || err != nil {
				return err
			}
		}
		fresh, err := p.start(batch, dir, lock, socket, log)
		if err != nil {
			return fmt.Errorf("start a shim: %w", err)
		}
		return fresh.awaitAnswer()
	})
}

// canShareShim reports whether an attempt is a plain command. Any other, such as an agent or work in a
// sandbox, may leave something in its shim. Only on Linux can a shim be sure that no process is left.
func canShareShim(spec rundir.Spec) bool {
	plain := rundir.Spec{
		TaskID: spec.TaskID, Argv: spec.Argv, Dir: spec.Dir, Umask: spec.Umask, Stdin: spec.Stdin,
		TimeoutMs: spec.TimeoutMs, Check: spec.Check, LogLimit: spec.LogLimit,
	}
	return runtime.GOOS == "linux" && reflect.DeepEqual(spec, plain)
}

// take removes a batch's latest idle shim from the pool, so that any which are not needed expire.
func (p *Pool) take(batch task.ID) *pooledShim {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, s := range slices.Backward(p.idle) {
		if s.batch == batch && s.expiry.Stop() {
			p.idle = slices.Delete(p.idle, i, i+1)
			return s
		}
	}
	return nil
}

func (p *Pool) put(s *pooledShim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	s.expiry = time.AfterFunc(keptIdle, func() { p.dismiss(s) })
}

// dismiss has a shim exit once it is idle.
func (p *Pool) dismiss(s *pooledShim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(other *pooledShim) bool { return other == s })
	_ = s.control.Close()
}

func (p *Pool) start(batch task.ID, dir rundir.Dir, lock, socket *os.File, log *slog.Logger) (*pooledShim, error) {
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	process, stderr, err := startShim(string(batch), theirs, lock, socket,
		proc.EnvRole+"="+roleShim, EnvDir+"="+string(dir), envPooled+"=1")
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}
	s := &pooledShim{batch: batch, control: control, answers: make(chan string, 1)}
	go func() {
		last := p.listen(s, bufio.NewReader(stderr))
		close(s.answers)
		p.dismiss(s)
		_ = stderr.Close()
		_, _ = process.Wait()
		if last != "" {
			log.Error("a shim crashed", "batch", batch, "stderr", last)
		}
	}()
	return s, nil
}

// listen follows a shim from attempt to attempt until it exits, and returns what it said as it crashed.
func (p *Pool) listen(s *pooledShim, said *bufio.Reader) (last string) {
	for {
		answer, _ := said.ReadString('\n')
		s.answers <- answer
		next, _ := said.ReadString('\n')
		if next != idleLine {
			rest, _ := io.ReadAll(said)
			return next + string(rest)
		}
		p.put(s)
	}
}

// hand gives an idle shim an attempt. A descriptor that is on its way holds the lock too.
func (s *pooledShim) hand(dir rundir.Dir, lock, socket *os.File) error {
	raw, err := s.control.SyscallConn()
	if err != nil {
		return err
	}
	rights := syscall.UnixRights(int(lock.Fd()), int(socket.Fd()))
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = syscall.Sendmsg(int(fd), []byte(dir), rights, nil, 0) })
	if err = errors.Join(err, sendErr); err != nil {
		return errors.Join(err, s.control.Close())
	}
	return s.awaitAnswer()
}

func (s *pooledShim) awaitAnswer() error {
	seam.At(seam.Launched)
	return checkReady(<-s.answers)
}
