package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// MainAgent is the agent that exists whether or not it has a section.
const MainAgent = "main"

// Agent is an [agents.NAME] section: a built-in agent. A limit of 0 means its default.
type Agent struct {
	ID string `toml:"-"`
	// Model is what it thinks with, written "provider/model".
	Model string `toml:"model"`
	// FallbackModels are the models to try, in order, while that one is unavailable.
	FallbackModels []string `toml:"fallback_models"`
	// Effort is how hard the model thinks: "none", "minimal", "low", "medium", "high", "xhigh"
	// or "max". If it is not set, the provider chooses.
	Effort string `toml:"effort"`
	// MaxOutputTokens bounds one reply, thinking included. If it is not set, the model's own limit does.
	MaxOutputTokens int `toml:"max_output_tokens"`
	// OutageTimeout is how long a turn keeps trying while no model is available.
	OutageTimeout Duration `toml:"outage_timeout"`
	// ImageModel is a model of OpenAI's images API or of fal, written "provider/model".
	ImageModel string `toml:"image_model"`
	// VideoModel is a model of fal.
	VideoModel string `toml:"video_model"`
	// MusicModel is a model of fal.
	MusicModel string `toml:"music_model"`
	// TranscribeModel turns voice messages into text. It is a model of OpenAI's transcriptions API.
	TranscribeModel string `toml:"transcribe_model"`

	// Exec says whether it may start processes: "ask", "allow", "deny", or "sandbox" to confine them
	// and ask nobody.
	Exec ExecPolicy `toml:"exec"`
	// Workspace is its directory, if not the one in the state root. A relative path is
	// taken from the state root.
	Workspace string `toml:"workspace"`

	// HeartbeatEvery is the time between heartbeats, or "off".
	HeartbeatEvery *Period `toml:"heartbeat_every"`
	// ActiveHours keeps heartbeats to a part of the day, such as "08:00-22:00".
	ActiveHours *Hours `toml:"active_hours"`
	// Timezone is the zone of ActiveHours and of the day that DailyTokens covers, if not
	// the gateway's.
	Timezone Zone `toml:"timezone"`

	// ContextTokens is the size of the model's context, with room for its reply.
	ContextTokens int `toml:"context_tokens"`
	// MaxSteps bounds the model's replies in a task, or in a turn that has none.
	MaxSteps int `toml:"max_steps"`
	// MaxDepth bounds the nesting of sub-agents.
	MaxDepth int `toml:"max_depth"`
	// MaxChildren bounds the sub-agents that a session has active.
	MaxChildren int `toml:"max_children"`
	// MaxWakes bounds how often in a row the agent's own work may start a turn, with no message from a person.
	MaxWakes int `toml:"max_wakes"`
	// DailyTokens bounds all of its turns in a day, if it is set.
	DailyTokens int64 `toml:"daily_tokens"`
}

// ExecPolicy says whether an agent may start processes.
type ExecPolicy string

// The policies.
const (
	ExecAsk   ExecPolicy = "ask"
	ExecAllow ExecPolicy = "allow"
	ExecDeny  ExecPolicy = "deny"
	// ExecSandbox confines them, and asks nobody.
	ExecSandbox ExecPolicy = "sandbox"
)

// AgentIDs returns the agents' names, in order.
func (c *Config) AgentIDs() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(c.Agents)), MainAgent))))
}

// Agent returns an agent's settings. The empty name means MainAgent.
func (c *Config) Agent(id string) (Agent, error) {
	id = cmp.Or(fold(id), MainAgent)
	a, ok := c.Agents[id]
	a.ID, a.Exec = id, cmp.Or(a.Exec, ExecAsk)
	a.HeartbeatEvery = cmp.Or(a.HeartbeatEvery, &Period{30 * time.Minute})
	a.OutageTimeout.Duration = cmp.Or(a.OutageTimeout.Duration, 30*time.Minute)
	a.Timezone.Location = cmp.Or(a.Timezone.Location, time.Local)
	a.ContextTokens, a.MaxSteps = cmp.Or(a.ContextTokens, 64_000), cmp.Or(a.MaxSteps, 100)
	a.MaxDepth, a.MaxChildren, a.MaxWakes = cmp.Or(a.MaxDepth, 5), cmp.Or(a.MaxChildren, 5), cmp.Or(a.MaxWakes, 10)
	if !ok && id != MainAgent {
		return a, fmt.Errorf("there is no agent named %.80q; use %s, or add a section [agents.NAME] to errand.toml", id,
			strings.Join(c.AgentIDs(), ", "))
	}
	return a, nil
}

// Models returns the values of all of an agent's keys that name a model. Those that are not set are empty.
func (a Agent) Models() []string {
	return append([]string{a.Model, a.ImageModel, a.VideoModel, a.MusicModel, a.TranscribeModel}, a.FallbackModels...)
}

// Day names the day that a time falls on, for the agent's daily limit.
func (a Agent) Day(at time.Time) string { return at.In(a.Timezone.Location).Format(time.DateOnly) }

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// folded returns sections by their names in lower case.
func folded[T any](table string, sections map[string]T) (map[string]T, error) {
	byName := map[string]T{}
	for name, section := range sections {
		if _, twice := byName[fold(name)]; twice || fold(name) == "" || strings.ContainsAny(fold(name), ":/ \t") {
			return nil, fmt.Errorf("[%s.%s]: a name must be one word with no colon or slash, "+
				"and differ from the others by more than letter case", table, name)
		}
		byName[fold(name)] = section
	}
	return byName, nil
}

// completeAgents checks the sections on agents and providers, and completes them.
func (c *Config) completeAgents() (err error) {
	var providersErr error
	c.Agents, err = folded("agents", c.Agents)
	c.Providers, providersErr = folded("providers", c.Providers)
	if err = errors.Join(err, providersErr); err != nil {
		return err
	}
	if err := c.completeProviders(); err != nil {
		return err
	}
	for id, a := range c.Agents {
		a.Exec = ExecPolicy(fold(string(a.Exec)))
		if !slices.Contains([]ExecPolicy{"", ExecAsk, ExecAllow, ExecDeny, ExecSandbox}, a.Exec) {
			return fmt.Errorf(`agents.%s.exec is %q; use "ask", "sandbox", "allow" or "deny"`, id, a.Exec)
		}
		if min(a.ContextTokens, a.MaxSteps, a.MaxDepth, a.MaxChildren, a.MaxWakes, a.MaxOutputTokens) < 0 ||
			a.DailyTokens < 0 {
			return fmt.Errorf(
				"[agents.%s] has a negative limit; give a positive one, or remove the key for its default", id)
		}
		a.Effort = fold(a.Effort)
		if err := c.checkAgentModels(id, a); err != nil {
			return err
		}
		c.Agents[id] = a
	}
	return nil
}
