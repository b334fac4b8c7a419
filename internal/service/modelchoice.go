package service

import (
	"context"
	"strings"
	"unicode"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

// checkModelChoice trims a request's model and effort, and refuses them, and read-only work, where
// they have no meaning. Whether the agent offers that model and effort is checked once it is known.
func checkModelChoice(r *task.Request) error {
	runtime := runtimeOf(*r)
	approvesAll := strings.EqualFold(strings.TrimSpace(string(r.Approve)), string(task.ApproveAll))
	switch {
	case runtime == task.CLI && (r.Model != "" || r.Effort != ""):
		return invalid("a model and an effort are for an agent, and a command has neither; leave them out")
	case r.ReadOnly && runtime != task.ACP:
		return invalid("only a coding agent can be made read-only; name one, as with --acp")
	case r.ReadOnly && approvesAll:
		return invalid(
			"a read-only agent may change nothing, so its approval policy cannot be all; leave one of the two out")
	}
	var err error
	if r.Model, err = trimmedName("the model", r.Model); err != nil {
		return err
	}
	r.Effort, err = trimmedName("the effort", r.Effort)
	return err
}

// trimmedName returns an optional name without the spaces around it. One that is only spaces is
// refused: it most likely comes from an unset variable, and the default is not what was meant.
func trimmedName(what, given string) (string, error) {
	name := strings.TrimSpace(given)
	switch {
	case name == "" && given != "":
		return "", invalid("%s is blank; give a name, or leave it out", what)
	case strings.ContainsFunc(name, unicode.IsControl):
		return "", invalid("%s has a line break or another control character in it; give one name", what)
	}
	return name, checkSizes(sized{what, len(name), maxName})
}

// agentFor returns a request's built-in agent, with the model and the effort that the request chose.
func (s *Service) agentFor(r task.Request) (config.Agent, error) {
	settings := s.Config()
	a, err := settings.Agent(r.AgentID)
	if err == nil {
		a, err = settings.WithModel(a, r.Model, r.Effort)
	}
	if err != nil {
		return a, invalid("%v", err)
	}
	return a, nil
}

// checkModelOffered asks the provider whether it has the model that a draft chose for a built-in agent.
// That can take seconds, so it is done when someone asks for work, and not at each run of a job.
// A model that the config names passes unasked, since a provider's list may lack it.
func (s *Service) checkModelOffered(ctx context.Context, d *draft) error {
	if d == nil || d.Task.Runner != task.RunnerAgent || d.Request.Model == "" {
		return nil
	}
	settings := s.Config()
	provider, name, err := settings.Model(d.Request.Model)
	if err == nil && !settings.Names(provider, name) {
		err = settings.Server(provider).CheckOffered(ctx, name)
	}
	if err != nil {
		return invalid("%v", err)
	}
	return nil
}
