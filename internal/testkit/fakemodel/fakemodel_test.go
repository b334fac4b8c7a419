package fakemodel_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemodel"
)

func TestMalformedRequestsAreRefused(t *testing.T) {
	const (
		chat, messages = "/v1/chat/completions", "/v1/messages"

		user     = `{"role":"user","content":"hi"}`
		chatCall = `{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f",` +
			`"arguments":"{}"}}]}`
		toolUse = `{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]}`
	)
	thought := func(signature string) string {
		return `{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":` + signature +
			`},{"type":"text","text":"a"}]}`
	}
	for _, c := range []struct{ path, messages, tools, want string }{
		{chat, user + "," + user, "null", "must alternate"},
		{messages, user + "," + user, "null", "must alternate"},
		{chat, user + "," + chatCall + "," + user, "null", "without results"},
		{messages, user + "," + toolUse + "," + user, "null", "without results"},
		{chat, user + `,{"role":"tool","tool_call_id":"a","content":"x"}`, "null", "answers no open call"},
		{messages, toolUse + "," + user, "null", "first message"},
		{messages, `{"role":"user","content":" "}`, "null", "non-whitespace"},
		{messages, user + "," + thought(`""`) + "," + user, "null", "needs the fields thinking and signature"},
		{messages, user + "," + thought(`"made.up"`) + "," + user, "null", "bound to a different conversation"},
		{messages, user, `[{"name":"a.b","input_schema":{"type":"object"}}]`, "does not match"},
		{
			messages, user, `[{"name":"f","input_schema":{"type":"object","properties":{"a":{"type":"array"}}}}]`,
			"missing items",
		},
	} {
		s := fakemodel.New(fakemodel.InOrder(fakemodel.Say("hi")), fakemodel.WithKey(""))
		t.Cleanup(s.Close)
		body := `{"model":"fake","stream":true,"max_tokens":9,"messages":[` + c.messages + `],"tools":` + c.tools + `}`
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, c.path, strings.NewReader(body))
		request.Header.Set("Anthropic-Version", "2023-06-01")
		response := httptest.NewRecorder()
		s.ServeHTTP(response, request)
		refusals := strings.Join(s.Refusals(), "\n")
		if response.Code != http.StatusBadRequest || !strings.Contains(refusals, c.want) || len(s.Requests()) > 0 {
			t.Errorf("%s got %d and the refusals %q, want %q", body, response.Code, refusals, c.want)
		}
	}
}
