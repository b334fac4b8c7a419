package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// stopTimeout is how long a cancel waits to see the work stop.
const stopTimeout = shim.KillAfter + 5*time.Second

func (a *App) cancelCommand() *cobra.Command {
	var in api.CancelMany
	var filters filterFlags
	cmd := &cobra.Command{
		Use:        "cancel [ID...]",
		SuggestFor: []string{"kill", "stop"},
		Short:      "Stop tasks, and all that they started",
		Long: `Stop tasks, with their processes and the tasks that they started. The work is
asked to stop, and killed after 5 seconds. The command returns when it has stopped.` + filterHelp,
		Example: `  errand cancel 3f2a 91bc
  errand cancel --status queued --label convert`,
		RunE: func(cmd *cobra.Command, args []string) error {
			sel, err := filters.selection(cmd, args)
			if err != nil {
				return err
			}
			in.IDs, in.Filter = sel.IDs, sel.Filter
			return a.cancel(cmd.Context(), in)
		},
	}
	cmd.Flags().StringVar(&in.Reason, "reason", "", "say why, in `TEXT` that becomes the task's error")
	a.addFilterFlags(cmd, &filters)
	return a.jsonFlag(cmd)
}

// cancel stores all the cancels, and then waits for the work to stop.
func (a *App) cancel(ctx context.Context, in api.CancelMany) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	stored, err := c.CancelMany(ctx, in)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if len(in.IDs) == 0 {
		return a.printCancelled(ctx, c, stored.Results)
	}
	var failed error
	for _, result := range stored.Results {
		if result.Error != nil {
			a.report(result.Error)
			failed = exitCode(1)
			continue
		}
		descendants := result.Cancelling.Descendants
		t := awaitStop(ctx, c, append(descendants, result.Cancelling.Task))
		if err := a.printChange(t, "%s", cancelOutcome(t, len(descendants))); err != nil {
			return err
		}
	}
	return failed
}

// printCancelled prints what a filter has cancelled, once that has stopped.
func (a *App) printCancelled(ctx context.Context, c *client.Client, results []api.CancelResult) error {
	list := changedTasks{Tasks: []task.Task{}}
	for _, result := range results { // A filter selects only active tasks, so none was refused.
		descendants := result.Cancelling.Descendants
		var t task.Task
		for _, stopping := range append(descendants, result.Cancelling.Task) {
			t = awaitStop(ctx, c, []task.Task{stopping})
			list.Tasks = append(list.Tasks, t)
		}
		if a.json {
			continue
		}
		if err := a.printLine("%s", cancelOutcome(t, len(descendants))); err != nil {
			return err
		}
	}
	list.Count = len(list.Tasks)
	if len(results) == 0 {
		a.note("no active task matches, so nothing was cancelled")
	}
	if a.json {
		return printJSON(a.Stdout, list)
	}
	return nil
}

// awaitStop waits for the work that errand itself runs, and returns the last task.
func awaitStop(ctx context.Context, c *client.Client, tasks []task.Task) (last task.Task) {
	for _, last = range tasks {
		if last.Status.Active() && last.IsProcess() {
			if ended, err := c.Wait(ctx, string(last.ID)); err == nil {
				last = ended
			}
		}
	}
	return last
}

func cancelOutcome(t task.Task, descendants int) string {
	name := fmt.Sprintf("task %s (%s)", t.ID.Short(), describe.Title(t, 60))
	if descendants > 0 && t.Status.Terminal() && t.Status != task.Cancelled {
		return fmt.Sprintf("Cancelled %s started by %s, which had ended.", plain.Count(descendants, "task", "tasks"),
			name)
	}
	if descendants > 0 {
		name += " and " + plain.Count(descendants, "task", "tasks") + " that it started"
	}
	switch {
	case t.Status == task.Cancelled:
		return "Cancelled " + name + "."
	case t.Status.Terminal():
		return "Too late to cancel. " + describe.Notice(t)
	case t.IsRemote():
		return "Asked " + name + " to stop. It runs elsewhere, and learns of this at its next report."
	}
	return "Asked " + name + " to stop. It has not stopped yet; errand keeps at it."
}

func (a *App) notifyCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "notify ID POLICY",
		Short: "Change what is sent about a task",
		Long: `Change what is sent about a task from now on: done_only sends its end,
state_changes also its start and its progress, and silent nothing.`,
		Args: requireArgs("a task id and a policy ("+describe.Choices(task.NotifyPolicies())+")", 2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			policy, err := input.Choose("the notify policy", task.NotifyPolicy(args[1]), task.NotifyPolicies()...)
			if err != nil {
				return err
			}
			return a.forEach(args[:1], func(c *client.Client, lookup string) error {
				t, err := c.SetNotify(cmd.Context(), lookup, api.SetNotify{Policy: policy})
				if err != nil {
					return err
				}
				if policy != task.Silent && (t.Origin == nil || t.IsImported()) {
					a.note("the task has no destination, so nothing will be sent")
				} else if policy != task.Silent && t.Status.Terminal() {
					a.note("the task has ended, so nothing new will be sent")
				}
				return a.printChange(t, "Updated %s notify policy to %s.", t.ID, t.Notify)
			})
		},
	})
}

func (a *App) answerCommand(name, short string, decision task.Decision) *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   name + " ID [REQUEST]",
		Short: short,
		Long: short + `. Without REQUEST, this answers the task's
oldest open request. With the number that show or a notice gave, it answers that
one or nothing, so a late answer cannot reach a request that you have not seen.`,
		Args: requireArgs("a task id, and perhaps the number of a request", 1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			c, err := a.client()
			if err != nil {
				return err
			}
			t, err := c.Task(ctx, args[0])
			if err != nil {
				return err
			}
			answer := api.Answer{ApprovalID: t.ApprovalID, Decision: decision}
			if len(args) == 2 {
				answer.ApprovalID = args[1]
			}
			answered, err := c.Answer(ctx, string(t.ID), answer)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a.Stdout, answered)
			}
			a.printf("Task %s, %s: %s\n", t.ID.Short(), answered.Decision, describe.Permission(answered.Title))
			t = latest(ctx, c, t)
			if t.ApprovalID != "" {
				a.note("the task is now %s", describe.Why(t, 300))
			}
			return nil
		},
	})
}

func (a *App) resendCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:     "resend ID...",
		Aliases: []string{"retry"},
		Short:   "Send an undelivered result again, without running anything",
		Long: `Send the notice of a task's result again, if it was not delivered. This runs
nothing. To run the work again, use errand rerun. To have errand do that by itself
after a failure, start the work with --retry.`,
		Args: someTasks,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.forEach(args, func(c *client.Client, lookup string) error {
				t, err := c.Redeliver(cmd.Context(), lookup)
				if err != nil {
					return err
				}
				return a.printChange(t, "Sending the result of task %s again.", t.ID.Short())
			})
		},
	})
}

func (a *App) dismissCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "dismiss ID...",
		Short: "Accept a failure, or that a result was not delivered",
		Long: `Accept that a task failed, timed out or was lost, or that its result was not
delivered. Its record stays, and status and the audit stop reporting it. For a
flow or a batch, this covers the failures in it.`,
		Args: someTasks,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.forEach(args, func(c *client.Client, lookup string) error {
				t, err := c.Dismiss(cmd.Context(), lookup)
				if err != nil {
					return err
				}
				return a.printChange(t, "Dismissed task %s.", t.ID.Short())
			})
		},
	})
}
