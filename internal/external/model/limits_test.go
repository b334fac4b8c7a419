package model_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

func prose(tokens int) string { return strings.Repeat("The quick fox naps. ", tokens/5) }

func TestAnthropicGetsTheModelsOwnOutputLimit(t *testing.T) {
	for _, limit := range []int{128_000, 64_000, 8192} {
		s := serve(t, fake.InOrder(fake.Say("hi")), fake.OutputLimit(limit))
		complete(t, s.Provider(model.Anthropic), hello())
		equal(t, lastRequest(s).MaxOutput, limit)

		r := hello()
		r.MaxOutput = limit + 1
		_ = failsAtOnce(t, s.Provider(model.Anthropic), r, fmt.Sprint("> ", limit))
	}
}

func TestAnthropicCachesEachStepForTheNext(t *testing.T) {
	s, r := serve(t, thinker), withTools()
	r.System = prose(2000)
	client := model.NewClient(s.Provider(model.Anthropic), fake.Model)
	first, second := step(t, client, &r).Usage, step(t, client, &r).Usage
	equal(t, []int64{first.CacheRead, first.CacheWrite}, []int64{0, first.Input})
	if second.CacheRead < 2000 || second.CacheRead+second.CacheWrite != second.Input {
		t.Errorf("got %+v", second)
	}
}

func TestAnEffortThatAnAPILacksIsItsLowest(t *testing.T) {
	s, r := serve(t, fake.InOrder(fake.Say("hi"))), hello()
	r.Effort = "none"
	complete(t, s.Provider(model.Anthropic), r)
	equal(t, lastRequest(s).Effort, "low")
}

func TestAModelThatTakesToolsOnlyThroughResponsesKeepsItsReasoning(t *testing.T) {
	s, r := serve(t, thinker, fake.Models("gpt-6-sol")), withTools()
	client := model.NewClient(s.Provider(model.OpenAI), "gpt-6-sol")
	step(t, client, &r)
	step(t, client, &r)
	got := lastRequest(s)
	equal(t, []string{string(got.API), got.Effort, got.Thinking[0]}, []string{"openai-responses", "", "step 0"})
}

// However the conversation grows, no reply is taken that was written without the job.
func TestASilentLossOfTheOldestMessagesIsAFullContext(t *testing.T) {
	for name, c := range map[string]struct {
		api     model.API
		vendor  fake.Vendor
		outputs []int
	}{
		"Ollama":              {model.OpenAI, fake.Ollama, []int{5, 45, 300, 1500, 3000, 20_000}},
		"a server that hides": {model.OpenAI, 0, []int{300, 1500, 3000, 20_000}},
		"Ollama as Anthropic": {model.Anthropic, fake.Ollama, []int{300, 20_000}},
	} {
		for _, tokens := range c.outputs {
			t.Run(fmt.Sprint(name, " ", tokens), func(t *testing.T) {
				s := serve(t, fake.InOrder(fake.Call("write", "{}")), fake.Like(c.vendor), fake.Window(4096))
				client, r := model.NewClient(s.Provider(c.api), fake.Model), withTools()
				r.System = prose(1500)
				for {
					reply, err := client.Complete(t.Context(), r)
					if err != nil {
						equal(t, errors.Is(err, model.ErrContextFull), true)
						wantError(t, err, "about 4096 tokens", "OLLAMA_CONTEXT_LENGTH")
						equal(t, reply.Usage.Input > 0, true)
						equal(t, model.RequestTokens(r) > 4096, true)
						return
					}
					if lastRequest(s).First() != "hello" {
						t.Fatalf("a reply was taken after %d messages, of which the model saw %d", len(r.Messages),
							len(lastRequest(s).Messages))
					}
					r.Messages = append(r.Messages, assistant("", reply.Calls...),
						result(reply.Calls[0].ID, prose(tokens)))
				}
			})
		}
	}
}

func TestTextThatHasFewTokensIsNotTakenForLost(t *testing.T) {
	for text, counted := range map[string]int64{
		strings.Repeat("=", 64_000):                  1000,
		strings.Repeat("a       \n", 8000):           16_000,
		strings.Repeat("internationalization ", 5e3): 10_000,
		prose(10_000): 1, // No count at all, in effect.
	} {
		s := serve(t, fake.InOrder(fake.Say("hi").Using(counted, 1)))
		complete(t, s.Provider(model.OpenAI), model.Request{System: prose(100), Messages: []model.Message{user(text)}})
	}
}

func TestAModelThatIsNotOfferedIsRefusedWithThoseThatAre(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, nil, fake.Models("alpha", "qwen3:latest", "models/gemini", "org/big"))
		p := s.Provider(api)
		for _, name := range []string{"alpha", "qwen3", "gemini", "org/big:nitro"} {
			equal(t, p.CheckOffered(t.Context(), name), nil)
		}
		wantError(t, p.CheckOffered(t.Context(), "qwen4"),
			`no model "qwen4"; use one of test/qwen3:latest, test/alpha, test/gemini, test/org/big`)
		s.Close()
		equal(t, p.CheckOffered(t.Context(), "qwen4"), nil)
	})
}
