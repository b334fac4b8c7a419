package config

import (
	"math"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
)

func completeConfig(t *testing.T, main Agent) (*Config, error) {
	t.Helper()
	c := &Config{Agents: map[string]Agent{"main": main}}
	return c, c.completeAgents()
}

func TestMistakesInAnAgentsModelsAreFoundAtOnce(t *testing.T) {
	for want, a := range map[string]Agent{
		"agents.main.effort: the anthropic API has no effort \"none\"; use one of low,": {
			Model:  "anthropic/a",
			Effort: "None",
		},
		`fallback_models: the model "lcoal/a" names no provider`: {
			FallbackModels: []string{"lcoal/a"},
		},
		"makes only media": {FallbackModels: []string{"fal/a"}},
		"an empty entry":   {FallbackModels: []string{" "}},
	} {
		if _, err := completeConfig(t, a); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", a, err, want)
		}
	}
}

func TestATaskMayChooseAWellKnownProviderThatNoAgentNames(t *testing.T) {
	c, _ := completeConfig(t, Agent{})
	a, err := c.WithModel(Agent{}, "Anthropic/a", "High")
	p, _, _ := c.ChatModel(a)
	if err != nil || a.Effort != "high" || p.APIKeyEnv != "ANTHROPIC_API_KEY" {
		t.Errorf("got %+v, %+v and %v", a, p, err)
	}
}

func TestCachedTokensArePricedApart(t *testing.T) {
	used := model.Usage{Input: 7e6, CacheRead: 2e6, CacheWrite: 4e6, Output: 1e6}
	for _, c := range []struct {
		api   string
		price Price
		want  float64
	}{
		{"openai", Price{Input: 10, Output: 3}, 73},
		{"anthropic", Price{Input: 10, Output: 3}, 10 + 2 + 50 + 3},
		{"anthropic", Price{Input: 10, Output: 3, CacheRead: new(0.0), CacheWrite: new(20.0)}, 10 + 80 + 3},
	} {
		p := Provider{API: c.api, Prices: map[string]Price{"m": c.price}}
		got, known := p.Cost("m", used)
		if !known || math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s, %+v: got $%v, want $%v", c.api, c.price, got, c.want)
		}
		_, otherKnown := p.Cost("other", used)
		if otherKnown {
			t.Error("a model without a price has a known cost")
		}
	}
}
