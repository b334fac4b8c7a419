package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// flowPlan is what flow check prints. Its secrets are masked.
type flowPlan struct {
	Goal   string         `json:"goal"`
	Params []plannedParam `json:"params"`
	Steps  []plannedStep  `json:"steps"`
}

type plannedParam struct {
	Name     string `json:"name"`
	Required bool   `json:"required"`
	// Value is nil for a required parameter that was not given.
	Value       *string `json:"value,omitempty"`
	Description string  `json:"description,omitempty"`
}

type plannedStep struct {
	ID    string    `json:"id"`
	Needs []string  `json:"needs,omitempty"`
	When  task.When `json:"when"`
	Item  string    `json:"item,omitempty"`
	// Stage counts from 1. A step's is one more than the highest of those that it needs.
	Stage int    `json:"stage"`
	Work  string `json:"work"`
}

func (a *App) flowCheckCommand() *cobra.Command {
	var params paramFlag
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a flow file and draw its plan, without running it",
		Long: `Check a flow file, and print its parameters and its steps. Steps of one stage can
run side by side. It needs no gateway and runs nothing. A required parameter may
be left out.`,
		Example: "  errand tasks flow check release.toml --param VERSION=1.2.3",
		Args:    requireArgs("one flow file", 1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			_, file, err := readFlow(args[0])
			if err != nil {
				return err
			}
			values, err := file.KnownParams(params)
			if err := cmp.Or(err, checkAgentsOf(file)); err != nil {
				return err
			}
			if a.json {
				return printJSON(a.Stdout, planOf(file, values))
			}
			return a.printPlan(planOf(file, values))
		},
	}
	params.addTo(cmd)
	return a.jsonFlag(cmd)
}

// checkAgentsOf refuses an agent that the config lacks. A remote gateway's config is not known here.
func checkAgentsOf(file *flowfile.File) error {
	hasAgent := slices.ContainsFunc(file.Steps, func(step flowfile.StepSpec) bool { return step.Prompt != "" })
	if !hasAgent || remoteURL() != "" {
		return nil
	}
	root, err := home.Find()
	if err != nil {
		return err
	}
	settings, err := config.Load(root.Config(), root.EnvFile())
	if err != nil {
		return err
	}
	for _, step := range file.Steps {
		switch {
		case step.ACP != "":
			_, err = process.FindAgent(settings, step.ACP)
		case step.Prompt != "":
			_, err = settings.Agent(step.Agent)
		}
		if err != nil {
			return file.Errorf(step, "", "%v", err)
		}
	}
	return nil
}

func planOf(file *flowfile.File, values map[string]string) flowPlan {
	secrets := secret.InEnv(append(append(file.Variables(), variable.Entries(values)...), task.Strings(callerEnv())...))
	plan := flowPlan{Goal: secrets.Redact(file.Goal), Params: []plannedParam{}}
	values = secrets.RedactVariables(values)
	for _, name := range variable.Names(file.Params) {
		declared := file.Params[name]
		param := plannedParam{Name: name, Required: declared.Default == nil, Description: declared.Description}
		if value, ok := values[name]; ok {
			param.Value = &value
		}
		plan.Params = append(plan.Params, param)
	}
	stages := map[string]int{}
	for _, step := range file.Steps {
		stages[step.ID] = 1
		for _, id := range step.Needs {
			stages[step.ID] = max(stages[step.ID], stages[id]+1)
		}
		plan.Steps = append(plan.Steps, plannedStep{
			ID: step.ID, Needs: step.Needs, When: step.When, Item: secrets.Redact(step.Item), Stage: stages[step.ID],
			Work: secrets.Redact(workOf(step)),
		})
	}
	return plan
}

func workOf(step flowfile.StepSpec) string {
	switch {
	case step.Run != "":
		return "run: " + step.Run
	case step.Prompt != "":
		return cmp.Or(step.ACP, step.Agent, "main") + ": " + step.Prompt
	}
	return "approve: " + step.Approve
}

func (a *App) printPlan(plan flowPlan) error {
	a.printf("%s\n\n", plain.Line(plan.Goal))
	if len(plan.Params) > 0 {
		if err := a.paramTable().print(a.Stdout, plan.Params); err != nil {
			return err
		}
		a.printf("\n")
	}
	steps := table[plannedStep]{
		screen: a.screen(), lastTitle: "Work",
		last: func(s plannedStep, width int) string { return plain.Fit(s.Work, width) },
		columns: []column[plannedStep]{
			{title: "Stage", text: func(s plannedStep) string { return strconv.Itoa(s.Stage) }},
			{title: "Step", maxWidth: 72, text: func(s plannedStep) string {
				return strings.TrimSpace(stepIndent(s.Stage-1) + " " + s.ID)
			}},
			{title: "Item", sparse: true, maxWidth: 24, text: func(s plannedStep) string { return s.Item }},
			{title: "When", sparse: true, text: func(s plannedStep) string {
				return strings.TrimPrefix(string(s.When), string(task.WhenSuccess))
			}},
			{title: "Needs", sparse: true, text: func(s plannedStep) string { return strings.Join(s.Needs, ", ") }},
		},
	}
	err := steps.print(a.Stdout, plan.Steps)
	a.printf("\nThe file is valid, with %s. Nothing was run.\n", plain.Count(len(plan.Steps), "step", "steps"))
	return err
}

func (a *App) paramTable() *table[plannedParam] {
	return &table[plannedParam]{
		screen: a.screen(), lastTitle: "Description",
		last: func(p plannedParam, width int) string { return plain.Fit(p.Description, width) },
		columns: []column[plannedParam]{
			{title: "Parameter", maxWidth: 64, text: func(p plannedParam) string { return p.Name }},
			{title: "Value", text: func(p plannedParam) string {
				if p.Value == nil {
					return "(required)"
				}
				return cmp.Or(*p.Value, "(empty)")
			}},
		},
	}
}
