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
	// ImageModel is a model of OpenAI's images API or of fal, written likewise.
	ImageModel string `toml:"image_model"`
	// VideoModel is a model of fal.
	VideoModel string `toml:"video_model"`
	// MusicModel is a model of fal.
	MusicModel string `toml:"music_model"`

	// Exec says whether it may start processes: "ask", "allow" or "deny".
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
	// MaxWakes bounds the wakes in a row that the agent's own work causes.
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
)

// Provider is a [providers.NAME] section: a server of models. Those named "openai",
// "anthropic" and "fal" need no section.
type Provider struct {
	Name string `toml:"-"`
	// API is "openai", "anthropic" or "fal". If it is not set, it is NAME if that is one
	// of them, and otherwise "openai".
	API string `toml:"api"`
	// BaseURL is the server's address, if it is not the API's own service.
	BaseURL string `toml:"base_url"`
	// APIKeyEnv names the variable with the key. Without a BaseURL it is OPENAI_API_KEY,
	// ANTHROPIC_API_KEY or FAL_KEY.
	APIKeyEnv string `toml:"api_key_env"`
	// Timeout is how long a model may send nothing, if not 5 minutes.
	Timeout Duration         `toml:"timeout"`
	Prices  map[string]Price `toml:"prices"`
}

// Price is a [providers.NAME.prices.MODEL] section: dollars for a million tokens.
type Price struct {
	// Input is the price of those that the model is sent.
	Input float64 `toml:"input"`
	// Output is the price of those that it writes.
	Output float64 `toml:"output"`
}

// usualKeys are the variables that the APIs' own services are used with.
var usualKeys = map[string]string{"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "fal": "FAL_KEY"}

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
	a.Timezone.Location = cmp.Or(a.Timezone.Location, time.Local)
	a.ContextTokens, a.MaxSteps = cmp.Or(a.ContextTokens, 64_000), cmp.Or(a.MaxSteps, 100)
	a.MaxDepth, a.MaxChildren, a.MaxWakes = cmp.Or(a.MaxDepth, 5), cmp.Or(a.MaxChildren, 5), cmp.Or(a.MaxWakes, 10)
	if !ok && id != MainAgent {
		return a, fmt.Errorf("there is no agent named %.80q; use %s, or add a section [agents.NAME] to errand.toml", id, strings.Join(c.AgentIDs(), ", "))
	}
	return a, nil
}

// Day names the day that a time falls on, for the agent's daily limit.
func (a Agent) Day(at time.Time) string { return at.In(a.Timezone.Location).Format(time.DateOnly) }

// ChatModel returns the provider and the name of the model that an agent thinks with.
func (c *Config) ChatModel(a Agent) (Provider, string, error) {
	if a.Model == "" {
		return Provider{}, "", fmt.Errorf(`the agent %s has no model. Add lines such as these to %s:

  [providers.local]
  api = "openai"                          # or "anthropic"
  base_url = "http://127.0.0.1:11434/v1"  # leave out for the API's own service
  # api_key_env = "OPENAI_API_KEY"

  [agents.%[1]s]
  model = "local/qwen3"`, a.ID, cmp.Or(c.path, "errand.toml"))
	}
	return c.Model(a.Model)
}

// Model resolves "provider/model".
func (c *Config) Model(ref string) (Provider, string, error) {
	name, model, _ := strings.Cut(ref, "/")
	p, ok := c.Providers[fold(name)]
	if model = strings.TrimSpace(model); !ok || model == "" {
		return p, "", fmt.Errorf("the model %q names no provider of errand.toml; write it as provider/model, and add a section [providers.NAME] for that provider", ref)
	}
	return p, model, nil
}

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// folded returns sections by their names in lower case.
func folded[T any](table string, sections map[string]T) (map[string]T, error) {
	byName := map[string]T{}
	for name, section := range sections {
		if _, twice := byName[fold(name)]; twice || fold(name) == "" || strings.ContainsAny(fold(name), ":/ \t") {
			return nil, fmt.Errorf("[%s.%s]: a name must be one word with no colon or slash, and differ from the others by more than letter case", table, name)
		}
		byName[fold(name)] = section
	}
	return byName, nil
}

// settleAgents checks the sections on agents and providers, and completes them.
func (c *Config) settleAgents() (err error) {
	var providersErr error
	c.Agents, err = folded("agents", c.Agents)
	c.Providers, providersErr = folded("providers", c.Providers)
	if err = errors.Join(err, providersErr); err != nil {
		return err
	}
	for id, a := range c.Agents {
		if a.Exec = ExecPolicy(fold(string(a.Exec))); !slices.Contains([]ExecPolicy{"", ExecAsk, ExecAllow, ExecDeny}, a.Exec) {
			return fmt.Errorf(`agents.%s.exec is %q; use "ask", "allow" or "deny"`, id, a.Exec)
		}
		if min(a.ContextTokens, a.MaxSteps, a.MaxDepth, a.MaxChildren, a.MaxWakes) < 0 || a.DailyTokens < 0 {
			return fmt.Errorf("[agents.%s] has a negative limit; give a positive one, or remove the key for its default", id)
		}
		c.Agents[id] = a
		for _, ref := range []string{a.Model, a.ImageModel, a.VideoModel, a.MusicModel} {
			name, _, _ := strings.Cut(fold(ref), "/")
			if _, set := c.Providers[name]; !set && usualKeys[name] != "" {
				c.Providers[name] = Provider{} // The well-known services need no section.
			}
		}
	}
	for name, p := range c.Providers {
		if p.Name, p.API = name, fold(p.API); p.API == "" {
			if p.API = "openai"; usualKeys[name] != "" {
				p.API = name
			}
		}
		if usualKeys[p.API] == "" {
			return fmt.Errorf(`providers.%s.api is %q; use "openai", "anthropic" or "fal"`, name, p.API)
		}
		if p.BaseURL, p.APIKeyEnv = strings.TrimSpace(p.BaseURL), strings.TrimSpace(p.APIKeyEnv); p.BaseURL == "" {
			p.APIKeyEnv = cmp.Or(p.APIKeyEnv, usualKeys[p.API])
		}
		c.Providers[name] = p
	}
	return nil
}
