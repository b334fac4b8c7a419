package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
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
	flags.StringVar(&f.Requester, "requester", "",
		"the `NAME` of whoever asks; waiting tasks with different names take turns to start")
	flags.Var(textFlag(&f.SessionKey), "session-key",
		"when the task ends, tell the built-in agent in this conversation, a `SESSION` from errand sessions")
	addEnvFlag(cmd, &f.env)
	addNoticeFlags(cmd, &f.Common)
}

func addEnvFlag(cmd *cobra.Command, f *envFlag) {
	cmd.Flags().Var(f, "env", "give the work this variable, also on another machine; repeat it for more")
}

// addNoticeFlags adds the flags that name a task and say where it runs and reports.
func addNoticeFlags(cmd *cobra.Command, f *api.Common) {
	flags := cmd.Flags()
	flags.StringVar(&f.Label, "label", "", "a `NAME` for lists and notices")
	flags.Var(textFlag(&f.Key), "key",
		"start the work only once: a repeat with this `KEY` gets the first task, and other work is refused")
	flags.Var(textFlag(&f.On), "on", "with several machines, run on one with this `LABEL` or name")
	addQueueFlags(cmd, &f.Queue, &f.Priority)
	flags.Var(startTimeFlag{&f.StartAt}, "at",
		"start no earlier than this: a time of day (18:00), a delay (2h) or a date")
	addChatFlags(cmd, &f.Chat)
	flags.Var(textFlag(&f.Webhook), "webhook", "post the result to this `URL`, as signed JSON")
	flags.Var(choice(&f.Notify, "POLICY", task.NotifyPolicies()...), "notify",
		"what to report: done_only (the end), state_changes (the start and progress too) or silent")
}

// repeatFlags are the flags of the commands that repeat an earlier request.
type repeatFlags struct {
	startFlags
	currentEnv bool
}

func addCurrentEnvFlag(cmd *cobra.Command, f *repeatFlags) {
	cmd.Flags().BoolVar(&f.currentEnv, "current-env", false,
		"use this shell's environment and limits, not the earlier ones")
}

// envChanges returns the variables that are to override the earlier ones or, with replace, to stand
// in their place. replace is never nil, so that a gateway which keeps no environments refuses.
func (f *repeatFlags) envChanges() (env []task.OSString, replace *bool) {
	env = f.env.applyTo(callerEnv())
	if !f.currentEnv {
		env = task.OSStrings(proc.Select(task.Strings(env), f.env.names))
	}
	return env, &f.currentEnv
}

// workFlags are the flags of the commands that make a new request.
type workFlags struct {
	startFlags
	timeout  durationFlag
	check    string
	retries  countFlag
	after    []string
	afterAny []string
	each     eachFlags
	sandbox  task.Confinement
	worktree task.WorktreeOptions
	project  string
}

func (a *App) addWorkFlags(cmd *cobra.Command, f *workFlags, timeoutDefault string) {
	a.addStartFlags(cmd, &f.startFlags, "the current directory")
	flags := cmd.Flags()
	flags.Var(&f.timeout, "timeout",
		"stop each attempt after this long, such as 90s or 2h (default "+timeoutDefault+")")
	flags.Var(textFlag(&f.check), "check", "run `CMD` in a shell afterwards; the task succeeds only if it passes")
	flags.Var(&f.retries, "retry", "if the work fails, times out or is lost, run it again, up to N times")
	flags.Var((*listFlag)(&f.after), "after", "start once these tasks have succeeded; be cancelled if one does not")
	flags.Var((*listFlag)(&f.afterAny), "after-any", "start once these tasks have ended, however they do")
	addEachFlags(cmd, &f.each)
	addSandboxFlags(cmd, &f.sandbox)
	addWorktreeFlags(cmd, &f.worktree)
	flags.Var(textFlag(&f.project), "project",
		"take the directory and the other defaults from the project with this `NAME`")
}

// submission completes a request with the flags and the caller's surroundings.
func (f *workFlags) submission(request task.Request) (api.Submit, error) {
	dir, err := workDir(f.dir)
	request.Dir, request.Check, request.Retries = dir, f.check, f.retries.or(0)
	request.WorktreeOptions = f.worktree
	request.Umask, request.PassEnv = new(callerUmask()), f.env.names
	request.Confinement = f.sandbox
	request.TimeoutMs = time.Duration(f.timeout).Milliseconds()
	f.UseDefaultDestination = true
	in := api.Submit{Common: f.Common, Request: request, Env: f.env.applyTo(callerEnv()), After: f.after}
	in.AfterAny = f.afterAny
	in.Project = f.project
	if f.project != "" && f.dir == "" {
		in.Dir = ""
	}
	in.MoveSession = request.Session != "" && f.dir != ""
	return in, err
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

// callerEnv returns this process's environment, with its limits. The state root in it is
// still found from any directory.
func callerEnv() []task.OSString {
	env := proc.Setenv(os.Environ(), proc.EnvLimits, proc.InheritedLimits().String())
	for _, name := range []string{home.EnvStateDir, home.EnvOpenClawStateDir} {
		dir := os.Getenv(name)
		if dir != "" && !strings.HasPrefix(dir, "/") {
			if abs, err := home.Abs(dir); err == nil {
				env = proc.Setenv(env, name, abs)
			}
		}
	}
	return append([]task.OSString{}, task.OSStrings(env)...)
}

func (a *App) submit(ctx context.Context, f startFlags, in api.Submit) error {
	return a.start(ctx, f, func(ctx context.Context, c *client.Client, id task.ID) (task.Task, error) {
		in.TaskID, in.Reader = id, a.readerFor(f)
		t, err := c.Submit(ctx, in)
		if err != nil || t.ID != id {
			return t, err
		}
		in.Dir = cmp.Or(in.Dir, task.OSString(t.Dir)) // A project has given it.
		isNewWorktree := t.Worktree != nil && strings.HasPrefix(string(t.ID), t.Worktree.Name)
		if isNewWorktree && t.Worktree.Note != "" {
			a.note("%s", plain.Text(t.Worktree.Note))
		}
		if in.Session != "" && t.Dir != plain.Text(string(in.Dir)) && !isNewWorktree {
			a.note("the session works in %s, and so does this task; --cwd moves it", plain.Line(t.Dir))
		}
		if t.WaitCause == task.WaitNoNode {
			a.note("task %s waits for %s; see errand nodes", t.ID.Short(), plain.Line(t.WaitingFor))
		}
		if !f.wait && remoteURL() == "" && in.After == nil && in.AfterAny == nil && in.On == "" &&
			t.Worktree == nil {
			a.warnIfMissing(t, in)
		}
		if mayAskPermission(in, t) && !a.willAsk(f) {
			a.note("if the agent asks permission, answer with errand tasks approve %[1]s or errand tasks deny %[1]s\n"+
				"  An unanswered request is denied in the end; --approve all or none answers in advance.", t.ID.Short())
		}
		return t, nil
	})
}

// mayAskPermission reports whether the task that a request has made is a coding agent's that may wait for a person.
func mayAskPermission(in api.Submit, t task.Task) bool {
	return in.Agent != "" && !in.ReadOnly && !t.Sandboxed && (in.Approve == "" || in.Approve == task.ApproveAsk)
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
func (a *App) start(ctx context.Context, f startFlags, create func(
	context.Context, *client.Client, task.ID,
) (task.Task, error)) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	following := a.followContext(ctx, f.wait)
	id := task.ID(uuid.NewString())
	t, err := create(ctx, c, id)
	if err != nil {
		return err
	}
	a.explainSubmission(f, id, t)
	switch {
	case f.wait:
		return a.attach(following, c, t, t.ID == id && a.readerFor(f) != nil)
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

// explainSubmission says so if t is not what a caller who asked for a task with this id would expect.
func (a *App) explainSubmission(f startFlags, id task.ID, t task.Task) {
	if t.ID == id && t.Status == task.Cancelled && !f.wait {
		a.note("%s", describe.Notice(t))
	}
	if t.ID == id && t.IsHeldBack() {
		a.note("task %s waits for %s", t.ID.Short(), plain.Line(t.WaitingFor))
	}
	if t.ID != id {
		a.note("task %s (%s) has this key already, so nothing new was started", t.ID.Short(), describe.Title(t, 60))
	} else if f.Notify != "" && f.Notify != task.Silent && t.Delivery == task.DeliveryNotApplicable {
		a.note("the task has nowhere to send notices; give --channel and --to or --webhook, " +
			"or set [notify] in errand.toml")
	}
}
