package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

func (a *App) runCommand() *cobra.Command {
	var f workFlags
	var takesStdin bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run a command in the background",
		Long: `Run a command in the background, in this directory and environment, and print
the task's id. A single argument with spaces in it runs through sh -c.`,
		Example: `  errand run -- make test
  errand run --wait --timeout 10m --retry 2 -- "./fetch.sh | gzip > data.gz"
  errand run --each files.txt -- ffmpeg -i {} {.}.mp3
  errand run --after 7f3a,91bc -- ./deploy.sh
  errand run --channel telegram --to 12345 -- make release
  errand run --webhook https://example.com/hook -- ./backup.sh`,
		Args: requireArgs("a command, as in: errand run -- make test", 1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			i := slices.IndexFunc(args, func(arg string) bool {
				name, isFlag := strings.CutPrefix(arg, "--")
				return isFlag && name != "help" && cmd.Flags().Lookup(name) != nil
			})
			if i >= 0 && cmd.ArgsLenAtDash() < 0 {
				a.note("%s goes to the command, as errand's own flags come before it; "+
					"put -- before the command if that is meant", args[i])
			}
			in, err := f.submission(task.Request{Command: task.OSStrings(args)})
			if err != nil {
				return err
			}
			if takesStdin && f.each.file == "-" {
				return usage(cmd, "standard input cannot be both the list of --each and the input of --stdin")
			}
			if takesStdin {
				if in.Stdin, err = a.readStdin(); err != nil {
					return err
				}
			}
			return a.submitWork(cmd.Context(), f, in)
		},
	}
	a.addWorkFlags(cmd, &f, "none")
	cmd.Flags().BoolVar(&takesStdin, "stdin", false, "give the command what is piped in; without this it reads nothing")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (a *App) readStdin() ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(a.Stdin, api.MaxStdin+1))
	if len(content) > api.MaxStdin {
		return nil, fmt.Errorf("standard input is over the limit of %d MiB; put it in a file, and have the command "+
			"read that", api.MaxStdin>>20)
	}
	return content, err
}

func (a *App) spawnCommand() *cobra.Command {
	var f workFlags
	var request task.Request
	var budget budgetFlags
	var message string
	cmd := &cobra.Command{
		Use:   "spawn [--acp AGENT] [flags] PROMPT",
		Short: "Give an agent work to do in the background",
		Long: `Give an agent one task, in this directory and environment, and print the task's
id. A PROMPT of - is read from standard input.

With --acp, the task goes to a coding agent that speaks the Agent Client Protocol.
claude, codex, gemini and opencode are known by name; add any other as [acp.NAME]
in errand.toml. Without --acp, it goes to a sub-agent: a fresh copy of errand's
built-in agent, which uses the model in errand.toml.

Two flags name a conversation. --session is the coding agent's own: tasks with the
same name continue it. --session-key is a built-in agent's, which is only told
when this task ends.`,
		Example: `  errand spawn --max-tokens 50000 "Find out why the nightly build is slow"
  errand spawn --each packages.txt "Write the missing tests of {}"
  errand spawn --acp codex --session review "Summarise today's commits"
  errand spawn --acp claude --approve all --check "go test ./..." "Fix the failing test"`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case f.each.file == "-" && (message == "-" || slices.Equal(args, []string{"-"})):
				return usage(cmd, "standard input cannot be both the list of --each and the prompt")
			case message == "" && len(args) == 0 && f.each.file == "":
				return usage(cmd, "spawn needs a prompt")
			case message != "" && len(args) > 0:
				return usage(cmd,
					"give the prompt as an argument or with --message, not both; put it in quotes if it has spaces")
			case message != "":
				args = []string{message}
			}
			if request.Agent == "" && f.project == "" {
				request.AgentID = cmp.Or(request.AgentID, config.MainAgent)
			}
			request.MaxTokens, request.MaxSteps = int64(budget.tokens.or(0)), budget.steps.or(0)
			if request.Prompt, err = a.prompt(args); err != nil {
				return err
			}
			in, err := f.submission(request)
			if err != nil {
				return err
			}
			return a.submitWork(cmd.Context(), f, in)
		},
	}
	a.addWorkFlags(cmd, &f, "24h")
	addBudgetFlags(cmd, &budget)
	cmd.Flags().Var((*dollarsFlag)(&request.MaxCost), "max-cost",
		"stop once the coding agent has spent this many US `DOLLARS`, over all its attempts")
	cmd.Flags().VarP(textFlag(&message), "message", "m", "the `PROMPT`, if it is not given as an argument")
	cmd.Flags().Var(textFlag(&request.AgentID), "agent", "the built-in agent's `NAME` (default main)")
	cmd.Flags().Var(textFlag(&request.Agent), "acp", "the coding `AGENT` to run, such as claude or codex")
	cmd.Flags().Var(textFlag(&request.Session), "session",
		"continue the coding agent's conversation with this `NAME` of your choice, or start it")
	addModelFlags(cmd, &request.Model, &request.Effort)
	addPermissionFlags(cmd, &request.Approve, &request.ReadOnly)
	return cmd
}

const maxPrompt = 1 << 20

var errLongPrompt = errors.New(
	"the prompt is over the limit of 1 MiB; put the material in a file, and name that file in the prompt")

func (a *App) prompt(args []string) (string, error) {
	if !slices.Equal(args, []string{"-"}) {
		return strings.Join(args, " "), nil
	}
	text, err := io.ReadAll(io.LimitReader(a.Stdin, maxPrompt+1))
	if len(text) > maxPrompt {
		return "", errLongPrompt
	}
	return string(text), err
}

func (a *App) rerunCommand() *cobra.Command {
	var f repeatFlags
	var filters filterFlags
	var after, afterAny []string
	cmd := &cobra.Command{
		Use:        "rerun [ID...]",
		SuggestFor: []string{"restart"},
		Short:      "Run work again, as new tasks",
		Long: `Make a new task from the same request: the same command or prompt, directory,
environment, limits, queue, session and destination. --env overrides one
variable.

A task that was to follow others follows them again, and is refused if one of
them did not succeed. For a step of a flow, use errand flow resume.` + filterHelp + `
Filters pass over tasks that are active or were rerun already.`,
		Example: `  errand rerun 3f2a --env TARGET=test
  errand rerun --status failed --since 1d`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 { // --label and --queue are then for the new tasks.
				filters.query.Label, filters.query.Queue = "", ""
			} else {
				f.Label = ""
			}
			sel, err := filters.selection(cmd, args)
			if err != nil {
				return err
			}
			f.UseDefaultDestination = true
			in := api.Rerun{Common: f.Common, PassEnv: f.env.names, After: after, AfterAny: afterAny}
			in.Env, in.ReplaceEnv = f.envChanges()
			if f.dir != "" {
				if in.Dir, err = workDir(f.dir); err != nil {
					return err
				}
			}
			if len(args) != 1 {
				return a.rerunMany(cmd.Context(), api.RerunMany{Selection: sel, Changes: in}, f.wait)
			}
			return a.start(cmd.Context(), f.startFlags,
				func(ctx context.Context, c *client.Client, id task.ID) (task.Task, error) {
					in.TaskID, in.Reader = id, a.readerFor(f.startFlags)
					t, err := c.Rerun(ctx, args[0], in)
					if err == nil && t.Runtime == task.ACP && !t.Sandboxed && !a.willAsk(f.startFlags) {
						a.note("the task keeps its --approve policy; under ask, "+
							"answer with errand tasks approve %[1]s or errand tasks deny %[1]s", t.ID.Short())
					}
					return t, err
				})
		},
	}
	a.addStartFlags(cmd, &f.startFlags, "the earlier task's")
	addCurrentEnvFlag(cmd, &f)
	a.addFilterFlags(cmd, &filters)
	cmd.Flags().Var((*listFlag)(&after), "after",
		"follow these tasks, in place of those that the earlier task followed")
	cmd.Flags().Var((*listFlag)(&afterAny), "after-any", "as --after, but follow them however they end")
	return cmd
}
