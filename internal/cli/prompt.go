package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/task"
)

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
	var shown string // the id of the request that is on the screen
	withdraw := func() {}
	defer func() { withdraw() }()
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		t, err := c.Task(ctx, string(id))
		if err != nil || t.ApprovalID == shown {
			continue
		}
		withdraw()
		switch shown = t.ApprovalID; {
		case shown == "":
		case a.canAsk():
			withdraw = inBackground(ctx, func(ctx context.Context) { a.ask(ctx, c, t) })
		default:
			a.note("task %s is waiting for %s\n  Answer with %s", id.Short(), plain.Line(t.WaitingFor), describe.HowToAnswer(t))
		}
	}
}

// inBackground starts run, and returns what stops it and waits for it.
func inBackground(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { run(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}

// ask puts the task's open request to the person, until ctx ends.
func (a *App) ask(ctx context.Context, c *client.Client, t task.Task) {
	fd, _ := terminal(a.Stdin)
	// A "y" that was meant for an earlier request must not allow this one unseen.
	discardInput(fd)
	fmt.Fprintf(a.Stderr, "\nThe agent asks for %s\nAllow it? [y/N] ", plain.Line(t.WaitingFor))
	line, err := readLine(ctx, fd)
	if err != nil {
		if fmt.Fprintln(a.Stderr); ctx.Err() == nil {
			a.note("no answer; you can still give one with %s", describe.HowToAnswer(t))
		}
		return
	}
	answer := api.Answer{ApprovalID: t.ApprovalID, Decision: task.Denied}
	if word := strings.ToLower(strings.TrimSpace(line)); word == "y" || word == "yes" {
		answer.Decision = task.Approved
	}
	if _, err := c.Answer(ctx, string(t.ID), answer); err != nil && ctx.Err() == nil {
		a.note("%s", plain.Line(err.Error()))
	}
}

// readLine reads a line from a terminal. A blocked read could not be called off,
// and would take the line that was meant for the next question.
func readLine(ctx context.Context, fd int) (string, error) {
	const glanceMs = 50
	for ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, glanceMs)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return "", err
		}
		if ready > 0 {
			line := make([]byte, 4096)
			n, _ := unix.Read(fd, line)
			if n <= 0 {
				return "", io.EOF
			}
			return string(line[:n]), nil
		}
	}
	return "", ctx.Err()
}
