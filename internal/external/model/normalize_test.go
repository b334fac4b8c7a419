package model_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

func TestConversationsAreTidied(t *testing.T) {
	read := call("a", "read", "{}")
	unanswered := result("a", "No result was recorded for this call.")
	unanswered.Failed = true
	type messages = []model.Message
	for name, c := range map[string]struct{ given, sent messages }{
		"roles in a row": {
			messages{user("a"), assistant(" "), user("b"), assistant("c"), assistant("d"), user("e")},
			messages{user("a\n\nb"), assistant("c\n\nd"), user("e")},
		},
		"the assistant at both ends": {
			messages{assistant("a")},
			messages{user("(Earlier messages are left out.)"), assistant("a"), user("(Continue.)")},
		},
		"the user before a result": {
			messages{user("a"), assistant("", read), user("b"), result("a", "")},
			messages{user("a"), assistant("", read), result("a", "(no output)"), user("b")},
		},
		"a result for another call": {
			messages{user("a"), assistant("", read), result("z", "stray")},
			messages{user("a"), assistant("", read), unanswered},
		},
		"a malformed call": {
			messages{user("a"), assistant("", call("a", "read file", `{"path`)), result("a", "b")},
			messages{user("a"), assistant("", call("a", "read_file", "{}")), result("a", "b")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyAPI(t, func(t *testing.T, api model.API) {
				s := serve(t, fake.InOrder(fake.Empty()))
				complete(t, s.Provider(api), model.Request{Messages: c.given})
				equal(t, s.Requests()[0].Messages, c.sent)
			})
		})
	}
}

func TestAnyConversationIsTaken(t *testing.T) {
	oneOf := func(t *rapid.T, values ...string) string { return rapid.SampledFrom(values).Draw(t, "") }
	ids := []string{"", "a", "b", "functions.read:0", "call00001", strings.Repeat("x", 50)}
	message := rapid.Custom(func(t *rapid.T) model.Message {
		text := oneOf(t, "", " \n", "words", "\xff")
		switch oneOf(t, "user", "result", "assistant") {
		case "user":
			return user(text)
		case "result":
			return result(oneOf(t, ids...), text)
		}
		m := assistant(text)
		for range rapid.IntRange(0, 3).Draw(t, "calls") {
			m.Calls = append(m.Calls,
				call(oneOf(t, ids...), oneOf(t, "", "read", "読む", strings.Repeat("n", 70)),
					oneOf(t, "", "{}", "[]", `{"a`)))
		}
		return m
	})
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Empty()), fake.StrictTemplate(), fake.Unrecorded())
		rapid.Check(t, func(t *rapid.T) {
			r := model.Request{Messages: rapid.SliceOfN(message, 0, 8).Draw(t, "messages")}
			if _, err := ask(t.Context(), s.Provider(api), r); err != nil {
				t.Fatal(err)
			}
		})
	})
}

func TestAStrictTemplateGetsATurnBetweenAResultAndTheUser(t *testing.T) {
	s := serve(t, fake.InOrder(fake.Empty()), fake.StrictTemplate())
	r := hello()
	r.Messages = append(r.Messages, assistant("", call("a", "read", "{}")), result("a", "text"), user("hurry"))
	complete(t, s.Provider(model.OpenAI), r)
	equal(t, s.Requests()[0].Messages[2:], []model.Message{result("a", "text"), assistant("(Noted.)"), user("hurry")})
}
