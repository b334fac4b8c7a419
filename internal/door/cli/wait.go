package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// lookupTimeout is how long a gateway gets to start and answer when time is short.
const lookupTimeout = 3 * time.Second

func (a *App) waitCommand() *cobra.Command {
	var timeout durationFlag
	var filters filterFlags
	cmd := &cobra.Command{
		Use:   "wait [ID...]",
		Short: "Wait for tasks to end",
		Long: `Wait for tasks to end. The exit code is 0 if all succeeded, 1 if any did not, and
124 if --timeout ran out first, which leaves the tasks running.` + filterHelp + `
Filters take the tasks that match now, ended ones too. A task that was rerun
counts by its rerun, and one that was dismissed not at all.`,
		Example: `  errand wait 3f2a 91bc
  errand wait --label convert --since 1h --timeout 2h`,
		RunE: func(cmd *cobra.Command, args []string) error {
			sel, err := filters.selection(cmd, args)
			if err != nil {
				return err
			}
			return a.wait(cmd.Context(), sel, time.Duration(timeout))
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "give up after this long, such as 90s or 2h")
	a.addFilterFlags(cmd, &filters)
	return a.jsonFlag(cmd)
}

func (a *App) wait(ctx context.Context, sel api.Selection, timeout time.Duration) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	began := time.Now()
	if timeout > 0 {
		// Looking at the tasks may take a little longer than a very short timeout.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, began.Add(timeout+lookupTimeout))
		defer cancel()
	}
	// A mistyped id should show now, not after the tasks before it have ended.
	found, err := c.FindMany(ctx, sel)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		a.note("gave up waiting after %s; the gateway does not answer", plain.Duration(timeout))
		return exitCode(exitTimeout)
	case err != nil:
		return err
	case found.Count == 0:
		a.note("no task matches, so there is nothing to wait for")
	}
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithDeadline(ctx, began.Add(timeout))
		defer cancel()
	}
	err = a.awaitAll(ctx, limited, c, found.Tasks)
	if errors.Is(err, exitCode(exitTimeout)) {
		a.note("gave up waiting after %s; the work goes on", plain.Duration(timeout))
	}
	return err
}

// awaitAll prints each task once it has ended, or as it stands when limited runs out. It fails unless all
// have succeeded.
func (a *App) awaitAll(ctx, limited context.Context, c *client.Client, tasks []task.Task) error {
	code := 0
	awaited := []task.Task{}
	for _, t := range tasks {
		if t.Status.Active() {
			ended, err := c.Wait(limited, string(t.ID))
			switch {
			case errors.Is(err, context.DeadlineExceeded):
				ended = latest(ctx, c, t)
			case api.WasDiscarded(t, err):
				continue
			case err != nil:
				return err
			}
			t = ended
		}
		switch {
		case t.Status.Active():
			code = exitTimeout
		case t.Status != task.Succeeded:
			code = max(code, 1)
		}
		awaited = append(awaited, t)
		if a.json {
			continue
		}
		a.printf("%s\n", describe.Notice(t))
		if t.Note != "" && !t.IsLanding() { // A landing's notice has its note.
			a.note("task %s: %s", t.ID.Short(), plain.Line(t.Note))
		}
	}
	if a.json {
		if err := printJSON(a.Stdout, api.TaskList{Count: len(awaited), Tasks: awaited}); err != nil {
			return err
		}
	}
	if code != 0 {
		return exitCode(code)
	}
	return nil
}

// latest returns the task as it stands, or as it was if that cannot be had quickly.
func latest(ctx context.Context, c *client.Client, t task.Task) task.Task {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if now, err := c.Task(ctx, string(t.ID)); err == nil {
		return now
	}
	return t
}
