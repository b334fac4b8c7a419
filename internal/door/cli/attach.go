package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// untilInterrupt returns a context that Ctrl-C ends. A second Ctrl-C kills as usual.
func (a *App) untilInterrupt(ctx context.Context) context.Context {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	context.AfterFunc(ctx, stop)
	a.cleanups = append(a.cleanups, stop)
	return ctx
}

// followContext returns the context in which to wait for work that is about to be submitted. The submission keeps
// ctx: if Ctrl-C cut it short, nobody would know whether the work was stored.
func (a *App) followContext(ctx context.Context, wait bool) context.Context {
	if !wait {
		return ctx
	}
	return a.untilInterrupt(ctx)
}

// attach streams a task's output until it ends, and exits as it did. isReader is set if this
// process submitted the task with a reader.
func (a *App) attach(ctx context.Context, c *client.Client, t task.Task, isReader bool) error {
	id, stop := t.ID, a.watchForDelays(ctx, c, t)
	var err error
	out := a.newOutputRelay()
	prints := !a.json && t.HasLog()
	if isReader && t.IsProcess() {
		// Catch SIGPIPE, so that this process can tell the task to stop waiting for it before it exits.
		signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
		out.position = startReader(ctx, c, id)
		defer out.position.release()
	}
	if prints {
		err = out.run(ctx, c, id)
		t = out.task
	} else {
		t, err = c.Wait(ctx, string(id))
	}
	stop()
	_, visible := terminal(a.Stderr)
	if visible && out.lineOpen && t.Status != task.Succeeded && ctx.Err() == nil {
		fmt.Fprintln(a.Stderr)
	}

	switch {
	case err != nil && ctx.Err() != nil:
		fmt.Fprintln(a.Stderr)
		a.note("detached; task %[1]s goes on.\n  To get back:  errand tasks logs -f %[1]s\n  To stop it: "+
			"  errand tasks cancel %[1]s", id.Short())
		return exitCode(exitInterrupted)
	case errors.Is(err, unix.EPIPE):
		return exitCode(128 + unix.SIGPIPE) // Exit silently, as other programs do before "| head".
	case err != nil:
		return fmt.Errorf("task %s goes on, but cannot be followed: %w", id.Short(), err)
	case a.json:
		if err := printJSON(a.Stdout, t); err != nil {
			return err
		}
	case t.Status != task.Succeeded:
		a.note("%s", describe.Notice(t))
	case t.Worktree != nil && t.Worktree.State == task.WorktreeSaved:
		a.note("saved to the branch %s [%s]; see errand tasks diff %s", t.Worktree.Branch, describe.Work(t), id.Short())
	case t.Worktree != nil && t.Worktree.State == task.WorktreeUnsaved:
		a.note("%s; see errand review", describe.Work(t))
	}
	if t.Note != "" && !a.json {
		a.note("%s", plain.Line(t.Note))
	}
	return cmp.Or(exitOf(t), a.checkComplete(t, out.dropped, prints && !out.printed))
}

// watchForDelays explains a slow start, and prompts for the task's permission requests, until stop is called.
func (a *App) watchForDelays(ctx context.Context, c *client.Client, t task.Task) (stop func()) {
	return inBackground(ctx, func(ctx context.Context) {
		var wg sync.WaitGroup
		if t.ChildSessionKey != "" {
			wg.Go(func() { a.promptForApprovals(ctx, c, t.ID) })
		}
		if t.IsBuiltinAgent() {
			wg.Go(func() { a.explainOutage(ctx, c, t.ID) })
		}
		a.explainDelay(ctx, c, t.ID)
		wg.Wait()
	})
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

// notifyOnce sends on a channel of capacity one, unless a signal is already waiting there.
func notifyOnce(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
