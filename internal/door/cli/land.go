package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

const commitUsage = "act only if the work is still this `COMMIT`, as review --json shows it"

func (a *App) landCommand() *cobra.Command {
	var in api.Land
	var wait bool
	cmd := &cobra.Command{
		Use:   "land ID...",
		Short: "Merge tasks' changes into the branch that they came from",
		Long: `Make a task for each ID that rebases its work on the branch that it came from,
runs its check there, and fast-forwards that branch. Print the new tasks' ids.

A conflict or a failed check leaves the branch alone, and goes back to the agent.
Land the task again when that has ended. Uncommitted edits are never overwritten.`,
		Example: `  errand tasks land --wait 3f2a 91bc
  errand tasks land --pr 3f2a`,
		Args: someTasks,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && (in.Commit != "" || in.Message != "") {
				return usage(cmd, "--commit and --message are for one task at a time")
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			in.Env, in.UseDefaultDestination = callerEnv(), true
			return a.land(cmd.Context(), c, args, in, wait)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&wait, "wait", false, "wait for the landings, and exit with 1 if any fails")
	flags.BoolVar(&in.Force, "force", false, "land the work of a task that did not succeed; the check still runs")
	flags.BoolVar(&in.PullRequest, "pr", false, "push the work and open a draft pull request with gh instead")
	flags.Var(textFlag(&in.Onto), "onto", "land on this `BRANCH` instead")
	flags.VarP(textFlag(&in.Message), "message", "m", "the commit's `MESSAGE` (default made from the task)")
	flags.Var(textFlag(&in.Commit), "commit", commitUsage)
	return a.jsonFlag(cmd)
}

// land starts a landing for each task that can have one, and reports each that cannot.
func (a *App) land(ctx context.Context, c *client.Client, lookups []string, in api.Land, wait bool) error {
	landings := []task.Task{}
	refused, err := a.eachWorktree(ctx, c, lookups, func(lookup string) error {
		t, err := c.Land(ctx, lookup, in)
		if err == nil {
			landings = append(landings, t)
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case wait:
		err = a.awaitAll(ctx, ctx, c, landings)
	case a.json:
		err = printJSON(a.Stdout, api.TaskList{Count: len(landings), Tasks: landings})
	default:
		for _, t := range landings {
			a.printf("%s\n", t.ID)
		}
	}
	if refused && err == nil {
		return exitCode(1)
	}
	return err
}

// eachWorktree acts on several tasks' worktrees, once it knows that no id is mistyped. One's refusal
// does not stop the others. With a single id, the refusal is returned as the error.
func (a *App) eachWorktree(
	ctx context.Context, c *client.Client, lookups []string, act func(lookup string) error,
) (refused bool, err error) {
	if len(lookups) == 1 {
		return false, act(lookups[0])
	}
	for _, lookup := range lookups {
		if _, err := c.Worktree(ctx, lookup); err != nil {
			return false, err
		}
	}
	for _, lookup := range lookups {
		if err := act(lookup); err != nil {
			refused = true
			a.noteError(err)
		}
	}
	return refused, nil
}

func (a *App) discardCommand() *cobra.Command {
	var in api.Discard
	cmd := &cobra.Command{
		Use:   "discard ID...",
		Short: "Remove tasks' checkouts and branches",
		Long:  "Remove tasks' checkouts and branches. For 30 days, errand worktrees restore\nbrings one back.",
		Args:  someTasks,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && in.Commit != "" {
				return usage(cmd, "--commit is for one task at a time")
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			done := api.WorktreeList{Worktrees: []api.WorktreeInfo{}}
			refused, err := a.eachWorktree(cmd.Context(), c, args, func(lookup string) error {
				w, err := c.DiscardWorktree(cmd.Context(), lookup, in)
				if err != nil {
					return err
				}
				done.Worktrees = append(done.Worktrees, w)
				if !a.json {
					a.printf(
						"Discarded the work of task %s. Until %s, errand worktrees restore %[1]s brings it back.\n",
						w.Name, w.RestorableUntil.Time().Format("2 January"))
				}
				return nil
			})
			if err == nil && a.json {
				err = printJSON(a.Stdout, done)
			}
			if err == nil && refused {
				return exitCode(1)
			}
			return err
		},
	}
	cmd.Flags().Var(textFlag(&in.Commit), "commit", commitUsage)
	return a.jsonFlag(cmd)
}
