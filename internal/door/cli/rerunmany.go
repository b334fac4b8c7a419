package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// rerunMany reruns several tasks in one change, and prints the new ids or waits for the new tasks.
func (a *App) rerunMany(ctx context.Context, in api.RerunMany, wait bool) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	following := a.followContext(ctx, wait)
	stored, err := c.RerunMany(ctx, in)
	if err != nil {
		return err
	}
	list := changedTasks{Tasks: []task.Task{}}
	seen := map[task.ID]bool{}
	for _, result := range stored.Results {
		if result.Error != nil {
			list.Errors = append(list.Errors, result.Error)
		} else if !seen[result.Task.ID] {
			list.Tasks, seen[result.Task.ID] = append(list.Tasks, *result.Task), true
		}
	}
	list.Count = len(list.Tasks)
	failed := a.reportRefusals(in.Selection, list.Errors)
	if len(stored.Results) == 0 {
		a.note("no task matches that has ended and has not been rerun yet, so nothing was started")
	}
	switch {
	case wait:
		err = a.awaitAll(following, following, c, list.Tasks)
		if following.Err() != nil {
			a.note("stopped waiting; the work goes on")
			return exitCode(exitInterrupted)
		}
	case a.json:
		err = printJSON(a.Stdout, list)
	default:
		var ids strings.Builder
		for _, t := range list.Tasks {
			fmt.Fprintln(&ids, t.ID)
		}
		_, err = fmt.Fprint(a.Stdout, ids.String())
	}
	if err != nil {
		return err
	}
	return failed
}

// changedTasks is the JSON of a command that has changed or made several tasks.
type changedTasks struct {
	Count  int          `json:"count"`
	Tasks  []task.Task  `json:"tasks"`
	Errors []*api.Error `json:"errors,omitempty"`
}
