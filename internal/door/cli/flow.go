package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

var oneFlow = requireArgs("one flow id or owner key", 1, 1)

func (a *App) flowCommand() *cobra.Command {
	cmd := a.flowListCommand()
	cmd.Use, cmd.Short = "flow", "Run steps that depend on each other, from a file"
	cmd.Long = `A flow is a set of steps that depend on each other, usually written in a file.
On its own, flow is flow list.

The list calls a flow managed if a file or a program steers it, and mirrored if it
only follows one agent's task. An ID is a flow's id, the start of one, or the key
of the session that owns the flow.`
	cmd.AddCommand(a.flowListCommand(), a.flowShowCommand(), a.flowRunCommand(), a.flowResumeCommand(),
		a.flowCancelCommand(), a.flowCheckCommand())
	return cmd
}

func (a *App) flowListCommand() *cobra.Command {
	var status task.FlowStatus
	limit := countFlag{least: 1}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List flows, newest first",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.reader(cmd.Context())
			if err != nil {
				return err
			}
			list := paged(cmd.Context(), limit.n,
				func(ctx context.Context, size int, cursor string) ([]api.Flow, string, error) {
					page, err := r.Flows(ctx, api.FlowQuery{Status: status, Limit: size, Cursor: cursor})
					return page.Flows, page.NextCursor, err
				})
			if a.json {
				return printJSONList(a.Stdout, struct {
					Status *task.FlowStatus `json:"status"`
				}{ifSet(status)}, "flows", list)
			}
			return printPages(a, a.flowTable(), list, "No flows.")
		},
	}
	cmd.Flags().Var(choice(&status, "STATUS", task.FlowStatuses()...), "status",
		"only "+describe.Choices(task.FlowStatuses()))
	cmd.Flags().Var(&limit, "limit", "only the newest N")
	return a.jsonFlag(cmd)
}

func (a *App) flowTable() *table[api.Flow] {
	return &table[api.Flow]{
		screen: a.screen(), lastTitle: "Goal",
		last: func(f api.Flow, width int) string { return plain.Fit(f.Goal, width) },
		columns: []column[api.Flow]{
			{title: "Flow", text: func(f api.Flow) string { return f.ID.Short() }},
			{title: "Mode", text: func(f api.Flow) string { return string(f.Mode) }, minRoom: 20},
			{
				title: "Status",
				text:  func(f api.Flow) string { return string(f.Status) },
				style: func(f api.Flow) style { return styleOf(f.Status) },
			},
			{title: "Rev", text: func(f api.Flow) string { return strconv.FormatInt(f.Revision, 10) }, minRoom: 30},
			{title: "Controller", text: func(f api.Flow) string { return f.ControllerID }, maxWidth: 24, minRoom: 31},
			{title: "Tasks", text: taskCount, minRoom: 15},
		},
	}
}

func taskCount(f api.Flow) string {
	return fmt.Sprintf("%d active of %d", f.TaskSummary.Active, f.TaskSummary.Total)
}

func (a *App) flowShowCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "show ID",
		Short: "Show a flow and its tasks",
		Args:  oneFlow,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.Flow, error) { return r.Flow(ctx, args[0]) }, a.printFlow)
		},
	})
}

func (a *App) printFlow(f api.Flow) error {
	r, now := record{a.Stdout, a.screen()}, a.now()
	r.add("flowId", string(f.ID))
	r.add("goal", f.Goal)
	r.add("params", variableLines(f.Params))
	r.addStyled("status", string(f.Status), styleOf(f.Status))
	r.add("currentStep", f.CurrentStep)
	r.add("blockedTaskId", string(f.BlockedTaskID))
	r.add("blockedSummary", f.BlockedSummary)
	if string(f.Wait) != "null" {
		r.add("waitJson", string(f.Wait))
	}
	r.add("stateJson", string(f.State))
	r.add("syncMode", string(f.Mode))
	r.add("controllerId", f.ControllerID)
	r.add("revision", strconv.FormatInt(f.Revision, 10))
	r.add("owner", f.OwnerKey)
	r.add("notify", string(f.Notify))
	r.add("destination", destination(f.Origin))
	own := f.Own
	if own != nil {
		r.addStyled("delivery", describe.Join(string(own.Delivery), own.DeliveryError), styleOf(own.Delivery))
		r.addStyled("error", own.Error, red)
	}
	r.add("createdAt", when(f.CreatedAt, now))
	r.add("updatedAt", when(f.UpdatedAt, now))
	r.add("cancelRequestedAt", when(f.CancelRequestedAt, now))
	r.add("endedAt", when(f.EndedAt, now))
	r.add("importNotes", f.ImportNotes)
	r.add("tasks", taskCount(f))
	var outputs []string
	for _, step := range f.Steps {
		if step.Task != nil && len(step.Task.Outputs) > 0 {
			outputs = append(outputs, plain.Fit(step.ID+": "+variableLines(step.Task.Outputs), unboundedText))
		}
	}
	r.add("outputs", strings.Join(outputs, "\n"))
	if len(f.Tasks)+len(f.Steps) == 0 {
		return nil
	}
	a.printf("\n")
	if f.Steps != nil {
		return a.printSteps(f)
	}
	return a.taskTable().print(a.Stdout, f.Tasks)
}

// variableLines returns a line for each variable.
func variableLines(values map[string]string) string {
	lines := variable.Entries(values)
	for i, line := range lines {
		lines[i] = plain.Fit(line, unboundedText)
	}
	return strings.Join(lines, "\n")
}

func (a *App) flowCancelCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "cancel ID",
		Short: "Cancel a flow and its tasks",
		Long: `Cancel a flow and its tasks. The cancel survives a restart, and no new task can
join the flow. Steps with when = "finally" still run; a second cancel stops them.`,
		Args: oneFlow,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.client()
			if err != nil {
				return err
			}
			f, err := c.CancelFlow(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), stopTimeout)
			defer cancel()
			awaitStop(ctx, c, slices.DeleteFunc(f.Tasks, func(t task.Task) bool { return t.CancelRequestedAt == 0 }))
			if f, err = c.Flow(cmd.Context(), string(f.ID)); err != nil {
				return err
			}
			name := plain.Line(fmt.Sprintf("%s (%s)", f.ID.Short(), plain.Fit(f.Goal, 60)))
			switch {
			case a.json:
				return printJSON(a.Stdout, f)
			case f.Status == task.FlowCancelled:
				a.printf("Cancelled flow %s.\n", name)
			case f.Finished():
				a.printf("Flow %s has ended (%s). Any task of it that was still active is cancelled.\n", name, f.Status)
			case slices.ContainsFunc(f.Steps, isPendingCleanup):
				a.printf("Asked flow %s to stop. It ends after its clean-up; cancel again to stop that too.\n", name)
			default:
				a.printf("Asked flow %s to stop. It ends with its %s.\n", name,
					plain.Count(f.TaskSummary.Active, "active task", "active tasks"))
			}
			return nil
		},
	})
}

func isPendingCleanup(s task.Step) bool {
	return s.When == task.WhenFinally && s.Task != nil && s.Task.Status.Active() && s.Task.CancelRequestedAt == 0
}
