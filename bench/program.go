package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/config/home"
)

// program is a command line tool with its own state.
type program struct {
	path string
	env  []string
	// first are the arguments that come before each command's own.
	first []string
}

// newErrand returns errand on an empty state root.
func (b *bench) newErrand() (p program, root string, err error) {
	root, err = os.MkdirTemp(b.dir, "root")
	return b.errandIn(root), root, err
}

func (b *bench) errandIn(root string) program {
	return program{path: b.errand, env: cleanEnv(root, "ERRAND_STATE_DIR="+root, "ERRAND_LISTEN=127.0.0.1:0")}
}

func cleanEnv(home string, extra ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, extra...)
}

func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.path, slices.Concat(p.first, args)...)
	cmd.Env = p.env
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // OpenClaw passes that on to its child.
	return cmd
}

func (p program) run(ctx context.Context, args ...string) ([]byte, error) {
	return output(p.command(ctx, args...))
}

// timed returns a function that times one run, whose output is discarded.
func (p program) timed(ctx context.Context, args ...string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		start := time.Now()
		if err := p.command(ctx, args...).Run(); err != nil {
			return 0, fmt.Errorf("%s %s: %w", filepath.Base(p.path), strings.Join(args, " "), err)
		}
		return time.Since(start), nil
	}
}

func (p program) stopGateway(ctx context.Context) {
	_, _ = p.run(context.WithoutCancel(ctx), "gateway", "stop")
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, stderr.String())
	}
	return out, nil
}

// daemon is a gateway, errand's or OpenClaw's, that runs in the foreground.
type daemon struct {
	pid            int
	address, token string
	// ready is how long it took, from its start, to answer its own check of readiness.
	ready time.Duration
	stop  func()
}

// startDaemon starts cmd, and asks for path at address until the answer is 200. The pause
// between questions grows with the wait, so that it adds about 2% to either side.
func startDaemon(ctx context.Context, cmd *exec.Cmd, address, path string) (d daemon, err error) {
	var said strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &said, &said, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return d, err
	}
	running, exited := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		_ = cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // OpenClaw's helpers.
		exited()
	}()
	d = daemon{pid: cmd.Process.Pid, address: address, stop: func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		select {
		case <-running.Done():
		case <-time.After(10 * time.Second):
			_ = cmd.Process.Kill()
			<-running.Done()
		}
	}}
	for running.Err() == nil && time.Since(start) < timeout {
		if answers(running, "http://"+address+path) {
			d.ready = time.Since(start)
			return d, nil
		}
		time.Sleep(max(time.Millisecond, time.Since(start)/25))
	}
	d.stop()
	return d, fmt.Errorf("%s did not become ready: %s", cmd, said.String())
}

func answers(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func freeAddress(ctx context.Context) (string, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// runErrand starts errand's gateway on root.
func (b *bench) runErrand(ctx context.Context, root string) (d daemon, err error) {
	address, err := freeAddress(ctx)
	if err != nil {
		return d, err
	}
	cmd := b.errandIn(root).command(ctx, "gateway", "run")
	cmd.Env = append(cmd.Env, "ERRAND_LISTEN="+address)
	if d, err = startDaemon(ctx, cmd, address, "/healthz"); err != nil {
		return d, err
	}
	if d.token, err = home.Root(root).Token(); err != nil {
		d.stop()
	}
	return d, err
}
