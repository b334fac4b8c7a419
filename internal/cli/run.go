package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/home"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/proc"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/task"
)

// startFlags are the flags of every command that makes a task.
type startFlags struct {
	api.Common
	wait bool
	dir  string
	env  envFlag
}

func (a *App) addStartFlags(cmd *cobra.Command, f *startFlags, dirDefault string) {
	flags := a.jsonFlag(cmd).Flags()
	flags.BoolVar(&f.wait, "wait", false, "stream the output, and exit with the work's own code")
	flags.Var(pathFlag(&f.dir), "cwd", "run in `DIR` (default "+dirDefault+")")
	flags.StringVar(&f.Requester, "requester", "", "queue under this `NAME`; the queue takes turns between requesters")
	flags.Var(textFlag(&f.SessionKey), "session-key", "tell the agent of this `SESSION` when the task ends")
	addEnvFlag(cmd, &f.env)
	addNoticeFlags(cmd, &f.Common)
}

func addEnvFlag(cmd *cobra.Command, f *envFlag) {
	cmd.Flags().Var(f, "env", "give the work this variable, on any node of a fleet")
}

// addNoticeFlags adds the flags that name a task and say where it runs and reports.
func addNoticeFlags(cmd *cobra.Command, f *api.Common) {
	flags := cmd.Flags()
	flags.StringVar(&f.Label, "label", "", "a `NAME` for lists and notices")
	flags.Var(textFlag(&f.Key), "key", "make at most one task for this `KEY`; the same key returns the same task")
	flags.Var(textFlag(&f.On), "on", "in a fleet, run on a node with this `LABEL` or name")
	addChatFlags(cmd, &f.Chat)
	flags.Var(textFlag(&f.Webhook), "webhook", "post signed notices to this `URL`")
	flags.Var(choice(&f.Notify, "POLICY", task.NotifyPolicies()...), "notify", "what to send: "+describe.Choices(task.NotifyPolicies()))
}

// workFlags are the flags of the commands that make a new request.
type workFlags struct {
	startFlags
	timeout durationFlag
	check   string
	retries countFlag
	after   []string
}

func (a *App) addWorkFlags(cmd *cobra.Command, f *workFlags, timeoutDefault string) {
	a.addStartFlags(cmd, &f.startFlags, "the current directory")
	flags := cmd.Flags()
	flags.Var(&f.timeout, "timeout", "stop each attempt after this long, such as 90s or 2h (default "+timeoutDefault+")")
	flags.Var(textFlag(&f.check), "check", "run `CMD` in a shell afterwards; the task succeeds only if it passes")
	flags.Var(&f.retries, "retry", "retry a failure or a timeout up to N times")
	flags.Var((*listFlag)(&f.after), "after", "start once these tasks have succeeded; be cancelled if one does not")
}

// submission completes a request with the flags and the caller's surroundings.
func (f *workFlags) submission(request task.Request) (api.Submit, error) {
	dir, err := workDir(f.dir)
	request.Dir, request.Check, request.Retries = dir, f.check, f.retries.or(0)
	request.Umask, request.PassEnv = new(callerUmask()), f.env.names
	request.TimeoutMs = time.Duration(f.timeout).Milliseconds()
	f.UseDefaultDestination = true
	return api.Submit{Common: f.Common, Request: request, Env: f.env.applyTo(callerEnv()), After: f.after}, err
}

func workDir(dir string) (task.OSString, error) {
	abs, err := home.Abs(dir)
	if err != nil {
		return "", fmt.Errorf("the current directory cannot be used (%w); change to another, or give --cwd", err)
	}
	return task.OSString(abs), nil
}

// callerUmask leaves out the owner's bits, which the shim needs for its own files.
func callerUmask() int {
	mask := syscall.Umask(0o077) // The only way to read it is to set it.
	syscall.Umask(mask)
	return mask & 0o077
}

// callerEnv returns this process's environment, in which the state root is still
// found from any directory.
func callerEnv() []task.OSString {
	env := os.Environ()
	for _, name := range []string{home.EnvStateDir, home.EnvOpenClawStateDir} {
		if dir := os.Getenv(name); dir != "" && !strings.HasPrefix(dir, "/") {
			if abs, err := home.Abs(dir); err == nil {
				env = proc.Setenv(env, name, abs)
			}
		}
	}
	return append([]task.OSString{}, task.OSStrings(env)...)
}

func (a *App) runCommand() *cobra.Command {
	var f workFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run a command in the background",
		Long: `Run a command in the background, in this directory and environment, and print
the task's id. A single argument with spaces in it runs through sh -c.`,
		Example: `  errand run -- make test
  errand run --wait --timeout 10m --retry 2 -- "./fetch.sh | gzip > data.gz"
  errand run --after 7f3a,91bc -- ./deploy.sh
  errand run --channel telegram --to 12345 -- make release
  errand run --webhook https://example.com/hook -- ./backup.sh`,
		Args: takes("a command, as in: errand run -- make test", 1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			if i := slices.IndexFunc(args, func(arg string) bool {
				name, isFlag := strings.CutPrefix(arg, "--")
				return isFlag && name != "help" && cmd.Flags().Lookup(name) != nil
			}); i >= 0 && cmd.ArgsLenAtDash() < 0 {
				a.note("%s goes to the command, as errand's own flags come before it; put -- before the command if that is meant", args[i])
			}
			in, err := f.submission(task.Request{Command: task.OSStrings(args)})
			if err != nil {
				return err
			}
			return a.submit(cmd.Context(), f.startFlags, in)
		},
	}
	a.addWorkFlags(cmd, &f, "none")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (a *App) spawnCommand() *cobra.Command {
	var f workFlags
	var request task.Request
	var budget budgetFlags
	cmd := &cobra.Command{
		Use:   "spawn [--acp AGENT] [flags] PROMPT",
		Short: "Give an agent a job in the background",
		Long: `Give an agent one job, in this directory and environment, and print the task's
id. A PROMPT of - is read from standard input.

Without --acp the job goes to a sub-agent, which uses the model in errand.toml.
With it, claude, codex, gemini and opencode are known by name; add any other
coding agent as [acp.NAME] in errand.toml.`,
		Example: `  errand spawn --max-tokens 50000 "Find out why the nightly build is slow"
  errand spawn --acp codex --session review "Summarise today's commits"
  errand spawn --acp claude --approve all --check "go test ./..." "Fix the failing test"`,
		Args: takes("a prompt", 1, many),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Agent == "" {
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
			return a.submit(cmd.Context(), f.startFlags, in)
		},
	}
	a.addWorkFlags(cmd, &f, "24h")
	addBudgetFlags(cmd, &budget)
	cmd.Flags().Var(textFlag(&request.AgentID), "agent", "the built-in agent's `NAME` (default main)")
	cmd.Flags().Var(textFlag(&request.Agent), "acp", "the coding `AGENT` to run")
	cmd.Flags().Var(textFlag(&request.Session), "session", "keep the coding agent under this `NAME`, and follow up on its last job there")
	cmd.Flags().Var(choice(&request.Approve, "POLICY", task.ApprovalPolicies()...), "approve",
		"answer its permission requests: ask (a person; the default), all or none")
	return cmd
}

const maxPrompt = 1 << 20

var errLongPrompt = errors.New("the prompt is over the limit of 1 MiB; put the material in a file, and name that file in the prompt")

func (a *App) prompt(args []string) (string, error) {
	if len(args) > 1 || args[0] != "-" {
		return strings.Join(args, " "), nil
	}
	text, err := io.ReadAll(io.LimitReader(a.Stdin, maxPrompt+1))
	if len(text) > maxPrompt {
		return "", errLongPrompt
	}
	return string(text), err
}

func (a *App) rerunCommand() *cobra.Command {
	var f startFlags
	cmd := &cobra.Command{
		Use:   "rerun ID",
		Short: "Make a new task from the same request",
		Long: `Make a new task from the same request: the same command or prompt, directory,
limits and destination, in the environment of this shell.`,
		Args: oneTask,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			f.UseDefaultDestination = true
			in := api.Rerun{Common: f.Common, Env: f.env.applyTo(callerEnv()), PassEnv: f.env.names}
			if f.dir != "" {
				if in.Dir, err = workDir(f.dir); err != nil {
					return err
				}
			}
			return a.start(cmd.Context(), f, func(ctx context.Context, c *client.Client, id task.ID) (task.Task, error) {
				in.TaskID = id
				t, err := c.Rerun(ctx, args[0], in)
				if err == nil && t.Runtime == task.ACP && !a.willAsk(f) {
					a.note("the task keeps its --approve policy; under ask, answer with errand tasks approve %[1]s or errand tasks deny %[1]s", t.ID.Short())
				}
				return t, err
			})
		},
	}
	a.addStartFlags(cmd, &f, "the earlier task's")
	return cmd
}

func (a *App) submit(ctx context.Context, f startFlags, in api.Submit) error {
	return a.start(ctx, f, func(ctx context.Context, c *client.Client, id task.ID) (task.Task, error) {
		in.TaskID = id
		t, err := c.Submit(ctx, in)
		if err != nil || t.ID != id {
			return t, err
		}
		if describe.NoNodeTakes(t) {
			a.note("task %s waits for %s; see errand nodes", t.ID.Short(), plain.Line(t.WaitingFor))
		}
		if !f.wait && remoteURL() == "" && in.After == nil && in.On == "" {
			a.warnIfMissing(t, in)
		}
		if in.Agent != "" && (in.Approve == "" || in.Approve == task.ApproveAsk) && !a.willAsk(f) {
			a.note("if the agent asks permission, answer with errand tasks approve %[1]s or errand tasks deny %[1]s\n"+
				"  An unanswered request is denied in the end; --approve all or none answers in advance.", t.ID.Short())
		}
		return t, nil
	})
}

// willAsk reports whether permission requests will be put to the person right here.
func (a *App) willAsk(f startFlags) bool { return f.wait && a.canAsk() }

// warnIfMissing tells now what the task would otherwise tell only when it starts.
// It is no error: work that is ahead in the queue may make the file.
func (a *App) warnIfMissing(t task.Task, in api.Submit) {
	program := "/bin/sh" // An agent's program has been checked, but not its directory.
	if len(in.Command) > 0 {
		argv, _ := process.Argv(nil, in.Request)
		program = argv[0]
	}
	if _, err := proc.Locate(program, string(in.Dir), task.Strings(in.Env)); err != nil {
		a.note("%s, so task %s will fail", plain.Line(err.Error()), t.ID.Short())
	}
}

// start has create make a task with a new id, and then prints that or follows it.
func (a *App) start(ctx context.Context, f startFlags, create func(context.Context, *client.Client, task.ID) (task.Task, error)) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	following := ctx
	if f.wait {
		// Ctrl-C must not cut the submission short, or nobody would know its fate.
		following = a.untilInterrupt(ctx)
	}
	id := task.ID(uuid.NewString())
	t, err := create(ctx, c, id)
	if err != nil {
		return err
	}
	if t.ID == id && t.Status == task.Cancelled && !f.wait {
		a.note("%s", describe.Notice(t))
	}
	if t.ID != id {
		a.note("task %s (%s) has this key already, so nothing new was started", t.ID.Short(), describe.Title(t, 60))
	} else if f.Notify != "" && f.Notify != task.Silent && t.Delivery == task.DeliveryNotApplicable {
		a.note("the task has nowhere to send notices; give --channel and --to or --webhook, or set [notify] in errand.toml")
	}
	switch {
	case f.wait:
		return a.attach(following, c, t)
	case a.json:
		err = printJSON(a.Stdout, t)
	default:
		_, err = fmt.Fprintln(a.Stdout, t.ID)
	}
	if err != nil {
		return fmt.Errorf("task %s was accepted, but that could not be printed: %w", t.ID, err)
	}
	return nil
}
