package service

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/runner/generate"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

var _ agent.Work = (*Service)(nil)

// Ask queues a turn in a session as a task.
func (s *Service) Ask(ctx context.Context, in api.Ask) (task.Task, error) {
	if err := Authorize(ctx, TalkToAgents); err != nil {
		return task.Task{}, err
	}
	session, err := s.conversation(in.SessionKey, in.AgentID)
	if err != nil {
		return task.Task{}, err
	}
	in.SessionKey = session.Key
	request := task.Request{
		Prompt: in.Message, AgentID: session.AgentID, Model: in.Model, Effort: in.Effort,
		TimeoutMs: in.TimeoutMs, MaxTokens: in.MaxTokens, MaxSteps: in.MaxSteps,
	}
	d, err := s.prepare(ctx, api.Submit{Common: in.Common, Request: request}, nil)
	if err == nil {
		err = s.checkModelOffered(ctx, d)
	}
	if err != nil {
		return task.Task{}, explain(err)
	}
	origin := d.Task.Origin
	switch {
	case in.Chat == (api.Chat{}) && in.Webhook == "":
		d.Task.Origin, d.Destination, d.Task.Notify = nil, "", cmp.Or(in.Notify, task.Silent)
	case origin.IsChat():
		session.Route = &task.Route{Origin: *origin, Group: d.Via == ledger.ViaGroup}
	}
	// The session is the task's own, so it has nothing to be told.
	d.Task.Runtime, d.Task.ChildSessionKey, d.Session, d.Requester, d.Via = task.CLI, session.Key, &session, nil, ""
	return answer(s.admit(ctx, d))
}

// conversation names the session that a person means.
func (s *Service) conversation(key, agentID string) (ledger.SessionRef, error) {
	key, agentID, err := sessionkey.Parse(key, agentID)
	if err == nil {
		_, err = s.Config().Agent(agentID)
	}
	if err != nil {
		return ledger.SessionRef{}, invalid("%v", err)
	}
	return ledger.SessionRef{Key: key, AgentID: agentID, Kind: task.SessionChat}, nil
}

// thinkingAgent returns an agent that has a model.
func (s *Service) thinkingAgent(id string) (config.Agent, error) {
	return s.agentFor(task.Request{AgentID: id})
}

// asSubagent gives a draft a built-in agent, and a session of its own.
func (d *draft) asSubagent(agentID, key string) {
	d.Session = &ledger.SessionRef{
		Key:     cmp.Or(key, sessionkey.Subagent(agentID, uuid.NewString())),
		AgentID: agentID,
		Kind:    task.SessionTask,
	}
	d.Task.Runner, d.Task.AgentID, d.Task.ChildSessionKey = task.RunnerAgent, agentID, d.Session.Key
	d.Task.MaxTokens = d.Request.MaxTokens
}

// Delegate admits what an agent's tool asks for.
func (s *Service) Delegate(ctx context.Context, job agent.Job) (task.Task, error) {
	if earlier, found, err := s.Ledger.Existing(ctx, job.ID, ""); found || err != nil {
		return earlier, err
	}
	in := api.Submit{
		Common:  api.Common{TaskID: job.ID, Label: job.Label, Requester: job.From.Key},
		Request: job.Request,
	}
	in.Media = nil
	if job.Parent != nil {
		env, err := s.Files.WorkEnv(ctx, job.Parent.ID)
		if err != nil {
			return task.Task{}, err
		}
		ctx, in.Env, in.On = FromTask(ctx, job.Parent.ID), task.OSStrings(env), job.Parent.On
		parent, _ := s.Ledger.Request(ctx, job.Parent.ID) // A damaged one names nothing.
		in.Umask = parent.Umask
		if env != nil {
			in.PassEnv = parent.PassEnv
		}
	}
	var d *draft
	var err error
	if job.Request.Media != nil {
		d, err = s.prepareMedia(ctx, in.Common, job)
	} else {
		d, err = s.prepare(ctx, in, nil)
	}
	if err == nil {
		err = s.checkModelOffered(ctx, d)
	}
	if err != nil {
		return task.Task{}, err
	}
	if job.Continues != "" {
		d.asSubagent(d.Task.AgentID, job.Continues)
	}
	d.Task.Kind, d.InTurn, d.Depth = job.Kind, job.From.Turn.ID, job.From.Turn.Depth+1
	d.askedBy(ledger.SessionRef{Key: job.From.Key, AgentID: job.From.AgentID, Kind: job.From.Kind}, job.Route)
	if d.Task.IsToolCall() {
		d.Task.Lane = task.LaneFree
	}
	// The result is for the agent, which has yet to make something of it.
	if d.Via == ledger.ViaDirect && (d.Task.IsToolCall() || job.From.Kind == task.SessionTask) {
		d.Via = ledger.ViaSession
	}
	if job.Approval != "" {
		d.Gate = &ledger.Gate{Title: d.secrets.Hide(job.Approval), Timeout: s.Config().Tasks.ApprovalTimeout.Duration}
		if len(d.Gate.Title) > maxText {
			return task.Task{}, errors.New(
				"that is too long for a person to approve; write it to a file, and name the file")
		}
	}
	return s.admit(ctx, d)
}

func (s *Service) prepareMedia(ctx context.Context, c api.Common, job agent.Job) (*draft, error) {
	if _, err := generate.Prepare(s.Config(), job.Kind, job.Request); err != nil {
		return nil, err
	}
	d, err := s.newDraft(ctx, c, task.CLI, nil)
	if err != nil {
		return nil, err
	}
	d.setRequest(job.Request)
	d.Task.Runner = task.RunnerMedia
	return d, nil
}

// SecretsOf returns the secrets in the environment that a task was given.
func (s *Service) SecretsOf(ctx context.Context, id task.ID) (secret.Set, error) {
	env, err := s.Files.Env(ctx, id)
	return secret.InEnv(env), err
}

// Share lets every node of a fleet read files that were made here.
func (s *Service) Share(ctx context.Context, paths []string) error {
	return s.Files.Share(ctx, paths, s.Config().Tasks.MediaLimit.Bytes)
}

// Discard deletes an ended task before its time, unless it has started others: a cancel
// and a budget reach those through it.
func (s *Service) Discard(ctx context.Context, id task.ID) error {
	if children, err := s.Ledger.Children(ctx, id); len(children) > 0 || err != nil {
		return err
	}
	return s.Ledger.DoChores(ctx, ledger.Chores{Prune: []task.ID{id}}, s.Files.Remove)
}

// Park frees a task's slot while it waits.
func (s *Service) Park(id task.ID) (unpark func()) { return s.Engine.Park(id) }
