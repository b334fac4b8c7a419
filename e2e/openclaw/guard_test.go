package openclaw_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

var scopes = map[string]string{
	"health": "read", "status": "read", "system-presence": "read", "agents.list": "read", "last-heartbeat": "read",
	"tasks.list": "read", "tasks.get": "read", "tasks.history": "read",
	"cron.list": "read", "cron.get": "read", "cron.status": "read", "cron.runs": "read",
	"agent": "write", "agent.wait": "write", "chat.abort": "write", "wake": "write",
	"tasks.cancel": "write", "tasks.retry": "write", "tasks.dismiss": "write",
	"cron.add": "admin", "cron.update": "admin", "cron.remove": "admin", "cron.run": "admin", "set-heartbeats": "admin",
}

func TestEveryMethodRefusesAMissingWrongRevokedOrSmallToken(t *testing.T) {
	w := start(t, "")
	methods, _ := json.Marshal(slices.Sorted(maps.Keys(scopes)))
	w.dial().ok("connect", connectParams, w.token).is("features.methods="+string(methods), "auth.scopes.#=3")

	revoked := w.newToken(api.ScopeAdmin)
	open := w.connect(revoked.Secret)
	w.Run("token", "revoke", revoked.ID)
	open.closes(websocket.StatusPolicyViolation)

	reader := w.connect(w.newToken(api.ScopeRead).Secret)
	reporter := w.connect(w.newToken(api.ScopeReport).Secret)
	admin := w.connect(w.newToken(api.ScopeAdmin).Secret)
	for method, scope := range scopes {
		s := w.dial()
		s.refused(method, `{}`).is("code=INVALID_REQUEST", "message~invalid handshake")
		s.closes(websocket.StatusPolicyViolation)

		for token, why := range map[string]string{"": "MISSING", "wrong": "MISMATCH", revoked.Secret: "MISMATCH"} {
			s := w.dial()
			greeting := s.send("connect", connectParams, token)
			s.send(method, `{}`)
			s.next(greeting).is("error.message~unauthorized", "error.details.code=AUTH_TOKEN_"+why)
			s.closes(websocket.StatusPolicyViolation)
		}

		// A method that gets as far as its parameters has let the caller in.
		tooSmall, enough := []*socket{reporter, reader}, admin
		if scope == "read" {
			tooSmall, enough = tooSmall[:1], reader
		}
		for _, s := range tooSmall {
			s.refused(method, `{"colour":1}`).is("code=FORBIDDEN", "details.code=MISSING_SCOPE",
				"details.missingScope=operator."+scope)
		}
		enough.refused(method, `{"colour":1}`).is("code=INVALID_REQUEST", "message~invalid "+method+" params",
			`message~"colour"`)
	}

	id := w.Start("run", "--", "true")
	reader.next("event=task", "payload.task.id="+id, "payload.task.status=completed")
	reporter.refused("health", `{}`)
	for _, frame := range reporter.unread {
		frame.is("event=tick")
	}
}

func TestBadHandshakesAndFramesAreRefused(t *testing.T) {
	w := start(t, "")
	s := w.dial()
	s.refused("connect", `{"minProtocol":2,"maxProtocol":3}`).is("details.code=PROTOCOL_MISMATCH",
		"details.expectedProtocol=4")
	s.closes(websocket.StatusProtocolError)
	w.dial().refused("connect", `{"minProtocol":4,"maxProtocol":4,"role":"node","auth":{"token":%q}}`,
		w.token).is("message~role")
	w.dial().ok("connect", `{"minProtocol":3,"maxProtocol":5,"device":{"id":"d"},"auth":{"password":%q}}`, w.token)

	s = w.dial()
	s.send("connect", connectParams, strings.Repeat("x", 64<<10))
	s.closes(websocket.StatusMessageTooBig)

	s = w.connect(w.token)
	for _, frame := range []string{
		`nonsense`, `[]`, `{"type":"req","method":"health"}`,
		`{"type":"req","method":"health","id":"` + strings.Repeat("x", 257) + `"}`,
	} {
		must(t, s.Write(s.ctx, websocket.MessageText, []byte(frame)))
		s.next("id=invalid").is("error.message~invalid request frame")
	}
	s.refused("sessions.compact", `{}`).is("code=INVALID_REQUEST", "message=unknown method: sessions.compact")
	s.refused("tasks.list", `[]`).is("message~must be an object")
	s.refused("tasks.list", `{"limit":"many"}`).is("message~limit has a value of the wrong type")
	s.refused("wake", `{"text":%q}`, strings.Repeat("x", 7<<20)).is("message~over the limit")
	s.send("wake", `{"text":%q}`, strings.Repeat("x", 8<<20))
	s.closes(websocket.StatusMessageTooBig)

	from := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://example.com"}}}
	_, res, err := websocket.Dial(t.Context(), w.url, from) //nolint:bodyclose // The library owns the body.
	if err == nil || res.StatusCode != http.StatusForbidden {
		t.Errorf("a page from another origin got %v", err)
	}
}

func TestAConnectionHasOnlySoManyRequestsInFlight(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.token)
	id := w.Start("run", "--", "sleep", "600")
	var waits []string
	for range 32 {
		waits = append(waits, s.send("agent.wait", `{"runId":%q,"timeoutMs":90000}`, id))
	}
	s.refused("health", `{}`).is("code=UNAVAILABLE", "retryable=true")
	w.connect(w.token).ok("tasks.cancel", `{"taskId":%q}`, id)
	for _, wait := range waits {
		s.next(wait).is("payload.status=error")
	}
	s.ok("health", `{}`)
}

// The three share their ten seconds of waiting.
func TestSilentAndSlowClientsAreDroppedAndIdleOnesGetTicks(t *testing.T) {
	w := start(t, "")
	silent, slow, idle := w.dial(), w.connect(w.token), w.connect(w.token)
	for range 5 {
		idle.ok("cron.add",
			`{"schedule":{"kind":"every","everyMs":3600000},"payload":{"kind":"agentTurn","message":%q}}`,
			strings.Repeat("word ", 40_000))
	}
	for range 24 {
		slow.send("cron.list", `{}`)
	}
	silent.closes(websocket.StatusPolicyViolation)
	idle.next("event=tick").is("seq=1")
	// Reading would end the slowness, so only a write can find out.
	rig.Eventually(t, "the slow reader is dropped", func() bool {
		return slow.Write(t.Context(), websocket.MessageText,
			[]byte(`{"type":"req","id":"x","method":"system-presence"}`)) != nil
	})
	idle.ok("health", `{}`)
}
