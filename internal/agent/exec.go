package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

const (
	// foreground is how long a command runs before it is left to the background.
	foreground     = 10 * time.Second
	commandTimeout = 30 * time.Minute
	// maxToolCalls bounds a session's active commands and media jobs, which wait for no slot.
	maxToolCalls = 64
)

func execTool() Tool {
	return NewTool("exec",
		"Run a shell command. After 10 seconds it goes on as a background task, whose outcome comes as a task event.",
		exec).waiting()
}

type execArgs struct {
	Command    string   `json:"command"`
	Dir        string   `json:"workdir,omitempty"`
	Background bool     `json:"background,omitempty" doc:"Return at once."`
	Timeout    float64  `json:"timeout,omitempty" doc:"In seconds; default 1800."`
	YieldMs    *float64 `json:"yieldMs,omitempty" hidden:"true"`
}

// shell returns the request for a command line.
func shell(line, dir string, timeout time.Duration) task.Request {
	// The line break makes even one word go through a shell.
	return task.Request{
		Command:   []task.OSString{task.OSString(line + "\n")},
		Dir:       task.OSString(dir),
		TimeoutMs: timeout.Milliseconds(),
	}
}

func exec(ctx context.Context, c *Call, a execArgs) (Result, error) {
	dir := c.within(a.Dir)
	timeout := cmp.Or(seconds(a.Timeout), commandTimeout)
	request := shell(a.Command, dir, timeout)
	if a.Dir != "" && c.IsConfined() {
		// The sandbox is for the turn's own directory, and only inside it is the model's choice safe.
		request = shell(describe.ShellLine([]string{"cd", dir})+" || exit\n"+a.Command, c.dir(), timeout)
	}
	approval, err := c.permitProcess(&request, fmt.Sprintf("run in %s: %s", dir, a.Command))
	if err = cmp.Or(required("command", a.Command), err, os.MkdirAll(c.workspace, 0o700)); err != nil {
		return Result{}, err
	}
	if err := c.checkLimit(ctx, maxToolCalls, "commands and media jobs", task.Task.IsToolCall); err != nil {
		return Result{}, err
	}
	command, err := c.Start(ctx, TaskSpec{
		Kind:     task.KindExec,
		Approval: approval,
		Request:  request,
	})
	if err != nil {
		return Result{}, err
	}
	foregroundTime := foreground
	if a.YieldMs != nil {
		foregroundTime = min(seconds(*a.YieldMs/1000), 2*time.Minute)
	}
	if !a.Background {
		command, err = c.await(ctx, command.ID, func(t task.Task) task.Time {
			if t.StartedAt == 0 {
				return 0
			}
			return t.StartedAt.Add(foregroundTime)
		})
	}
	if err != nil {
		return Result{}, err
	}
	if command.Status.Active() {
		return JSON(accepted{
			Status: string(command.Status), TaskID: command.ID, RunID: command.RunID,
			Note: "It goes on in the background, and its outcome will come as a task event. To wait for it, call " +
				yieldTool + ".",
		})
	}

	outcome := "exit code 0"
	if command.Status != task.Succeeded {
		outcome = describe.Join(describe.Status(command.Status), command.Error)
	}
	result := Result{
		Text:   strings.TrimSpace(command.Result() + "\n\n[" + outcome + "]"),
		Failed: command.Status != task.Succeeded,
	}
	result.effects.Reported = []task.ID{command.ID}
	if approval == "" && !a.Background {
		// It was never background work, and the transcript is its record.
		result.afterStore = func() { c.discard(command.ID) }
	}
	return result, nil
}

// discard deletes the task of a command whose outcome is in the transcript.
func (t *turn) discard(command task.ID) {
	if err := t.Work.Discard(t.ctx, command); err != nil {
		t.Log.Warn("cannot delete a finished command's task; it stays until its retention is over", "task",
			command, "error", err)
	}
}
