package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/proc"
)

const (
	// startTime bounds the wait for a gateway that someone else is starting.
	startTime = time.Minute
	// stopTime is how long a gateway gets before it is killed, which is safe too.
	stopTime = 10 * time.Second
	// glance is the pause between looks at a process that is not our child.
	glance = 2 * time.Millisecond

	role = "gateway"
	// A detached gateway writes readyWord, or why it failed, to this descriptor.
	reportFD  = 3
	readyWord = "ready"
)

// Status describes the root's gateway. One that is starting or stopping does not
// count as running.
func Status(root home.Root) (api.Gateway, error) {
	g, err := root.Gateway()
	if g == nil || g.URL == "" {
		return api.Gateway{}, err
	}
	return api.Gateway{Running: true, PID: g.PID, URL: g.URL, Version: g.Version}, nil
}

// Ensure returns the root's gateway once it is ready, starting one if none runs.
func Ensure(ctx context.Context, root home.Root) (g api.Gateway, started bool, err error) {
	if g, err := Status(root); g.Running || err != nil {
		return g, false, err
	}
	if err := root.Create(); err != nil {
		return g, false, err
	}
	turn := startersLock(root)
	defer turn.Close()
	for deadline, deaths := time.Now().Add(startTime), 0; time.Now().Before(deadline); {
		holder, err := root.Gateway()
		if err != nil {
			return g, false, err
		}
		if holder != nil && holder.URL != "" {
			return api.Gateway{Running: true, PID: holder.PID, URL: holder.URL, Version: holder.Version}, started, nil
		}
		if holder == nil && turn.Locked() {
			said, err := detach(root, os.Environ())
			switch {
			case err != nil:
				return g, false, fmt.Errorf("start the gateway: %w", err)
			case said == readyWord:
				started = true
				continue
			case said == "":
				deaths++
				if deaths == 5 {
					return g, false, fmt.Errorf("the gateway keeps dying as it starts; see %s", root.Log())
				}
			case !strings.HasPrefix(said, home.ErrGatewayRunning.Error()):
				return g, false, errors.New("the gateway cannot start: " + said)
			}
		} else if holder == nil {
			mine, err := turn.TryLock()
			if mine {
				continue
			} else if err != nil {
				return g, false, fmt.Errorf("lock %s: %w", root, err)
			}
		}
		if !pace.Sleep(ctx, glance) {
			return g, false, ctx.Err()
		}
	}
	return g, false, fmt.Errorf(
		"the gateway did not become ready within a minute; see %s, or try errand gateway restart", root.Log())
}

// startersLock returns the lock that commands take turns with to start a gateway. The gateway's own
// lock is what makes it the only one; this spares those that race from starting one that would lose.
func startersLock(root home.Root) *flock.Flock {
	return flock.New(string(root), flock.SetFlag(os.O_RDONLY))
}

// AwaitSuccessor is for a command that has lost its gateway. If that was stopped on
// purpose, it gives whoever did so a moment to start the next one, which should be
// their version and have their environment.
func AwaitSuccessor(ctx context.Context, root home.Root) {
	const patience = 3 * time.Second
	for deadline := time.Now().Add(patience); root.WasStopped() && time.Now().Before(deadline) && ctx.Err() == nil; {
		time.Sleep(10 * glance)
	}
}

// detach starts a gateway in its own session and returns what it reported.
func detach(root home.Root, env []string) (string, error) {
	// By its path, so that after an upgrade an old command starts the new gateway.
	self, err := os.Executable()
	if _, statErr := os.Stat(self); err != nil || statErr != nil {
		if self, err = proc.Self(); err != nil {
			return "", err
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer null.Close()
	report, reportW, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer report.Close()

	// It is no part of the task that may have started it, and keeps the machine's time.
	env = proc.Unsetenv(env, rundir.EnvTaskID, rundir.EnvSession, "TZ")
	env = proc.Setenv(proc.Setenv(env, home.EnvStateDir, string(root)), proc.EnvRole, role)
	KeepDescriptors()
	child, err := os.StartProcess(self, []string{self, "gateway", "run"}, &os.ProcAttr{
		Dir: "/", Env: env, Files: []*os.File{null, null, null, reportFD: reportW},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	_ = reportW.Close()
	if err != nil {
		return "", err
	}
	go func() { _, _ = child.Wait() }() // A waiting command may outlive it.
	said, err := io.ReadAll(report)
	return string(said), err
}

// KeepDescriptors stops the descriptors that this process inherited from reaching
// its children. A gateway or a shim would hold a script's pipe or lock for good.
func KeepDescriptors() {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// Reporter returns, in a gateway that Ensure started, the function that tells
// Ensure how the start went. In any other process it returns nil.
func Reporter() func(error) {
	if !isDetached() {
		return nil
	}
	pipe := os.NewFile(reportFD, "report")
	return func(err error) {
		word := readyWord
		if err != nil {
			word = err.Error()
		}
		// Only the first report gets through, and its reader may be gone.
		_, _ = pipe.WriteString(word)
		_ = pipe.Close()
	}
}

// Stop ends the root's gateway, and returns its pid, or 0 if none ran.
func Stop(ctx context.Context, root home.Root) (int, error) {
	return stopWith(ctx, root, syscall.SIGTERM)
}

func stopWith(ctx context.Context, root home.Root, sig syscall.Signal) (int, error) {
	holder, err := root.Gateway()
	if holder == nil {
		return 0, err
	}
	if holder.PID <= 0 {
		return 0, errors.New("the gateway runs in another container; stop it there")
	}
	process, alive := proc.Find(holder.PID)
	// The pid could have been reused between the two looks.
	again, err := root.Gateway()
	if !alive || again == nil || again.PID != holder.PID {
		return holder.PID, err
	}
	if err := process.Signal(sig); err != nil {
		return 0, fmt.Errorf("stop the gateway (pid %d): %w", holder.PID, err)
	}
	for deadline := time.Now().Add(stopTime); process.Alive(); {
		if time.Now().After(deadline) {
			_ = process.Signal(syscall.SIGKILL)
		}
		if !pace.Sleep(ctx, glance) {
			return 0, ctx.Err()
		}
	}
	return holder.PID, nil
}
