package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func init() { register("crowd", (*bench).crowd) }

// crowd runs many commands at once, kills their gateway and starts another.
func (b *bench) crowd(ctx context.Context) error {
	n := min(500**scale, roomForShims())
	p, root, err := b.newErrand()
	if err != nil {
		return err
	}
	// Each command waits for this lock, so none outlasts this process.
	gate := flock.New(filepath.Join(root, "gate"))
	defer gate.Close()
	if err := errors.Join(gate.Lock(),
		os.WriteFile(filepath.Join(root, "errand.toml"), fmt.Appendf(nil, "[gateway]\nmax_running = %d\n", n),
			0o600)); err != nil {
		return err
	}
	first, err := b.runErrand(ctx, root)
	if err != nil {
		return err
	}
	defer first.stop()
	shims, err := startCrowd(ctx, first, n, gate.Path())
	if err != nil {
		return err
	}
	var largest int64
	for _, shim := range shims {
		private, err := privateMemory(shim)
		if err != nil {
			return err
		}
		largest = max(largest, private)
	}
	b.judge(count(n)+" running commands: the private memory of the largest shim", megabytes(largest), "under 4 MB",
		largest < 4e6)

	if err := errors.Join(syscall.Kill(first.pid, syscall.SIGKILL), awaitFollowed(ctx, shims, false)); err != nil {
		return err
	}
	start := time.Now()
	second, err := b.runErrand(ctx, root)
	if err != nil {
		return err
	}
	defer second.stop()
	if err := awaitFollowed(ctx, shims, true); err != nil {
		return err
	}
	took := time.Since(start)
	cpu, err := cpuTime(second.pid)
	if err != nil {
		return err
	}
	limit := time.Duration(n) * time.Second / 500
	b.judge("from the start of a new gateway until it has adopted them all",
		millis(took)+", with "+millis(cpu)+" of CPU",
		"within "+millis(limit), took <= limit)

	return errors.Join(gate.Unlock(), await(ctx, "every command has succeeded", 500*time.Millisecond, func() bool {
		status, _ := runJSON[api.Status](ctx, p, "status", "--json")
		return status.Tasks.ByStatus[task.Succeeded] == n
	}))
}

// roomForShims leaves a quarter of the system's process ids to others. Each thread takes one.
func roomForShims() int {
	const perTask = 10
	ids := 32768
	if data, err := os.ReadFile("/proc/sys/kernel/pid_max"); err == nil {
		_, _ = fmt.Sscan(string(data), &ids)
	}
	return ids * 3 / 4 / perTask / 100 * 100
}

// startCrowd returns the shims' pids once the gateway follows them all.
func startCrowd(ctx context.Context, d daemon, n int, gate string) (shims []int, err error) {
	c := client.New("http://"+d.address, d.token)
	err = sideBySide(n, atOnce, func() error {
		_, err := c.Submit(ctx, api.Submit{
			Request: task.Request{Command: task.OSStrings([]string{"flock", "--shared", gate, "true"})},
		})
		return err
	})
	if err == nil {
		err = await(ctx, "every command has a shim", 500*time.Millisecond, func() bool {
			shims = children(d.pid)
			return len(shims) == n
		})
	}
	if err == nil {
		err = awaitFollowed(ctx, shims, true)
	}
	return shims, err
}

// awaitFollowed waits until each shim has a gateway's connection besides its listener, or has none.
func awaitFollowed(ctx context.Context, shims []int, want bool) error {
	return await(ctx, "each shim's connection has changed", 5*time.Millisecond, func() bool {
		for len(shims) > 0 && (sockets(shims[0]) > 1) == want {
			shims = shims[1:]
		}
		return len(shims) == 0
	})
}

func sockets(pid int) (n int) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	open, _ := os.ReadDir(dir)
	for _, fd := range open {
		target, _ := os.Readlink(dir + fd.Name())
		if strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

func await(ctx context.Context, what string, every time.Duration, done func() bool) error {
	for start := time.Now(); !done(); time.Sleep(every) {
		if ctx.Err() != nil || time.Since(start) > timeout {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}
