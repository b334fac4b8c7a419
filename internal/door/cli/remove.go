package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) removeCommand() *cobra.Command {
	var filters filterFlags
	cmd := &cobra.Command{
		Use:        "rm [ID...]",
		SuggestFor: []string{"clean", "prune"},
		Short:      "Delete ended tasks, with their logs",
		Long: `Delete ended tasks for good, with their logs and files. A flow's steps go with
it, and the id of a batch takes all of its tasks. A task stays if it is active,
if its result is still being delivered, or if another task or a flow needs it.
A filter also leaves a task whose result was never delivered. The others are
deleted all the same. The exit code is 1 only if a task that was named by its id
stays.` + filterHelp,
		Example: `  errand rm 3f2a 91bc
  errand rm --status succeeded --until 1d`,
		RunE: func(cmd *cobra.Command, args []string) error {
			sel, err := filters.selection(cmd, args)
			if err != nil {
				return err
			}
			return a.remove(cmd.Context(), sel)
		},
	}
	a.addFilterFlags(cmd, &filters)
	return a.jsonFlag(cmd)
}

func (a *App) remove(ctx context.Context, sel api.Selection) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	stored, err := c.RemoveMany(ctx, api.RemoveMany{Selection: sel})
	if err != nil {
		return err
	}
	removed, seen := []task.ID{}, map[task.ID]bool{}
	var refusals, kept []*api.Error
	for _, result := range stored.Results {
		switch {
		case result.Error != nil && result.Error.Code == api.CodeConflict && len(sel.IDs) == 0:
			kept = append(kept, result.Error) // A filter asks only for what can go.
		case result.Error != nil:
			refusals = append(refusals, result.Error)
		case !seen[result.TaskID]:
			removed, seen[result.TaskID] = append(removed, result.TaskID), true
		}
		removed = append(removed, result.PartIDs...)
	}
	failed := a.reportRefusals(sel, refusals)
	switch {
	case a.json:
		err = printJSON(a.Stdout, struct {
			Count   int          `json:"count"`
			TaskIDs []task.ID    `json:"taskIds"`
			Errors  []*api.Error `json:"errors,omitempty"`
			Kept    []*api.Error `json:"kept,omitempty"`
		}{len(removed), removed, refusals, kept})
	case len(removed) == 1:
		err = a.printLine("Removed task %s.", removed[0].Short())
	case len(removed) > 1:
		err = a.printLine("Removed %s.", plain.Count(len(removed), "task", "tasks"))
	case failed == nil && len(kept) == 0:
		a.note("no task matches, so nothing was removed")
	}
	if err != nil {
		return err
	}
	a.noteKept(kept)
	return failed
}

// noteKept sums up, in one line, the tasks that a filter selected and that must stay.
func (a *App) noteKept(reasons []*api.Error) {
	switch {
	case len(reasons) == 1:
		a.note("kept 1 task: %s", plain.Line(reasons[0].Message))
	case len(reasons) > 1:
		a.note("kept %d tasks that are active, needed or undelivered (--json lists them); for one, %s",
			len(reasons), plain.Line(reasons[0].Message))
	}
}
