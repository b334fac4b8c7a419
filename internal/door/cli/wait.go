package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// lookupTimeout is how long a gateway gets to start and answer when time is short.
const lookupTimeout = 3 * time.Second

func (a *App) waitCommand() *cobra.Command {
	var timeout durationFlag
	cmd := &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait for tasks to end",
		Long: `Wait for tasks to end. The exit code is 0 if all succeeded, 1 if any did not, and
124 if --timeout ran out first, which leaves the tasks running.`,
		Args: someTasks,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			return a.wait(cmd.Context(), c, args, time.Duration(timeout))
		},
	}
	cmd.Flags().Var(&timeout, "timeout", "give up after this long, such as 90s or 2h")
	return a.jsonFlag(cmd)
}

func (a *App) wait(ctx context.Context, c *client.Client, lookups []string, timeout time.Duration) error {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
		// Looking at the tasks may take a little longer than a very short timeout.
		ctx, cancel = context.WithTimeout(ctx, timeout+lookupTimeout)
		defer cancel()
	}
	// A mistyped id should show now, not after the tasks before it have ended.
	tasks := make([]task.Task, len(lookups))
	for i, lookup := range lookups {
		var err error
		if tasks[i], err = c.Task(ctx, lookup); errors.Is(err, context.DeadlineExceeded) {
			a.note("gave up waiting after %s; the gateway does not answer", plain.Duration(timeout))
			return exitCode(exitTimeout)
		} else if err != nil {
			return err
		}
	}
	code := 0
	for i, t := range tasks {
		if t.Status.Active() {
			var err error
			if tasks[i], err = c.Wait(limited, string(t.ID)); errors.Is(err, context.DeadlineExceeded) {
				tasks[i], err = latest(ctx, c, t), nil
			}
			if err != nil {
				return err
			}
		}
		t := tasks[i]
		switch {
		case t.Status.Active():
			code = exitTimeout
		case t.Status != task.Succeeded:
			code = max(code, 1)
		}
		if !a.json {
			a.printf("%s\n", describe.Notice(tasks[i]))
		}
	}
	if code == exitTimeout {
		a.note("gave up waiting after %s; the work goes on", plain.Duration(timeout))
	}
	if a.json {
		if err := printJSON(a.Stdout, taskList{len(tasks), tasks}); err != nil {
			return err
		}
	}
	return exitCode(code)
}

type taskList struct {
	Count int         `json:"count"`
	Tasks []task.Task `json:"tasks"`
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
