package admission

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/process"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

// DefaultAgentTimeout gives every agent's turn a deadline.
const DefaultAgentTimeout = 24 * time.Hour

// Submit stores the work that a caller asks for.
func (a *Admitter) Submit(ctx context.Context, spec Spec) (task.Task, error) {
	d, err := a.Work(ctx, spec)
	if err != nil {
		return task.Task{}, err
	}
	if err := a.CheckModelOffered(ctx, d); err != nil {
		return task.Task{}, err
	}
	return a.Admit(ctx, d)
}

// Work drafts a command, a coding agent's turn or a sub-agent, whichever the request describes.
func (a *Admitter) Work(ctx context.Context, spec Spec) (*Draft, error) {
	if err := cmp.Or(a.applyProject(&spec), checkWork(&spec)); err != nil {
		return nil, err
	}
	if err := a.guardAgent(ctx, &spec); err != nil {
		return nil, err
	}
	spec.StdinBytes = len(spec.Stdin)
	runtime := runtimeOf(spec.Request)
	spec.Runtime = cmp.Or(spec.Runtime, runtime)
	build := a.command
	switch runtime {
	case task.ACP:
		build = a.codingAgent
	case task.Subagent:
		build = a.builtinAgent
	}
	d, err := build(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := a.route(ctx, d, spec); err != nil {
		return nil, err
	}
	return d, a.place(ctx, spec, d)
}

// runtimeOf says which kind of work a request describes.
func runtimeOf(r task.Request) task.Runtime {
	switch {
	case r.Agent != "":
		return task.ACP
	case len(r.Command) == 0 && (r.Prompt != "" || r.AgentID != ""):
		return task.Subagent
	}
	return task.CLI
}

func (a *Admitter) command(ctx context.Context, spec Spec) (*Draft, error) {
	spec.Dir = dirOrHome(spec.Dir)
	env := envIn(spec.Dir, a.envOrDefault(spec.Env))
	a.decideSandbox(&spec)
	if err := a.checkSandbox(ctx, spec, env); err != nil {
		return nil, err
	}
	d, err := a.newDraft(ctx, spec, task.RunnerProcess, env)
	if err != nil {
		return nil, err
	}
	d.setRequest(spec.Request)
	d.stdin = spec.Stdin
	return d, nil
}

func (a *Admitter) codingAgent(ctx context.Context, spec Spec) (*Draft, error) {
	settings := a.Config()
	agent, err := process.FindAgent(settings, spec.Agent)
	if err != nil {
		return nil, input.Invalid("%v", err)
	}
	policy, err := input.ChooseIfSet("the approval policy", spec.Approve, task.ApprovalPolicies()...)
	if err != nil {
		return nil, err
	}
	if err := acp.CheckBudget(agent.Name, spec.MaxTokens, spec.MaxCost); err != nil {
		return nil, input.Invalid("%v", err)
	}
	spec.Agent = agent.Name
	spec.TimeoutMs = cmp.Or(spec.TimeoutMs, DefaultAgentTimeout.Milliseconds())
	spec.Dir = dirOrHome(spec.Dir)

	env := a.envOrDefault(spec.Env)
	sessionKey := sessionkey.ACP(agent.Name, uuid.NewString())
	var kept *ledger.SessionRef
	if spec.Session == "" && spec.AgentSession != nil {
		kept, sessionKey = spec.AgentSession, spec.AgentSession.Key
	}
	if spec.Session != "" {
		kept = new(KeptAgentSession(agent.Name, plain.Line(spec.Session)))
		sessionKey = kept.Key
		if env, err = a.followUp(ctx, kept.Key, &spec, env); err != nil {
			return nil, err
		}
		env = proc.Setenv(env, rundir.EnvNamed, strings.Join(spec.PassEnv, " "))
	}
	env = envIn(spec.Dir, env)
	a.decideSandbox(&spec)
	spec.Approve = cmp.Or(policy, defaultApproval(spec.Request))
	if err := a.checkSandbox(ctx, spec, env); err != nil {
		return nil, err
	}
	mayRunElsewhere := spec.On != "" && a.inFleet()
	if !mayRunElsewhere {
		if err := process.CheckInstalled(agent, string(spec.Dir), env); err != nil {
			return nil, input.Invalid("%v", err)
		}
	}

	d, err := a.newDraft(ctx, spec, task.RunnerProcess, process.PassEnv(settings, agent.Name, env))
	if err != nil {
		return nil, err
	}
	d.setRequest(spec.Request)
	d.Session = kept
	d.Task.AgentID, d.Task.ChildSessionKey = agent.Name, sessionKey
	d.Task.MaxTokens, d.Task.MaxCost = spec.MaxTokens, spec.MaxCost
	return d, nil
}

// defaultApproval lets a sandboxed agent do as it asks, since the walls hold whatever that is.
func defaultApproval(r task.Request) task.ApprovalPolicy {
	if r.IsSandboxed() && !r.ReadOnly {
		return task.ApproveAll
	}
	return task.ApproveAsk
}

// followUp gives a kept agent's next task what its latest had, so that the agent, the check and the
// record agree: the directory, unless the spec moves it, the sandbox, and the variables given by name.
// It returns the next task's environment.
func (a *Admitter) followUp(ctx context.Context, sessionKey string, spec *Spec, env []string) ([]string, error) {
	latest, found, err := a.Ledger.LatestInSession(ctx, sessionKey, task.RunnerProcess)
	if !found {
		return env, err
	}
	earlier, err := a.Ledger.Request(ctx, latest.ID)
	if err != nil {
		return nil, err
	}
	if !spec.MoveSession {
		spec.Dir = earlier.Dir
		spec.ContinueIn(latest)
	}
	spec.Confinement = InheritConfinement(spec.Confinement, earlier.Confinement)
	earlierEnv, err := a.Files.Env(ctx, latest.ID)
	inherited := proc.Select(earlierEnv, without(earlier.PassEnv, spec.PassEnv))
	for _, entry := range inherited {
		name, _, _ := strings.Cut(entry, "=")
		spec.PassEnv = append(spec.PassEnv, name)
	}
	return proc.Override(env, inherited), err
}

// builtinAgent applies no default directory or environment. The agent's commands get the agent's own.
func (a *Admitter) builtinAgent(ctx context.Context, spec Spec) (*Draft, error) {
	agent, err := a.FindAgent(spec.Request)
	if err != nil {
		return nil, err
	}
	spec.AgentID = agent.ID
	spec.TimeoutMs = cmp.Or(spec.TimeoutMs, DefaultAgentTimeout.Milliseconds())
	session := ledger.SessionRef{Key: sessionkey.Subagent(agent.ID, uuid.NewString()), Kind: task.SessionTask}
	if spec.AgentSession != nil {
		session = *spec.AgentSession
	}
	session.AgentID = cmp.Or(session.AgentID, agent.ID)
	// The config's default is applied to its commands, as they start.
	if hasSandboxLists(spec.Confinement) {
		spec.Sandbox = new(true)
	}
	if err := a.checkSandbox(ctx, spec, a.envOrDefault(spec.Env)); err != nil {
		return nil, err
	}

	d, err := a.newDraft(ctx, spec, task.RunnerAgent, envIn(spec.Dir, task.Strings(spec.Env)))
	if err != nil {
		return nil, err
	}
	d.setRequest(spec.Request)
	d.Session = &session
	d.Task.AgentID, d.Task.ChildSessionKey = agent.ID, session.Key
	d.Task.MaxTokens = spec.MaxTokens
	return d, nil
}

func dirOrHome(dir task.OSString) task.OSString {
	home, _ := os.UserHomeDir()
	return cmp.Or(dir, task.OSString(home), "/")
}

// envOrDefault returns the caller's environment, even an empty one, or the default if there is none.
func (a *Admitter) envOrDefault(env []task.OSString) []string {
	if env == nil {
		return a.Environ()
	}
	return task.Strings(env)
}

// envIn adapts a caller's environment to work in dir, and drops what errand had set for the caller alone.
func envIn(dir task.OSString, env []string) []string {
	// A shell trusts PWD, so it must not name some other directory.
	pwd := proc.Getenv(env, "PWD")
	if pwd != "" && pwd != string(dir) {
		env = proc.Setenv(env, "PWD", string(dir))
	}
	return proc.Unsetenv(env, proc.EnvRole, rundir.EnvSession, variable.OutputFile)
}

// FindAgent returns a request's built-in agent, with the model and the effort that the request chose.
// An agent that has no model is an error.
func (a *Admitter) FindAgent(r task.Request) (config.Agent, error) {
	settings := a.Config()
	agent, err := settings.Agent(r.AgentID)
	if err == nil {
		agent, err = settings.WithModel(agent, r.Model, r.Effort)
	}
	if err != nil {
		return agent, input.Invalid("%v", err)
	}
	return agent, nil
}

// FindCodingAgent returns the usual name of a coding agent that could be started here, in dir.
func (a *Admitter) FindCodingAgent(name, dir string) (string, error) {
	agent, err := process.FindAgent(a.Config(), name)
	if err == nil {
		err = process.CheckInstalled(agent, dir, a.Environ())
	}
	if err != nil {
		return "", input.Invalid("%v", err)
	}
	return agent.Name, nil
}

// KeptAgentSession names the session of a coding agent that is kept for follow-ups.
func KeptAgentSession(agent, name string) ledger.SessionRef {
	return ledger.SessionRef{Key: strings.ToLower(sessionkey.ACP(agent, name)), AgentID: agent, Kind: task.SessionACP}
}

// CheckModelOffered asks the provider whether it has the model that a draft chose for a built-in agent.
// That can take seconds, so it is done when someone asks for work, and not at each run of a job.
// A model that the config names is taken on trust, since a provider's list may lack it.
func (a *Admitter) CheckModelOffered(ctx context.Context, d *Draft) error {
	if !d.Task.IsBuiltinAgent() || d.Request.Model == "" {
		return nil
	}
	return a.CheckModel(ctx, d.Request.AgentID, d.Request.Model)
}

// CheckModel is CheckModelOffered for a "provider/model" that an agent is to use.
func (a *Admitter) CheckModel(ctx context.Context, agentID, model string) error {
	if _, err := trimmedName("the model", model); err != nil {
		return err
	}
	if _, err := a.FindAgent(task.Request{AgentID: agentID, Model: model}); err != nil {
		return err
	}
	settings := a.Config()
	provider, name, err := settings.Model(model)
	if err == nil && !settings.Names(provider, name) {
		err = settings.Server(provider).CheckOffered(ctx, name)
	}
	if err != nil {
		return input.Invalid("%v", err)
	}
	return nil
}
