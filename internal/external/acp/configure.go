package acp

import (
	"fmt"

	sdk "github.com/coder/acp-go-sdk"
)

// configure gives the session a turn's model, effort and mode. The order matters: the levels
// of effort depend on the model, and a change of model can change the mode.
func (s *session) configure(calls setup, settings Settings) *Failure {
	defaults, last := s.conversation.Defaults, &s.conversation.Last
	modelFailure := s.choose(calls, &s.options.model, "model", settings.Model, defaults.Model,
		&last.Model)
	if modelFailure != nil {
		return modelFailure
	}
	if !s.options.effort.offers(defaults.Effort) {
		defaults.Effort = "" // It is a level of another model.
	}
	failure := s.choose(calls, &s.options.effort, "effort", settings.Effort, defaults.Effort, &last.Effort)
	if failure != nil {
		return failure
	}

	mode, err := modesOf(s.options.mode).choose(defaults.Mode, settings)
	if err != nil {
		return &Failure{Step: sdk.AgentMethodSessionSetMode, Cause: err.Error()}
	}
	last.Mode = mode
	return s.set(calls, &s.options.mode, mode)
}

// choose sets the option that --flag is for to the value that was asked for. If none was, but
// an earlier turn chose one, it goes back to the agent's default. chosen holds that earlier
// choice, and then this one.
func (s *session) choose(calls setup, o *option, flag, asked, agentDefault string, chosen *string) *Failure {
	if asked == "" {
		if *chosen == "" {
			return nil
		}
		failure := s.set(calls, o, agentDefault)
		if failure == nil {
			*chosen = ""
		}
		return failure
	}

	value, offered := o.find(asked)
	if !offered {
		cause := fmt.Sprintf("the agent does not offer the %s %q; it offers %s", flag, asked, o.list())
		if len(o.values) == 0 {
			cause = fmt.Sprintf("the agent offers no choice of %s here; leave out --%[1]s", flag)
		}
		return &Failure{Step: sdk.AgentMethodSessionSetConfigOption, Cause: cause}
	}
	*chosen = value
	return s.set(calls, o, value)
}

// setRequest holds the parameters of any of the calls that set an option.
type setRequest struct {
	SessionID sdk.SessionId `json:"sessionId"`
	ConfigID  string        `json:"configId,omitempty"`
	Value     string        `json:"value,omitempty"`
	ModeID    string        `json:"modeId,omitempty"`
	ModelID   string        `json:"modelId,omitempty"`
}

// set gives an option a value, and fails if the agent then reports another.
func (s *session) set(calls setup, o *option, value string) *Failure {
	if value == "" || value == o.current {
		return nil
	}
	method, request := o.method, setRequest{SessionID: s.id}
	switch method {
	case sdk.AgentMethodSessionSetMode:
		request.ModeID = value
	case methodSetModel:
		request.ModelID = value
	default:
		request.ConfigID, request.Value = o.configID, value
	}
	result, failure := setupCall[sessionOffers](calls, method, request)
	if failure != nil {
		return failure
	}
	o.current = value
	s.options.update(result.ConfigOptions)
	if o.current != value {
		cause := fmt.Sprintf("the agent was asked for %q, and chose %q", value, clip(o.current, maxWordBytes))
		return &Failure{Step: method, Cause: cause}
	}
	return nil
}
