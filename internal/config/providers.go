package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/model"
)

// Provider is a [providers.NAME] section: a server of models. Those named "openai",
// "anthropic" and "fal" need no section.
type Provider struct {
	Name string `toml:"-"`
	// API is "openai", "openai-responses", "anthropic" or "fal". If it is not set, it is NAME if
	// that is one of them, and otherwise "openai". That means Chat Completions, except at OpenAI's
	// own service, which is always spoken to through its Responses API.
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
	// CacheRead is the price of input that is read from the provider's prompt cache. If it is not
	// set, it is the input price, or a tenth of that with Anthropic's API.
	CacheRead *float64 `toml:"cache_read"`
	// CacheWrite is the price of input that is written to that cache. If it is not set, it is the
	// input price, or a quarter more with Anthropic's API.
	CacheWrite *float64 `toml:"cache_write"`
}

// defaultKeyEnvs are the variables that the APIs' own services are used with.
var defaultKeyEnvs = map[string]string{
	"openai":           "OPENAI_API_KEY",
	"openai-responses": "OPENAI_API_KEY",
	"anthropic":        "ANTHROPIC_API_KEY",
	"fal":              "FAL_KEY",
}

// Cost returns what tokens of a model cost in dollars. known is false if the model has no price.
func (p Provider) Cost(name string, used model.Usage) (dollars float64, known bool) {
	price, known := p.Prices[name]
	read, write := price.Input, price.Input
	if model.API(p.API) == model.Anthropic {
		read, write = price.Input*0.1, price.Input*1.25
	}
	if price.CacheRead != nil {
		read = *price.CacheRead
	}
	if price.CacheWrite != nil {
		write = *price.CacheWrite
	}
	uncached := used.Input - used.CacheRead - used.CacheWrite
	total := float64(uncached)*price.Input + float64(used.Output)*price.Output +
		float64(used.CacheRead)*read + float64(used.CacheWrite)*write
	return total / 1e6, known
}

// Server returns a provider with its key, as package model takes it.
func (c *Config) Server(p Provider) model.Provider {
	return model.Provider{
		Name:    p.Name,
		API:     model.API(p.API),
		BaseURL: p.BaseURL,
		Key:     strings.TrimSpace(c.Getenv(p.APIKeyEnv)),
		KeyEnv:  p.APIKeyEnv,
		Silence: p.Timeout.Duration,
	}
}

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
	p, name, err := c.Model(a.Model)
	if err != nil {
		return p, "", err
	}
	if model.API(p.API).Efforts() == nil {
		return p, "", fmt.Errorf("the provider of %q makes only media; name a language model", a.Model)
	}
	return p, name, nil
}

// Model resolves "provider/model".
func (c *Config) Model(ref string) (Provider, string, error) {
	providerName, name, _ := strings.Cut(ref, "/")
	providerName, name = fold(providerName), strings.TrimSpace(name)
	p, found := c.Providers[providerName]
	if name != "" && (found || defaultKeyEnvs[providerName] != "") {
		return p.completed(providerName), name, nil
	}
	known := slices.AppendSeq([]string{"openai", "anthropic", "fal"}, maps.Keys(c.Providers))
	slices.Sort(known)
	return p, "", fmt.Errorf("the model %.200q names no provider of errand.toml; write it as provider/model, "+
		"where provider is one of %s, or add a section [providers.NAME]", ref,
		strings.Join(slices.Compact(known), ", "))
}

// WithModel returns an agent's settings for a task that chose a model, an effort, both or neither.
// It refuses a model with no provider, and an effort that the provider's API does not have.
// A model that was chosen has no fallbacks: it may have been chosen to keep the task's text local.
func (c *Config) WithModel(a Agent, ref, effort string) (Agent, error) {
	if ref != "" {
		a.Model, a.FallbackModels = ref, nil
	}
	p, _, err := c.ChatModel(a)
	if err != nil || effort == "" {
		return a, err
	}
	a.Effort = fold(effort)
	return a, model.API(p.API).CheckEffort(a.Effort)
}

// Names reports whether the config names a provider's model, for an agent or with a price.
func (c *Config) Names(p Provider, name string) bool {
	for _, a := range c.Agents {
		for _, ref := range a.Models() {
			other, otherName, err := c.Model(ref)
			if err == nil && other.Name == p.Name && otherName == name {
				return true
			}
		}
	}
	_, priced := p.Prices[name]
	return priced
}

// checkAgentModels finds the mistakes that would otherwise show only during an outage, or at every turn.
func (c *Config) checkAgentModels(id string, a Agent) error {
	for _, ref := range a.FallbackModels {
		if strings.TrimSpace(ref) == "" {
			return fmt.Errorf("agents.%s.fallback_models has an empty entry; write each as provider/model", id)
		}
		if _, _, err := c.ChatModel(Agent{Model: ref}); err != nil {
			return fmt.Errorf("agents.%s.fallback_models: %w", id, err)
		}
	}
	if a.TranscribeModel != "" {
		p, _, err := c.Model(a.TranscribeModel)
		if err == nil && model.API(p.API) != model.OpenAI && model.API(p.API) != model.Responses {
			err = fmt.Errorf(`the provider %s has no transcriptions API; name one whose api is "openai"`, p.Name)
		}
		if err != nil {
			return fmt.Errorf("agents.%s.transcribe_model: %w", id, err)
		}
	}
	if a.Effort == "" {
		return nil
	}
	api := model.OpenAI // It has every level. A model that is missing or wrong is reported when it is used.
	if p, _, err := c.ChatModel(a); err == nil {
		api = model.API(p.API)
	}
	if err := api.CheckEffort(a.Effort); err != nil {
		return fmt.Errorf("agents.%s.effort: %w", id, err)
	}
	return nil
}

// completeProviders checks the sections on providers, and completes them. A well-known service that an
// agent names is added to them, which makes its key one of the gateway's own secrets.
func (c *Config) completeProviders() error {
	for _, a := range c.Agents {
		for _, ref := range a.Models() {
			if p, _, err := c.Model(ref); err == nil {
				c.Providers[p.Name] = p
			}
		}
	}
	for name, p := range c.Providers {
		p = p.completed(name)
		if defaultKeyEnvs[p.API] == "" {
			return fmt.Errorf(`providers.%s.api is %q; use "openai", "openai-responses", "anthropic" or "fal"`,
				name, p.API)
		}
		for modelName, price := range p.Prices {
			if !price.isValid() {
				return fmt.Errorf("providers.%s.prices.%q has a price that is not from 0 to 1,000,000; correct it",
					name, modelName)
			}
		}
		c.Providers[name] = p
	}
	return nil
}

// maxPrice is a dollar for each token.
const maxPrice = 1e6

func (p Price) isValid() bool {
	for _, dollars := range []*float64{&p.Input, &p.Output, p.CacheRead, p.CacheWrite} {
		if dollars != nil && (*dollars < 0 || *dollars > maxPrice || math.IsNaN(*dollars)) {
			return false
		}
	}
	return true
}

// completed returns a provider's section with its name and its defaults.
func (p Provider) completed(name string) Provider {
	p.Name, p.API = name, fold(p.API)
	if p.API == "" && defaultKeyEnvs[name] != "" {
		p.API = name
	}
	p.API = cmp.Or(p.API, "openai")
	p.BaseURL, p.APIKeyEnv = strings.TrimSpace(p.BaseURL), strings.TrimSpace(p.APIKeyEnv)
	if p.BaseURL == "" {
		p.APIKeyEnv = cmp.Or(p.APIKeyEnv, defaultKeyEnvs[p.API])
	}
	return p
}
