package protocol_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/door/openclaw/protocol"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

const (
	token   = "the-gateways-own-token"
	connect = `{"type":"req","id":"c","method":"connect","params":{"minProtocol":4,"maxProtocol":4,"auth":{"token":"` +
		token + `"}}}`
	// The ids of a task that has ended, and of a job.
	taskID = "00000000-0000-4000-8000-000000000001"
	jobID  = "00000000-0000-4000-8000-000000000002"
	// patience is only there so that a missing answer fails.
	patience = 90 * time.Second
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open serves the door over a ledger. No engine or outbox runs, so whatever a frame asks
// for is stored and never carried out.
func open(f *testing.F) (s *service.Service, url string) {
	settings := config.Default()
	s, err := gateway.Open(f.Context(), gateway.Parts{
		Root:   home.Root(f.TempDir()),
		Config: func() *config.Config { return settings },
		Log:    slog.New(slog.DiscardHandler),
	})
	must(f, err)
	f.Cleanup(func() { must(f, s.Ledger.Close()) })
	s.OwnToken = token
	_, err = s.Ledger.ImportTasks(f.Context(), []ledger.ImportedTask{
		{Task: task.Task{ID: taskID, Runtime: task.CLI, Status: task.Succeeded, CreatedAt: 1}},
	})
	must(f, err)
	server := httptest.NewServer(protocol.New(s, func() {}))
	f.Cleanup(server.Close)
	return s, server.URL
}

type response struct {
	Type, ID string
	OK       bool
	Error    *struct{ Code, Message string }
}

type socket struct {
	*websocket.Conn
	t *testing.T
}

func dial(t *testing.T, url string) socket {
	conn, _, err := websocket.Dial(t.Context(), url, nil)
	must(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	return socket{conn, t}
}

// ask sends a frame, and returns the next response.
func (s socket) ask(frame string) (res response, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	for err = s.Write(ctx, websocket.MessageText, []byte(frame)); err == nil && res.Type != "res"; {
		res = response{}
		err = wsjson.Read(ctx, s.Conn, &res)
	}
	return res, err
}

func (s socket) succeeds(frame string) {
	s.t.Helper()
	if res, err := s.ask(frame); err != nil || !res.OK {
		s.t.Fatalf("%s gave %+v, %v", frame, res.Error, err)
	}
}

func request(method, params string) string {
	return `{"type":"req","id":"1","method":"` + method + `","params":` + params + `}`
}

// Until it has shown the token, a client gets one refusal and nothing else.
func FuzzHandshake(f *testing.F) {
	for _, frame := range []string{
		connect, strings.Replace(connect, token, "", 1), strings.Replace(connect, token, token[1:], 1),
		strings.Replace(connect, `"token"`, `"password"`, 1),
		strings.Replace(connect, `"id":"c",`, "", 1), strings.Replace(connect, ":4,", ":5,", 1),
		request("connect", "null"), request("health", "{}"), "[]", "",
	} {
		f.Add(frame)
	}
	_, url := open(f)
	f.Fuzz(func(t *testing.T, frame string) {
		if len(frame) > 64<<10 || strings.Contains(frame, `\u`) {
			t.Skip("it is over the limit, or could spell the token with escapes")
		}
		s := dial(t, url)
		res, err := s.ask(frame)
		must(t, err)
		next, err := s.ask(request("health", "{}"))
		if res.OK && !strings.Contains(frame, token) || next.OK != res.OK || !res.OK && err == nil {
			t.Errorf("the handshake gave %+v, and the next request %+v, %v", res, next, err)
		}
	})
}

// Each frame gets one answer under its id. A bad one is the caller's fault, in few words,
// and leaves the connection and the jobs fit for use.
func FuzzRequest(f *testing.F) {
	for _, frame := range []string{
		request("tasks.list",
			`{"status":["completed","failed"],"limit":1,"sortBy":"endedAt","cursor":"1.x","agentId":"main",`+
				`"sessionKey":"main"}`),
		request("tasks.history", `{"taskId":"`+taskID+`","cursor":"-1","limit":200}`),
		request("tasks.cancel", `{"taskId":"`+taskID+`","reason":"\u001b[2J"}`),
		request("tasks.retry", `{"taskIds":["`+taskID+`",""]}`),
		request("cron.add",
			`{"name":"n","declarationKey":"k","schedule":{"kind":"cron","expr":"0 7 * * *","tz":"Europe/Berlin",`+
				`"staggerMs":1},"payload":{"kind":"command","argv":["true"],"env":{"A":"1"}},"failureAlert":false}`),
		request("cron.update",
			`{"id":"`+jobID+`","patch":{"schedule":{"kind":"at","at":"2099-01-01T00:00:00Z"},`+
				`"payload":{"timeoutSeconds":null},"delivery":{"mode":"none"},"failureAlert":{"after":2}}}`),
		request("cron.update",
			`{"id":"`+jobID+`","patch":{"schedule":{"kind":"every","everyMs":9223372036854775807,"anchorMs":-1}}}`),
		request("cron.list", `{"offset":9223372036854775807,"limit":1,"query":"n","sortBy":"name"}`),
		request("cron.runs", `{"id":"`+jobID+`","offset":9223372036854775807,"status":"all"}`),
		request("cron.runs", `{"scope":"all","offset":9223372036854775807,"status":"`+strings.Repeat("x", 5000)+`"}`),
		request("cron.run", `{"id":"`+jobID+`","mode":"due"}`),
		request("agent", `{"message":"hi","idempotencyKey":"k","agentId":"`+strings.Repeat("x", 5000)+`"}`),
		request("wake", `{"mode":"now","text":"t","sessionKey":"agent:"}`),
		request("status", "7"), request("", "{}"), connect, `{"type":"req","id":7}`, "\xff",
	} {
		f.Add(frame)
	}
	service, url := open(f)
	f.Fuzz(func(t *testing.T, frame string) {
		var sent struct{ ID, Method string }
		_ = json.Unmarshal([]byte(frame), &sent)
		if sent.Method == "agent.wait" {
			t.Skip("it would wait for a run that nothing here carries out")
		}
		if sent.ID == "" || len(sent.ID) > 256 {
			sent.ID = "invalid"
		}
		_, err := service.AddJob(t.Context(), api.PutJob{ID: jobID, JobSpec: task.JobSpec{
			Schedule: task.Schedule{Kind: task.ScheduleCron, Expr: "@daily"},
			Payload:  task.Payload{Kind: task.PayloadCommand, Argv: []string{"true"}},
		}})
		must(t, err)
		s := dial(t, url)
		s.succeeds(connect)

		res, err := s.ask(frame)
		must(t, err)
		if res.ID != sent.ID || res.OK != (res.Error == nil) {
			t.Errorf("the response is %+v", res)
		}
		e := res.Error
		if e != nil &&
			(e.Code != "INVALID_REQUEST" || e.Message == "" || len(e.Message) > 2<<10) {
			t.Errorf("the error is %s, in %d bytes: %.300q", e.Code, len(e.Message), e.Message)
		}
		s.succeeds(request("cron.list", `{"includeDisabled":true}`))

		jobs, err := service.Jobs(t.Context(), api.JobQuery{All: true})
		must(t, err)
		for _, j := range jobs.Jobs {
			if j.Status == api.JobBroken {
				t.Errorf("it left a broken job: %s", j.Problem)
			}
			_, err := service.RemoveJob(t.Context(), string(j.ID))
			must(t, err)
		}
	})
}
