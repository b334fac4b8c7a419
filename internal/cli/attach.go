package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

// untilInterrupt returns a context that Ctrl-C ends. A second Ctrl-C kills as usual.
func (a *App) untilInterrupt(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	context.AfterFunc(ctx, stop)
	a.cleanups = append(a.cleanups, stop)
	return ctx
}

// attach streams a task's output until it ends, and exits as it did.
func (a *App) attach(ctx context.Context, c *client.Client, t task.Task) error {
	id, stop := t.ID, a.attend(ctx, c, t)
	var err error
	out := &lineWriter{w: a.Stdout}
	if a.json || t.Runner != task.RunnerProcess && t.Runner != task.RunnerAgent {
		t, err = c.Wait(ctx, string(id))
	} else {
		t, err = a.copyLog(ctx, out, c, string(id), api.LogQuery{Follow: true})
	}
	stop()
	if _, visible := terminal(a.Stdout); visible && out.midLine && t.Status != task.Succeeded && ctx.Err() == nil {
		fmt.Fprintln(a.Stderr)
	}

	switch {
	case err != nil && ctx.Err() != nil:
		fmt.Fprintln(a.Stderr)
		a.note("detached; task %[1]s goes on.\n  To get back:  errand tasks logs -f %[1]s\n  To stop it:   errand tasks cancel %[1]s", id.Short())
		return exitCode(exitInterrupted)
	case err != nil:
		return fmt.Errorf("task %s goes on, but cannot be followed: %w", id.Short(), err)
	case a.json:
		if err := printJSON(a.Stdout, t); err != nil {
			return err
		}
	case t.Status != task.Succeeded:
		a.note("%s", describe.Notice(t))
	}
	if t.Note != "" && !a.json {
		a.note("%s", plain.Line(t.Note))
	}
	return exitOf(t)
}

// attend says why a task is slow to start, and puts its requests to the person, until stop.
func (a *App) attend(ctx context.Context, c *client.Client, t task.Task) (stop func()) {
	return inBackground(ctx, func(ctx context.Context) {
		var wg sync.WaitGroup
		if t.ChildSessionKey != "" {
			wg.Go(func() { a.attendApprovals(ctx, c, t.ID) })
		}
		a.explainDelay(ctx, c, t.ID)
		wg.Wait()
	})
}

// lineWriter knows whether what was written ends in the middle of a line.
type lineWriter struct {
	w       io.Writer
	midLine bool
}

func (l *lineWriter) Write(p []byte) (int, error) {
	l.midLine = !bytes.HasSuffix(p, []byte("\n"))
	return l.w.Write(p)
}

// exitOf returns the code that a shell would have given for the task's end.
func exitOf(t task.Task) error {
	switch {
	case t.Status == task.Succeeded:
		return nil
	case t.Status == task.TimedOut:
		return exitCode(exitTimeout)
	case t.Status == task.Failed && t.ExitCode != nil && *t.ExitCode > 0 && *t.ExitCode < 256:
		return exitCode(*t.ExitCode)
	case t.Status == task.Failed && unix.SignalNum(t.Signal) != 0:
		return exitCode(128 + int(unix.SignalNum(t.Signal)))
	}
	return exitCode(1)
}

// explainDelay says why there is no output, if the task is slow to start.
func (a *App) explainDelay(ctx context.Context, c *client.Client, id task.ID) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Second):
		if t, err := c.Task(ctx, string(id)); err == nil && t.Status == task.Queued {
			a.note("task %s is queued, %s", id.Short(), describe.Why(t, 200))
		}
	}
}

// ring leaves a signal in a channel of capacity one, unless it has one.
func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
