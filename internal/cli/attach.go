package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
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
	aside, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	id := t.ID
	wg.Go(func() { a.explainDelay(aside, c, id) })
	if t.Runtime == task.ACP {
		wg.Go(func() { a.attendApprovals(aside, c, id) })
	}
	var err error
	if a.json || t.Runner != task.RunnerProcess {
		t, err = c.Wait(ctx, string(id))
	} else {
		t, err = a.copyLog(ctx, c, string(id), api.LogQuery{Follow: true})
	}
	cancel()
	wg.Wait()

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
	return exitOf(t)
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

// canAsk reports whether a person is at the terminal. A job in the background
// would be stopped for reading it.
func (a *App) canAsk() bool {
	in, ok := terminal(a.Stdin)
	if _, visible := terminal(a.Stderr); !ok || !visible || enclosingTask() != "" {
		return false
	}
	foreground, err := unix.IoctlGetInt(in, unix.TIOCGPGRP)
	return err != nil || foreground == unix.Getpgrp()
}

// attendApprovals puts each of the task's permission requests to the person, or
// else says how to answer it.
func (a *App) attendApprovals(ctx context.Context, c *client.Client, id task.ID) {
	changed := make(chan struct{}, 1)
	go func() {
		_ = c.Events(ctx, api.EventQuery{Task: string(id), After: new(int64)}, func(e task.Event) error {
			if e.Kind == task.EventApprovalRequested || e.Kind == task.EventApprovalAnswered {
				ring(changed)
			}
			return nil
		})
	}()
	typed := sync.OnceValue(a.typedLines)
	var shown string          // the id of the request that is on the screen
	var answers <-chan string // nil unless that request is a question
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			t, err := c.Task(ctx, string(id))
			if err != nil || t.ApprovalID == shown {
				continue
			}
			if shown, answers = t.ApprovalID, nil; shown == "" {
				continue
			}
			if !a.canAsk() {
				a.note("task %[1]s is waiting for %[2]s\n  Answer with errand tasks approve %[1]s, or errand tasks deny %[1]s", id.Short(), plain.Line(t.WaitingFor))
				continue
			}
			answers = typed()
			fmt.Fprintf(a.Stderr, "\nThe agent asks for %s\nAllow it? [y/N] ", plain.Line(t.WaitingFor))
		case line, open := <-answers:
			answer := api.Answer{ApprovalID: shown, Decision: task.Denied}
			if word := strings.ToLower(strings.TrimSpace(line)); word == "y" || word == "yes" {
				answer.Decision = task.Approved
			}
			if answers = nil; !open {
				a.note("no answer; errand tasks approve %[1]s or errand tasks deny %[1]s still gives one", id.Short())
			} else if _, err := c.Answer(ctx, string(id), answer); err != nil && ctx.Err() == nil {
				a.note("%s", plain.Line(err.Error()))
			}
		}
	}
}

// typedLines reads standard input for the rest of the process's life.
func (a *App) typedLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(a.Stdin); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}

// ring leaves a signal in a channel of capacity one, unless it has one.
func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
