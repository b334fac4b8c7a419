package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

// thinker thinks "step N" and calls a tool, at every step.
func thinker(r fake.Request) fake.Reply {
	return fake.Say("On it.").Call("write", `{"n": 1}`).Call("write", "{}").After(fmt.Sprint("step ", r.Step()))
}

// step asks for a reply, and adds it to the request as it would come back from storage, with its results.
func step(t *testing.T, c *model.Client, r *model.Request) model.Reply {
	t.Helper()
	reply, err := c.Complete(t.Context(), *r)
	if err != nil {
		t.Fatal(err)
	}
	m := assistant(reply.Text, reply.Calls...)
	m.Reasoning = model.DecodeReasoning(reply.Reasoning.Encode())
	r.Messages = append(r.Messages, m)
	for _, c := range reply.Calls {
		r.Messages = append(r.Messages, result(c.ID, "done"))
	}
	return reply
}

func lastRequest(s *fake.Server) fake.Request { return s.Requests()[len(s.Requests())-1] }

var thinkers = map[string]struct {
	api    model.API
	vendor fake.Vendor
}{
	"OpenAI":     {api: model.Responses},
	"Anthropic":  {api: model.Anthropic},
	"DeepSeek":   {model.OpenAI, fake.DeepSeek},
	"Gemini":     {model.OpenAI, fake.Gemini},
	"OpenRouter": {model.OpenAI, fake.OpenRouter},
}

func TestReasoningGoesBackToItsProviderAlone(t *testing.T) {
	for name, c := range thinkers {
		t.Run(name, func(t *testing.T) {
			s, r := serve(t, thinker, fake.Like(c.vendor)), withTools()
			for range 3 {
				equal(t, step(t, model.NewClient(s.Provider(c.api), fake.Model), &r).Text, "On it.")
			}
			equal(t, lastRequest(s).Thinking, []string{"step 0", "step 1"})
			equal(t, s.Refusals(), nil)

			for otherName, other := range thinkers {
				next := serve(t, thinker, fake.Like(other.vendor))
				p := next.Provider(other.api)
				p.Name = otherName
				complete(t, p, r)
				equal(t, lastRequest(next).Thinking, nil)
				// These two refuse a call without reasoning, and then get a stand-in.
				equal(t, len(next.Refusals()) > 0, other.vendor == fake.DeepSeek || other.vendor == fake.Gemini)
			}
		})
	}
}

func TestAThinkingBlockIsLeftOutOnceItsPrefixHasChanged(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*model.Request)
		kept []string
	}{
		"the system prompt": {func(r *model.Request) { r.System = "Another day." }, nil},
		"the tools":         {func(r *model.Request) { r.Tools = append(r.Tools, model.Tool{Name: "read"}) }, nil},
		"an earlier result": {func(r *model.Request) { r.Messages[2].Text = "do…" }, []string{"step 0"}},
		"a gap":             {func(r *model.Request) { r.Messages[4].Reasoning = nil }, []string{"step 0"}},
		"nothing but more": {
			func(r *model.Request) { r.Messages = append(r.Messages, user("hurry")) },
			[]string{"step 0", "step 1", "step 2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, r := serve(t, thinker), withTools()
			client := model.NewClient(s.Provider(model.Anthropic), fake.Model)
			for range 3 {
				step(t, client, &r)
			}
			c.edit(&r)
			step(t, client, &r)
			equal(t, lastRequest(s).Thinking, c.kept)
			step(t, client, &r)
			equal(t, lastRequest(s).Thinking, append(c.kept, "step 3"))
			equal(t, s.Refusals(), nil)
		})
	}
}

func TestReasoningThatIsRefusedIsGivenUp(t *testing.T) {
	for name, c := range thinkers {
		if c.vendor == fake.DeepSeek {
			continue // It signs nothing.
		}
		t.Run(name, func(t *testing.T) {
			s, r := serve(t, thinker, fake.Like(c.vendor)), withTools()
			client := model.NewClient(s.Provider(c.api), fake.Model)
			stored := step(t, client, &r).Reasoning.Encode()
			damage := strings.NewReplacer("step 0", "[secret]", "c3RlcCAw", "AAAA") // The text, and its base64.
			r.Messages[1].Reasoning = model.DecodeReasoning(damage.Replace(stored))
			step(t, client, &r)
			refusals := len(s.Refusals())
			equal(t, refusals > 0, true)
			step(t, client, &r)
			equal(t, lastRequest(s).Thinking, []string{"step 1"})
			equal(t, len(s.Refusals()), refusals)
		})
	}
}
