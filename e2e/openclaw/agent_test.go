package openclaw_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestARunIsAnsweredTwiceAndItsKeyOutlastsACrash(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.token)
	const params = `{"message":"hi","agentId":"main","deliver":false,"timeout":0,"idempotencyKey":"r1"}`
	run := s.send("agent", params)
	s.next(run).at("payload").is("status=accepted", "runId=r1", "sessionKey=agent:main:main", "agentId=main")
	final := s.next(run).at("payload").is("status=ok", "runId=r1", "summary=completed",
		`result.payloads=[{"mediaUrl":null,"text":"pong"}]`)
	s.ok("agent.wait", `{"runId":"r1"}`).is("status=ok", "endedAt~1")

	id := s.ok("tasks.list", `{"sessionKey":"agent:main:main","agentId":"main"}`).is("tasks.#=1",
		"tasks.0.runId=r1").at("tasks.0.id")
	page := s.ok("tasks.history", `{"taskId":%q,"limit":1}`, id).is("messages.#=1", "messages.0.role=user",
		"messages.0.content.0.text=hi")
	s.ok("tasks.history", `{"taskId":%q,"cursor":%q}`, id, page.at("nextCursor")).is("messages.0.content.0.text=pong",
		"nextCursor=null")
	s.ok("health", `{}`).is("ok=true", "sessions.count=1", "agents.0.heartbeat.every=30m", "heartbeatSeconds=1800")
	s.refused("agent", `{"message":"hi","idempotencyKey":%q}`, id).is("message~another task")

	w.KillGateway()
	w.url = "ws" + w.Endpoint().URL[len("http"):]
	again := w.connect(w.token).ok("agent", params)
	if again.String() != final.String() || len(w.model.Requests()) != 1 {
		t.Errorf("after %d requests to the model, the key got %s, and at first %s", len(w.model.Requests()), again,
			final)
	}
}

func TestARunThatFailsTimesOutOrIsAborted(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.token)
	begin := func(key, message string, timeout int) string {
		run := s.send("agent", `{"message":%q,"sessionKey":%q,"idempotencyKey":%[2]q,"timeout":%d}`, message, key,
			timeout)
		s.next(run).is("payload.status=accepted")
		return run
	}
	failing := begin("failing", "please fail", 60)
	late := begin("late", "please hang", 1)
	one := begin("one", "please hang", 60)
	all := begin("all", "please hang", 60)

	s.next(failing).is("ok=false", "error.code=UNAVAILABLE", "error.message~the model has refused",
		"payload.status=error", "payload.runId=failing")
	s.ok("agent.wait", `{"runId":"failing"}`).is("status=error", "error~the model has refused")
	s.next(late).is("ok=true", "payload.status=timeout", "payload.summary=aborted", "payload.stopReason=null")
	s.ok("agent.wait", `{"runId":"late"}`).is("status=timeout", "endedAt~1")

	s.ok("agent", `{"message":"again","idempotencyKey":"one"}`).is("status=in_flight", "runId=one")
	s.ok("agent.wait", `{"runId":"one","timeoutMs":0}`).is("status=timeout", "endedAt=null")
	s.refused("chat.abort", `{"sessionKey":"all","runId":"one"}`).is("message~does not match")
	s.ok("chat.abort", `{"sessionKey":"agent:main:one","runId":"one","agentId":"main"}`).is("aborted=true",
		`runIds=["one"]`)
	s.next(one).is("ok=true", "payload.status=timeout", "payload.stopReason=rpc")
	s.ok("agent.wait", `{"runId":"one"}`).is("status=error", "stopReason=rpc")
	s.ok("chat.abort", `{"sessionKey":"one","runId":"one"}`).is("aborted=false", "runIds=[]")
	s.ok("chat.abort", `{"sessionKey":"all"}`).is(`runIds=["all"]`)
	s.next(all).is("payload.stopReason=rpc")

	s.refused("agent.wait", `{"runId":"none"}`).is("message=run not found: none")
	s.refused("agent", `{"message":"hi"}`).is("message~idempotencyKey")
	for params, part := range map[string]string{
		`"sessionId":"s"`: `"sessionId"`, `"model":" "`: "the model is blank", `"agentId":"nobody"`: "nobody",
		`"timeout":-1`: "timeout", `"to":"1"`: "set deliver", `"deliver":true`: "no chat",
	} {
		s.refused("agent", `{"message":"hi","idempotencyKey":"new",%s}`, params).is("code=INVALID_REQUEST",
			"message~"+part)
	}
}

func TestARunsAnswerIsDeliveredToAChat(t *testing.T) {
	telegram := faketelegram.New()
	t.Cleanup(telegram.Close)
	_, chat := telegram.User()
	w := start(t, "")
	w.Setenv("TELEGRAM_BOT", telegram.Account().Token)
	w.Config(w.config + fmt.Sprintf(
		"[channels.telegram]\nbase_url = %q\ntoken_env = 'TELEGRAM_BOT'\n[notify]\nchannel = 'telegram'\nto = %q",
		telegram.Account().BaseURL, chat.To))
	s := w.connect(w.token)
	for key, params := range map[string]string{
		"kept":  `"deliver":false`,
		"usual": `"deliver":true,"channel":"last"`,
		"named": `"deliver":true,"replyChannel":"telegram","replyTo":"` + chat.To + `"`,
	} {
		s.ok("agent", `{"message":"hi","idempotencyKey":%q,"sessionKey":%[1]q,%s}`, key, params)
	}
	s.next("payload.task.runId=usual", "payload.task.deliveryStatus=delivered")
	s.next("payload.task.runId=named", "payload.task.deliveryStatus=delivered")
	s.next("payload.task.runId=kept", "payload.task.status=completed").is("payload.task.deliveryStatus=not_applicable")
	posted := telegram.Messages()
	if len(posted) != 2 || posted[0].In != chat || !strings.Contains(posted[0].Text, "pong") {
		t.Errorf("the chat got %+v", posted)
	}
}

func TestHeartbeatsAreSwitchedAndReported(t *testing.T) {
	w := start(t, "heartbeat_every = '20ms'")
	s := w.connect(w.token)
	s.ok("last-heartbeat", `{}`).is("ts=null")
	s.ok("set-heartbeats", `{"enabled":false}`).is("ok=true", "enabled=false")
	w.KillGateway()
	checklist := filepath.Join(w.Root, "workspace", "HEARTBEAT.md")
	must(t, os.MkdirAll(filepath.Dir(checklist), 0o700))
	must(t, os.WriteFile(checklist, []byte("- please hush"), 0o600))
	w.url = "ws" + w.Endpoint().URL[len("http"):]
	s = w.connect(w.token)
	s.ok("health", `{}`).is("agents.0.heartbeat.enabled=false")

	// A second of work, in which fifty heartbeats are due.
	w.Wait(w.Start("run", "--", "sleep", "1"))
	n := len(w.model.Requests())
	if n != 0 {
		t.Fatalf("the model was asked %d times while heartbeats were off", n)
	}
	s.ok("wake", `{"mode":"now","text":"hello"}`).is("ok=true")
	rig.Eventually(t, "the event has woken the agent", func() bool { return len(w.model.Requests()) == 1 })
	s.ok("last-heartbeat", `{}`).is("ts=null")

	last := func(status string) (beat value) {
		rig.Eventually(t, "a heartbeat is "+status, func() bool {
			beat = s.ok("last-heartbeat", `{}`)
			return beat.at("status").String() == status
		})
		return beat
	}
	s.ok("set-heartbeats", `{"enabled":true}`).is("enabled=true")
	last("ok-token")
	must(t, os.WriteFile(checklist, []byte("- ping"), 0o600))
	last("sent").is("preview=pong")
	must(t, os.Remove(checklist))
	s.ok("wake", `{"mode":"next-heartbeat","text":"please fail"}`)
	last("failed").is("reason~the model has refused")
	s.ok("wake", `{"mode":"next-heartbeat","text":"please hang"}`)
	last("running")
}
