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

// Agent is an [agents.NAME] section. Config.Agent fills in the defaults.
type Agent struct {
	ID string `toml:"-"`
	// The models are written "provider/model".
	Model      string `toml:"model"`
	ImageModel string `toml:"image_model"`
	VideoModel string `toml:"video_model"`
	MusicModel string `toml:"music_model"`

	Exec      ExecPolicy `toml:"exec"`
	Workspace string     `toml:"workspace"`

	HeartbeatEvery *Period `toml:"heartbeat_every"`
	ActiveHours    *Hours  `toml:"active_hours"`
	// Timezone is that of ActiveHours, and of the day that DailyTokens covers.
	Timezone Zone `toml:"timezone"`

	// ContextTokens is how much the model can be sent at once.
	ContextTokens int `toml:"context_tokens"`
	// MaxSteps bounds a task, or a turn that has none.
	MaxSteps    int `toml:"max_steps"`
	MaxDepth    int `toml:"max_depth"`
	MaxChildren int `toml:"max_children"`
	MaxWakes    int `toml:"max_wakes"`
	// DailyTokens is zero for no limit.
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

// Provider is a [providers.NAME] section.
type Provider struct {
	Name      string `toml:"-"`
	API       string `toml:"api"`
	BaseURL   string `toml:"base_url"`
	APIKeyEnv string `toml:"api_key_env"`
	// Timeout is how long the server may send nothing.
	Timeout Duration         `toml:"timeout"`
	Prices  map[string]Price `toml:"prices"`
}

// Price is what a million tokens of a model cost.
type Price struct {
	Input  float64 `toml:"input"`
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
