package service

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

const maxPassEnv = 1000

// defaultAgentTimeout gives every agent's turn a deadline.
const defaultAgentTimeout = 24 * time.Hour

// Submit queues a command, an ACP agent's turn or a sub-agent.
func (s *Service) Submit(ctx context.Context, in api.Submit) (task.Task, error) {
	if err := Authorize(ctx, StartTasks); err != nil {
		return task.Task{}, err
	}
	d, err := s.prepare(ctx, in, nil)
	if err == nil {
		err = cmp.Or(s.checkModelOffered(ctx, d), s.runAfter(ctx, d, in.After))
	}
	if err != nil {
		return task.Task{}, explain(err)
	}
	return answer(s.admit(ctx, d))
}

// prepare checks a submission and completes it. known are secrets that it may hold.
func (s *Service) prepare(ctx context.Context, in api.Submit, known secret.Set) (*draft, error) {
	request, env, runtime := in.Request, task.Strings(in.Env), runtimeOf(in.Request)
	// A built-in agent's commands get the default environment and the workspace later.
	if runtime != task.Subagent {
		if in.Env == nil {
			env = s.Environ()
		}
		if request.Dir == "" {
			dir, _ := os.UserHomeDir()
			request.Dir = task.OSString(cmp.Or(dir, "/"))
		}
	}
	if err := cmp.Or(checkRequest(request), checkModelChoice(&request),
		checkStrings("the environment", env)); err != nil {
		return nil, err
	}
	var err error
	if request.Session != "" {
		if env, err = s.joinSession(ctx, &request, env, in.MoveSession); err != nil {
			return nil, err
		}
		env = proc.Setenv(env, rundir.EnvNamed, strings.Join(request.PassEnv, " "))
	}
	// A shell trusts PWD, so it must not name some other directory.
	pwd := proc.Getenv(env, "PWD")
	if pwd != "" && pwd != string(request.Dir) {
		env = proc.Setenv(env, "PWD", string(request.Dir))
	}
	env = proc.Unsetenv(env, proc.EnvRole, rundir.EnvSession)

	switch runtime {
	case task.ACP:
		env, err = s.prepareAgent(&request, env, in.On != "" && s.Ledger.Node() != "")
	case task.Subagent:
		var a config.Agent
		a, err = s.agentFor(request)
		request.AgentID, request.TimeoutMs = a.ID, cmp.Or(request.TimeoutMs, defaultAgentTimeout.Milliseconds())
	}
	if err != nil {
		return nil, err
	}
	d, err := s.newDraft(ctx, in.Common, runtime, env, known...)
	if err != nil {
		return nil, err
	}
	d.setRequest(request)
	d.Task.Runner = task.RunnerProcess
	switch {
	case runtime == task.Subagent:
		d.asSubagent(request.AgentID, "")
	case request.Session != "":
		d.Session = new(keptAgent(request.Agent, plain.Line(request.Session)))
		d.Task.AgentID, d.Task.ChildSessionKey = request.Agent, d.Session.Key
	case runtime == task.ACP:
		d.Task.AgentID, d.Task.ChildSessionKey = request.Agent, sessionkey.ACP(request.Agent, uuid.NewString())
	}
	return d, nil
}

func runtimeOf(r task.Request) task.Runtime {
	switch {
	case r.Agent != "":
		return task.ACP
	case len(r.Command) == 0 && (r.Prompt != "" || r.AgentID != ""):
		return task.Subagent
	}
	return task.CLI
}

func (d *draft) setRequest(r task.Request) {
	masked := mask(r, d.secrets)
	d.private.Request, d.Request, d.Task.Dir = r, &masked, plain.Text(string(r.Dir))
	d.Task.Text = plain.Cut(plain.Text(cmp.Or(masked.Prompt, describe.Command(task.Strings(masked.Command)))), maxText)
}

func checkRequest(r task.Request) error {
	runtime := runtimeOf(r)
	switch {
	case runtime == task.CLI && (len(r.Command) == 0 || strings.TrimSpace(string(r.Command[0])) == ""):
		return invalid("there is nothing to run; give a command or a prompt")
	case r.Agent != "" && len(r.Command) > 0:
		return invalid("give a command or an agent, not both")
	case runtime != task.CLI && strings.TrimSpace(r.Prompt) == "":
		return invalid("the prompt is empty; say what the agent should do")
	case runtime == task.CLI && r.Prompt != "":
		return invalid("give a command or a prompt, not both")
	case runtime != task.ACP && (r.Approve != "" || r.Session != ""):
		return invalid("an approval policy and a kept session are for a coding agent; name one, as with --acp")
	case runtime != task.Subagent && (r.AgentID != "" || r.MaxTokens != 0 || r.MaxSteps != 0):
		return invalid("an agent id and limits on tokens or steps are for a built-in agent; " +
			"errand cannot count those of other work")
	case r.MaxTokens < 0 || r.MaxSteps < 0:
		return invalid("a limit on tokens or steps must be positive")
	case r.Media != nil:
		return invalid("media is made by an agent's tools; ask an agent for it")
	case r.Dir != "" && !filepath.IsAbs(string(r.Dir)):
		return invalid("the directory %q must be an absolute path", r.Dir)
	case r.TimeoutMs < 0 || r.TimeoutMs > config.MaxDuration.Milliseconds():
		return invalid("the timeout must be from 1 ms to 100 years")
	case r.Umask != nil && *r.Umask&^0o077 != 0:
		return invalid("the umask %#o must leave the owner's bits clear, as 022 and 077 do", *r.Umask)
	case len(r.PassEnv) > maxPassEnv:
		return invalid("at most %d variables can travel with a task, not %d", maxPassEnv, len(r.PassEnv))
	case slices.ContainsFunc(r.PassEnv,
		func(name string) bool { return name == "" || len(name) > maxName || strings.Contains(name, "=") }):
		return invalid("passEnv takes the names of variables, of up to %d bytes; their values go in env", maxName)
	case r.Retries < 0 || r.Retries > maxRetries:
		return invalid("the number of retries must be from 0 to %d, not %d", maxRetries, r.Retries)
	}
	return cmp.Or(
		checkStrings("the command", task.Strings(r.Command)),
		checkStrings("the directory or the check", []string{string(r.Dir), r.Check}),
		checkSizes(sized{"the prompt", len(r.Prompt), maxPrompt}, sized{"the check", len(r.Check), maxCheck},
			sized{"the directory", len(r.Dir), maxURL}, sized{"the agent's name", len(r.Agent), maxName},
			sized{"the session's name", len(r.Session), maxName / 2}))
}

// prepareAgent fills in an agent request's defaults, and returns its environment. An agent
// that is placed elsewhere need not be installed here.
func (s *Service) prepareAgent(request *task.Request, env []string, elsewhere bool) ([]string, error) {
	settings := s.Config()
	agent, err := process.FindAgent(settings, request.Agent)
	if err == nil && !elsewhere {
		err = process.CheckInstalled(agent, string(request.Dir), env)
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	policy, err := chooseIfSet("the approval policy", request.Approve, task.ApprovalPolicies()...)
	request.Agent, request.Approve = agent.Name, cmp.Or(policy, task.ApproveAsk)
	request.TimeoutMs = cmp.Or(request.TimeoutMs, defaultAgentTimeout.Milliseconds())
	return process.PassEnv(settings, agent.Name, env), err
}

func mask(r task.Request, secrets secret.Set) task.Request {
	if r.Command != nil {
		r.Command = task.OSStrings(secrets.RedactEach(task.Strings(r.Command)))
	}
	r.Prompt, r.Check = secrets.Redact(r.Prompt), secrets.Redact(r.Check)
	return r
}
