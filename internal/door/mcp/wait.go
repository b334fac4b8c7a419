package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// progressEvery also keeps a client or a proxy from giving up on a quiet call.
const progressEvery = 5 * time.Second

type waitInput struct {
	TaskIDs     []string `json:"taskIds" doc:"From 1 to 50 ids."`
	Any         bool     `json:"any,omitempty" doc:"Answer once one of them has ended, rather than all."`
	WaitSeconds int      `json:"waitSeconds,omitempty" doc:"The longest to wait. The default is 50, and the most 3600; your client may allow less."`
}

type waited struct {
	Done  bool      `json:"done" doc:"False if the time ran out first."`
	Tasks []Outcome `json:"tasks"`
}

func (t tools) waitTasks(ctx context.Context, p progress, in waitInput) (waited, error) {
	wanted := len(in.TaskIDs)
	if wanted == 0 || wanted > maxRows {
		return waited{}, fmt.Errorf("taskIds must have from 1 to %d ids, not %d", maxRows, wanted)
	}
	if err := inRange("waitSeconds", in.WaitSeconds, maxWait); err != nil {
		return waited{}, err
	}
	if in.Any {
		wanted = 1
	}
	tasks, err := t.await(ctx, p, in.TaskIDs, wanted, time.Duration(cmp.Or(in.WaitSeconds, defaultWait))*time.Second)
	out := waited{Done: countEnded(tasks) >= wanted}
	for _, found := range tasks {
		out.Tasks = append(out.Tasks, outcomeOf(found, maxText/len(tasks)))
	}
	return out, err
}

// await returns the tasks as they stand once wanted of them have ended, or the time is up.
func (t tools) await(
	ctx context.Context, p progress, lookups []string, wanted int, patience time.Duration,
) ([]task.Task, error) {
	tasks := make([]task.Task, len(lookups))
	for i, lookup := range lookups {
		var err error
		if tasks[i], err = t.gateway.Task(ctx, lookup); err != nil {
			return nil, err
		}
	}
	type ending struct {
		index int
		task  task.Task
		err   error
	}
	endings := make(chan ending, len(tasks))
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	for i, active := range tasks {
		if active.Status.Active() {
			go func() {
				ended, err := t.gateway.Wait(waiting, string(active.ID))
				endings <- ending{i, ended, err}
			}()
		}
	}
	began, timeUp, tick := time.Now(), time.After(patience), time.Tick(progressEvery)
	for countEnded(tasks) < wanted {
		p.report(ctx, tasks, time.Since(began))
		select {
		case e := <-endings:
			tasks[e.index] = e.task
			if e.err != nil {
				return nil, e.err
			}
		case <-tick:
			if p.wanted() {
				_ = t.refresh(ctx, tasks) // If this error lasts, the calls to Wait report it.
			}
		case <-timeUp:
			return tasks, t.refresh(ctx, tasks)
		}
	}
	return tasks, t.refresh(ctx, tasks)
}

// refresh reads the tasks that were active again.
func (t tools) refresh(ctx context.Context, tasks []task.Task) error {
	for i, old := range tasks {
		if old.Status.Active() {
			now, err := t.gateway.Task(ctx, string(old.ID))
			if err != nil {
				return err
			}
			tasks[i] = now
		}
	}
	return nil
}

func countEnded(tasks []task.Task) (n int) {
	for _, t := range tasks {
		if !t.Status.Active() {
			n++
		}
	}
	return n
}

// progress tells a client that has asked for it how a wait is going.
type progress struct{ call *sdk.CallToolRequest }

func (p progress) wanted() bool { return p.call.Params.GetProgressToken() != nil }

// report counts in seconds, since the protocol wants a number that rises each time.
func (p progress) report(ctx context.Context, tasks []task.Task, elapsed time.Duration) {
	if !p.wanted() {
		return
	}
	message := describe.Notice(tasks[slices.IndexFunc(tasks, func(t task.Task) bool { return t.Status.Active() })])
	if len(tasks) > 1 {
		message = fmt.Sprintf("%d of %d have ended. %s", countEnded(tasks), len(tasks), message)
	}
	// A client that has gone ends the call through its context.
	_ = p.call.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
		ProgressToken: p.call.Params.GetProgressToken(), Progress: elapsed.Seconds(), Message: line(message),
	})
}
