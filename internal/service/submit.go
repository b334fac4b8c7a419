package service

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/proc"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/secret"
	"github.com/errand-run/errand/task"
)

// defaultAgentTimeout gives every agent's turn a deadline.
const defaultAgentTimeout = 24 * time.Hour

// Submit queues a command or an agent's turn.
func (s *Service) Submit(ctx context.Context, in api.Submit) (task.Task, error) {
	return answer(s.submit(ctx, in, nil))
}

func (s *Service) submit(ctx context.Context, in api.Submit, known secret.Set) (task.Task, error) {
	request, env := in.Request, task.Strings(in.Env)
	if in.Env == nil {
		env = s.Environ()
	}
	if request.Dir == "" {
		dir, _ := os.UserHomeDir()
		request.Dir = task.OSString(cmp.Or(dir, "/"))
	}
	if err := cmp.Or(checkRequest(request), checkStrings("the environment", env)); err != nil {
		return task.Task{}, err
	}
	// A shell trusts PWD, so it must not name some other directory.
	if pwd := proc.Getenv(env, "PWD"); pwd != "" && pwd != string(request.Dir) {
		env = proc.Setenv(env, "PWD", string(request.Dir))
	}
	env = proc.Setenv(env, proc.EnvRole, "")

	runtime := task.CLI
	if request.Agent != "" {
		var err error
		if env, err = s.prepareAgent(&request, env); err != nil {
			return task.Task{}, err
		}
		runtime = task.ACP
	}
	d, err := s.newDraft(ctx, in.Common, runtime, env, known...)
	if err != nil {
		return task.Task{}, err
	}
	masked := mask(request, d.secrets)
	d.private.Request, d.Request = request, &masked
	d.Task.Runner, d.Task.Dir = task.RunnerProcess, plain.Text(string(request.Dir))
	d.Task.Text = plain.Cut(plain.Text(cmp.Or(masked.Prompt, describe.Command(task.Strings(masked.Command)))), maxText)
	if runtime == task.ACP {
		d.Task.AgentID = request.Agent
		d.Task.ChildSessionKey = fmt.Sprintf("agent:%s:acp:%s", request.Agent, uuid.NewString())
	}
	return s.admit(ctx, d)
}

func checkRequest(r task.Request) error {
	switch {
	case r.Agent == "" && (len(r.Command) == 0 || strings.TrimSpace(string(r.Command[0])) == ""):
		return invalid("there is nothing to run; give a command, or an agent and a prompt")
	case r.Agent != "" && len(r.Command) > 0:
		return invalid("give a command or an agent, not both")
	case r.Agent != "" && strings.TrimSpace(r.Prompt) == "":
		return invalid("the prompt is empty; say what the agent should do")
	case r.Agent == "" && (r.Prompt != "" || r.Approve != ""):
		return invalid("a prompt and an approval policy need an agent")
	case !filepath.IsAbs(string(r.Dir)):
		return invalid("the directory %q must be an absolute path", r.Dir)
	case r.TimeoutMs < 0 || r.TimeoutMs > config.MaxDuration.Milliseconds():
		return invalid("the timeout must be from 1 ms to 100 years")
	case r.Umask != nil && *r.Umask&^0o077 != 0:
		return invalid("the umask %#o must leave the owner's bits clear, as 022 and 077 do", *r.Umask)
	case r.Retries < 0 || r.Retries > maxRetries:
		return invalid("the number of retries must be from 0 to %d, not %d", maxRetries, r.Retries)
	}
	return cmp.Or(
		checkStrings("the command", task.Strings(r.Command)),
		checkStrings("the directory or the check", []string{string(r.Dir), r.Check}),
		checkSizes(sized{"the prompt", len(r.Prompt), maxPrompt}, sized{"the check", len(r.Check), maxCheck},
			sized{"the directory", len(r.Dir), maxURL}, sized{"the agent's name", len(r.Agent), maxName}))
}

// prepareAgent fills in an agent request's defaults, and returns its environment.
func (s *Service) prepareAgent(request *task.Request, env []string) ([]string, error) {
	settings := s.Config()
	agent, err := process.FindAgent(settings, request.Agent)
	if err == nil {
		err = process.CheckInstalled(agent, string(request.Dir), env)
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	policy, err := chooseIfSet("the approval policy", request.Approve, task.ApprovalPolicies()...)
	request.Agent, request.Approve = agent.Name, cmp.Or(policy, task.ApproveAsk)
	request.TimeoutMs = cmp.Or(request.TimeoutMs, defaultAgentTimeout.Milliseconds())
	for _, name := range settings.ACP[agent.Name].PassEnv {
		if proc.Getenv(env, name) == "" {
			env = proc.Setenv(env, name, settings.Getenv(name))
		}
	}
	return env, err
}

func mask(r task.Request, secrets secret.Set) task.Request {
	if r.Command != nil {
		// One pass over all the arguments, however many there are.
		joined := secrets.Hide(strings.Join(task.Strings(r.Command), "\x00"))
		r.Command = task.OSStrings(strings.Split(joined, "\x00"))
	}
	r.Prompt, r.Check = secrets.Hide(r.Prompt), secrets.Hide(r.Check)
	return r
}

// Rerun queues a new task with an earlier one's request.
func (s *Service) Rerun(ctx context.Context, lookup string, in api.Rerun) (task.Task, error) {
	old, err := s.Task(ctx, lookup)
	if err != nil {
		return old, err
	}
	if old.Runner != task.RunnerProcess {
		return task.Task{}, invalid("errand did not run task %s, so it has no request to repeat", old.ID.Short())
	}
	private, err := s.Files.Private(ctx, old)
	if err != nil {
		return task.Task{}, explain(err)
	}
	again := api.Submit{Common: in.Common, Request: private.Request, Env: in.Env}
	again.Dir = cmp.Or(in.Dir, again.Dir)
	again.Label = cmp.Or(in.Label, old.Label)
	if in.FlowID == "" {
		again.Requester = cmp.Or(in.Requester, old.OwnerKey)
	}
	if in.Webhook == "" && old.Origin != nil {
		again.Webhook, again.UseDefaultDestination = private.Webhook, old.Origin.Channel == task.ChannelCommand
		again.Notify = cmp.Or(in.Notify, old.Notify)
	}
	return answer(s.submit(ctx, again, task.Strings(private.Secrets)))
}
