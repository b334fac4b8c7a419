package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// canAsk reports whether a person is at the terminal. A job in the background
// would be stopped for reading it.
func (a *App) canAsk() bool {
	in, ok := terminal(a.Stdin)
	_, visible := terminal(a.Stderr)
	if !ok || !visible || enclosingTask() != "" {
		return false
	}
	foreground, err := unix.IoctlGetInt(in, unix.TIOCGPGRP)
	return err != nil || foreground == unix.Getpgrp()
}

// promptForApprovals prompts for each permission request of a task and its descendants. With no terminal, it says
// how to answer instead.
func (a *App) promptForApprovals(ctx context.Context, c *client.Client, id task.ID) {
	var shown task.Task // the one whose request is on the screen
	withdraw := func() {}
	defer func() { withdraw() }()
	for waiting := range awaitingApproval(ctx, c, func(t task.Task) bool { return t.ID == id }) {
		if slices.ContainsFunc(waiting,
			func(t task.Task) bool { return t.ID == shown.ID && t.ApprovalID == shown.ApprovalID }) {
			continue
		}
		withdraw()
		if len(waiting) == 0 {
			continue
		}
		t := waiting[0]
		shown = t
		if a.canAsk() {
			withdraw = inBackground(ctx, func(ctx context.Context) { a.ask(ctx, c, t) })
		} else {
			a.note("task %s is waiting for %s\n  Answer with %s", t.ID.Short(), describe.WaitingInFull(t),
				describe.HowToAnswer(t))
		}
	}
}

// awaitingApproval yields the tasks that wait for a person and are, or are below, one
// that matches. It yields at once and after each change, until ctx ends.
func awaitingApproval(ctx context.Context, c *client.Client, matches func(task.Task) bool) iter.Seq[[]task.Task] {
	return func(yield func([]task.Task) bool) {
		page, err := c.Approvals(ctx)
		if err != nil {
			return
		}
		changed := make(chan struct{}, 1)
		notifyOnce(changed)
		go func() {
			_ = c.Events(ctx, api.EventQuery{After: &page.LastEventID}, func(e task.Event) error {
				if e.Kind == task.EventApprovalRequested || e.Kind == task.EventApprovalAnswered {
					notifyOnce(changed)
				}
				return nil
			})
		}()
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			list, err := c.Approvals(ctx)
			if err != nil {
				continue
			}
			waiting := slices.DeleteFunc(list.Tasks, func(t task.Task) bool {
				for !matches(t) {
					if t.ParentTaskID == "" {
						return true
					}
					if t, err = c.Task(ctx, string(t.ParentTaskID)); err != nil {
						return true
					}
				}
				return false
			})
			if !yield(waiting) {
				return
			}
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

// ask prompts for the task's open request, until ctx ends.
func (a *App) ask(ctx context.Context, c *client.Client, t task.Task) {
	fd, _ := terminal(a.Stdin)
	// A "y" that was meant for an earlier request must not allow this one unseen.
	discardInput(fd)
	who := "The agent"
	if t.IsStep() {
		who = "Step " + plain.Line(t.Label)
	}
	fmt.Fprintf(a.Stderr, "\n%s asks for %s\nAllow it? [y/N] ", who, describe.WaitingInFull(t))
	line, err := readLine(ctx, fd)
	if err != nil {
		fmt.Fprintln(a.Stderr)
		if ctx.Err() == nil {
			a.note("no answer; you can still give one with %s", describe.HowToAnswer(t))
		}
		return
	}
	answer := api.Answer{ApprovalID: t.ApprovalID, Decision: task.Denied}
	word := strings.ToLower(strings.TrimSpace(line))
	if word == "y" || word == "yes" {
		answer.Decision = task.Approved
	}
	if _, err := c.Answer(ctx, string(t.ID), answer); err != nil && ctx.Err() == nil {
		a.note("%s", plain.Line(err.Error()))
	}
}

// readLine reads a line from a terminal. A blocked read could not be cancelled, and would take the line that was
// meant for the next question.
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
