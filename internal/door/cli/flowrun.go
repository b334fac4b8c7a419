package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) addFlowFlags(cmd *cobra.Command, f *startFlags, dirDefault string) {
	a.addStartFlags(cmd, f, dirDefault)
	cmd.Flags().Lookup("wait").Usage = "show the steps as they go, and exit 0 only if the flow succeeds"
}

func (a *App) flowRunCommand() *cobra.Command {
	var f startFlags
	var params paramFlag
	var confinement task.Confinement
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a flow file",
		Long: `Run the steps of a flow file, in this directory and environment, and print the
flow's id. Each step is a task, and starts once the steps that it needs have ended.`,
		Example: `  errand tasks flow run nightly.toml --wait

  # nightly.toml
  goal = "Fix the nightly build"

  [[step]]
  id = "test"
  run = "make test"

  [[step]]
  id = "fix"
  needs = ["test"]
  when = "failure"
  acp = "codex"
  prompt = "Make the tests pass."
  check = "make test"`,
		Args: requireArgs("one flow file", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			in := api.RunFlow{File: args[0], Params: params, Umask: new(callerUmask()), Confinement: confinement}
			if in.Source, err = readFlowToRun(in.File, params); err != nil {
				return err
			}
			if in.Dir, err = workDir(f.dir); err != nil {
				return err
			}
			in.Env = f.env.applyTo(callerEnv())
			return a.startFlow(cmd.Context(), f, in, (*client.Client).RunFlow)
		},
	}
	a.addFlowFlags(cmd, &f, "the current directory")
	params.addTo(cmd)
	addSandboxFlags(cmd, &confinement)
	return cmd
}

func (a *App) flowResumeCommand() *cobra.Command {
	var f repeatFlags
	var params paramFlag
	cmd := &cobra.Command{
		Use:   "resume ID [FILE]",
		Short: "Run a flow again, reusing the steps that succeeded",
		Long: `Start a follow-up of a flow that has ended, in the same directory and environment,
and print its id. A step is reused if it succeeded and so did all that it needs.
A flow is resumed only once. If the follow-up fails too, resume that.

The steps are those that the flow was run with. Give a FILE to use a corrected
one; a step that differs there is run again. The flow keeps its parameters.
If --param or the FILE changes one, every step runs again.`,
		Args: requireArgs("a flow id, and perhaps a corrected file", 1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			in := api.RunFlow{Params: params}
			if len(args) == 2 {
				in.File = args[1]
				in.Source, _, err = readFlow(in.File)
			}
			if err == nil && f.dir != "" {
				in.Dir, err = workDir(f.dir)
			}
			if err != nil {
				return err
			}
			in.Env, in.ReplaceEnv = f.envChanges()
			return a.startFlow(cmd.Context(), f.startFlags, in,
				func(c *client.Client, ctx context.Context, in api.RunFlow) (api.Flow, error) {
					return c.FollowUpFlow(ctx, args[0], in)
				})
		},
	}
	a.addFlowFlags(cmd, &f.startFlags, "the earlier flow's")
	addCurrentEnvFlag(cmd, &f)
	params.addTo(cmd)
	return cmd
}

// readFlow returns a flow file's text once it is known to be good, so that a mistake
// starts no gateway.
func readFlow(path string) (source string, file *flowfile.File, err error) {
	source, err = flowfile.Read(path)
	if err == nil {
		file, err = flowfile.Parse(path, source)
	}
	return source, file, err
}

// readFlowToRun is readFlow that checks the values of the parameters too.
func readFlowToRun(path string, params map[string]string) (string, error) {
	source, file, err := readFlow(path)
	if err == nil {
		_, err = file.AllParams(params)
	}
	return source, err
}

func (a *App) startFlow(ctx context.Context, f startFlags, in api.RunFlow, start func(
	*client.Client, context.Context, api.RunFlow,
) (api.Flow, error)) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	following := a.followContext(ctx, f.wait)
	in.Common, in.PassEnv = f.Common, f.env.names
	in.TaskID, in.UseDefaultDestination = task.ID(uuid.NewString()), true
	flow, err := start(c, ctx, in)
	if err != nil {
		return err
	}
	if flow.ID != task.FlowID(in.TaskID) {
		a.note("flow %s has this key already, so nothing new was started", flow.ID.Short())
	}
	if flow.Own != nil && flow.Own.IsHeldBack() {
		a.note("flow %s waits for %s", flow.ID.Short(), plain.Line(flow.Own.WaitingFor))
	}
	if !a.json {
		a.printf("%s\n", flow.ID)
	}
	if f.wait {
		flow, err = a.followFlow(following, c, flow)
	}
	switch {
	case err != nil && following.Err() != nil:
		a.note("detached; flow %[1]s goes on.\n  To see it:   errand tasks flow show %[1]s\n  To stop it: "+
			" errand tasks flow cancel %[1]s", flow.ID.Short())
		return exitCode(exitInterrupted)
	case err != nil:
		return fmt.Errorf("flow %s goes on, but cannot be followed: %w", flow.ID.Short(), err)
	case a.json:
		err = printJSON(a.Stdout, flow)
	case f.wait:
		a.printf("Flow %s (%s) %s after %s. %s.\n", flow.ID.Short(), plain.Fit(flow.Goal, 80), flow.Status,
			plain.Duration(flow.EndedAt.Sub(flow.CreatedAt)), describe.StepCounts(flow.Steps))
	}
	if err != nil || !f.wait || flow.Status == task.FlowSucceeded {
		return err
	}
	if !a.json {
		a.printNextCommands(flow)
	}
	return exitCode(1)
}

// followFlow prints each change of a step until the flow has ended, and returns the flow then.
func (a *App) followFlow(ctx context.Context, c *client.Client, flow api.Flow) (api.Flow, error) {
	id := string(flow.ID)
	defer inBackground(ctx, func(ctx context.Context) { a.promptForApprovals(ctx, c, task.ID(id)) })()
	page, err := c.Approvals(ctx) // Only for its event id, from which to follow.
	if err != nil {
		return flow, err
	}
	changed, ended := make(chan struct{}, 1), make(chan error, 1)
	defer inBackground(ctx, func(ctx context.Context) {
		_ = c.Events(ctx, api.EventQuery{After: &page.LastEventID}, func(e task.Event) error {
			if e.Kind != task.EventProgress {
				notifyOnce(changed)
			}
			return nil
		})
	})()
	defer inBackground(ctx, func(ctx context.Context) {
		_, err := c.Wait(ctx, id)
		ended <- err
	})()
	shown := map[string]string{}
	for {
		now, err := c.Flow(ctx, id)
		if err != nil {
			return flow, err
		}
		flow = now
		if !a.json {
			a.printChanges(flow.Steps, shown)
		}
		if flow.Finished() {
			return flow, nil
		}
		select {
		case <-changed:
			time.Sleep(redrawGap)
		case err := <-ended:
			if err != nil {
				return flow, err
			}
		}
	}
}

// printChanges prints a line for each step whose state is not the one that was last shown.
func (a *App) printChanges(steps []task.Step, shown map[string]string) {
	s, width := a.screen(), 0
	for _, step := range steps {
		width = max(width, len(step.ID))
	}
	for _, step := range steps {
		state := describe.StepState(step)
		t := step.Task
		if state == "pending" || t == nil || shown[step.ID] == fmt.Sprint(state, t.Attempt) {
			continue
		}
		shown[step.ID] = fmt.Sprint(state, step.Task.Attempt)
		line := fmt.Sprintf("%s %-*s  %s", stepMark(state), width, step.ID, describe.StepWord(step))
		took := describe.Took(*step.Task, a.now())
		if step.Task.Status.Terminal() && took != "" && !step.Reused {
			line += " after " + took
		}
		room := unboundedText
		if s.width > 0 {
			room = max(s.width-len(line), 20)
		}
		a.printf("%s\n", describe.Join(s.paint(line, styleOf(state)), describe.StepWhy(step, room)))
	}
}

func stepMark(state string) string {
	switch state {
	case "succeeded", "reused":
		return "✓"
	case "running":
		return "●"
	case "waiting":
		return "?"
	case "pending", "queued":
		return "○"
	case "skipped", "pruned":
		return "-"
	}
	return "✗"
}

func stepIndent(depth int) string {
	const deepest = 6 // A long chain would push the names off the screen.
	return strings.Repeat("·", min(depth, deepest))
}

// printSteps draws a flow's steps, each below those that it needs.
func (a *App) printSteps(f api.Flow) error {
	depth := map[string]int{}
	for _, s := range f.Steps {
		for _, id := range s.Needs {
			depth[s.ID] = max(depth[s.ID], depth[id]+1)
		}
	}
	ofTask := func(text func(task.Task) string) func(task.Step) string {
		return func(s task.Step) string {
			if s.Task == nil {
				return ""
			}
			return text(*s.Task)
		}
	}
	t := table[task.Step]{
		screen: a.screen(), lastTitle: "Detail", last: describe.StepWhy,
		columns: []column[task.Step]{
			{title: "Step", maxWidth: 50, text: func(s task.Step) string {
				return strings.TrimSpace(stepMark(describe.StepState(s))+" "+stepIndent(depth[s.ID])) + " " + s.ID
			}},
			{
				title: "State",
				text:  describe.StepWord,
				style: func(s task.Step) style { return styleOf(describe.StepState(s)) },
			},
			{title: "Item", sparse: true, minRoom: 30, maxWidth: 24, text: func(s task.Step) string { return s.Item }},
			{title: "Needs", minRoom: 20, maxWidth: 30, text: func(s task.Step) string {
				if s.When != task.WhenSuccess && len(s.Needs) > 0 {
					return strings.Join(s.Needs, ", ") + " (" + string(s.When) + ")"
				}
				return strings.Join(s.Needs, ", ")
			}},
			{title: "Task", text: func(s task.Step) string { return s.TaskID.Short() }},
			{title: "Took", minRoom: 25, text: ofTask(func(t task.Task) string { return describe.Took(t, a.now()) })},
		},
	}
	err := t.print(a.Stdout, f.Steps)
	a.printNextCommands(f)
	return err
}

// printNextCommands names the commands that a flow's state calls for.
func (a *App) printNextCommands(f api.Flow) {
	var lines []string
	for _, s := range f.Steps {
		t := s.Task
		switch {
		case t == nil:
		case t.ApprovalID != "":
			lines = append(lines, fmt.Sprintf("Answer step %s with %s", s.ID, describe.HowToAnswer(*t)))
		case t.Status.Failure() && !t.RunsNothing():
			lines = append(lines, fmt.Sprintf("The output of step %s: errand tasks logs %s", s.ID, t.ID.Short()))
		}
	}
	switch {
	case f.FollowUpID != "":
		lines = append(lines, "It was resumed: errand tasks flow show "+f.FollowUpID.Short())
	case f.Finished() && f.Status != task.FlowSucceeded && !f.WasRunAgain():
		lines = append(lines, "To run what did not succeed: errand tasks flow resume "+f.ID.Short())
	}
	if lines != nil {
		a.printf("\n%s\n", strings.Join(lines, "\n"))
	}
}
