package e2e

import (
	"bytes"
	"database/sql"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestRacingCommandsShareOneGateway(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	results := make([]rig.Result, 12)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = s.Try("gateway", "start", "--json") })
	}
	wg.Wait()
	for _, result := range results {
		rig.Same(t, "gateway", rig.Decode[api.Gateway](t, result.Stdout), s.Gateway())
	}
	rig.Same(t, "processes", len(s.Processes()), 1)
	s.refused(words("gateway run"), "already running")
}

func TestGatewayStopsAndRestartsAroundRunningWork(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	rig.Same(t, "status", rig.Decode[map[string]any](t, s.Run("gateway", "status", "--json")),
		map[string]any{"running": false})
	rig.Has(t, s.Run("gateway", "stop"), "not running")

	rig.Has(t, s.Run("gateway", "start"), "is running at http://127.0.0.1:")
	first := s.Gateway()
	if !first.Running || first.PID == 0 || first.URL == "" || first.Version == "" {
		t.Errorf("status = %+v, want every field", first)
	}
	rig.Has(t, s.Run("gateway", "start"), "already running")
	held := s.gate()
	id := s.run("echo > started; " + held.String())
	s.line("started")

	s.Run("gateway", "restart")
	second := s.Gateway()
	if !second.Running || second.PID == first.PID {
		t.Errorf("after a restart the gateway is %+v, and before it was %+v", second, first)
	}
	rig.Has(t, s.Run("gateway", "stop"), "Running work goes on")
	rig.Same(t, "status", s.Gateway(), api.Gateway{})
	rig.Same(t, "the task", s.Show(id).Status, task.Running)
	held.open()
	s.ends(id, task.Succeeded)
}

func TestTakenPortIsExplained(t *testing.T) {
	t.Parallel()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	address := taken.Addr().String()
	s := newWorld(t, "[gateway]", `listen = "`+address+`"`)
	for _, command := range []string{"gateway start", "gateway run", "run -- true"} {
		s.with("ERRAND_LISTEN=").refused(words(command), address+" is already in use", "ERRAND_LISTEN")
	}
	rig.Same(t, "tasks", len(s.tasks()), 0)
	s.Run("gateway", "start") // The variable wins over the config.
}

func get(t *testing.T, to client.Endpoint, path string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, to.URL+path, http.NoBody)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+to.Token)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(data)
}

func TestOnlyHealthNeedsNoToken(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	endpoint := s.Endpoint()
	for path, without := range map[string]int{"/healthz": 200, "/v1/tasks": 401, "/openapi.json": 401} {
		status, _ := get(t, endpoint, path)
		rig.Same(t, path, status, http.StatusOK)
		status, _ = get(t, client.Endpoint{URL: endpoint.URL}, path)
		rig.Same(t, path+" without the token", status, without)
	}
}

func TestEventsResumeAcrossACrash(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	id := s.run(held.String())
	s.Shim(id, 1)
	last := s.events(id, task.EventCreated)[0].ID
	s.KillGateway()
	held.open()
	var kinds []task.EventKind
	err := s.Client().Events(t.Context(), api.EventQuery{After: &last}, func(e task.Event) error {
		kinds = append(kinds, e.Kind)
		if e.Status.Terminal() {
			return io.EOF
		}
		return nil
	})
	rig.Same(t, "the stream's end", err.Error(), "EOF")
	rig.Same(t, "events", kinds, []task.EventKind{task.EventStarted, task.EventEnded})
}

func TestNewerLedgerIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.tasks()
	db, err := sql.Open("sqlite", s.ledgerPath())
	must(t, err)
	var table string
	must(t, db.QueryRowContext(t.Context(), `SELECT name FROM sqlite_master
		WHERE type = 'table' AND sql LIKE '%version_id%'`).Scan(&table))
	_, err = db.ExecContext(t.Context(), `UPDATE `+table+` SET version_id = version_id + 1000`)
	must(t, err)
	must(t, db.Close())
	before, err := os.ReadFile(s.ledgerPath())
	must(t, err)

	for _, command := range []string{"gateway start", "run -- true", "tasks list"} {
		s.refused(words(command), "newer errand")
	}
	after, err := os.ReadFile(s.ledgerPath())
	must(t, err)
	rig.Same(t, "the file is as it was", bytes.Equal(before, after), true)
}

func TestReadingStartsNoGatewayAndRecordsWhatShimsLeft(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 1")
	hooks, held := s.receiver(), s.gate()
	id := s.run(held.String()+"; echo last words; exit 4", "--webhook", hooks.url)
	queued := s.run("true")
	s.Shim(id, 1)
	s.KillGateway()
	held.open()
	s.untilShimEnds(id)

	for command, want := range map[string]string{
		"tasks": "exit 4: last words", "tasks show " + id: "failed", "tasks logs " + id: "last words",
		"tasks events " + id: "ended",
	} {
		result := s.Try(words(command)...)
		rig.Has(t, result.Stdout, want)
		rig.Has(t, result.Stderr, "1 task and 1 delivery waiting", "errand gateway start")
	}
	rig.Same(t, "processes", len(s.Processes()), 0)

	s.ends(queued, task.Succeeded)
	hooks.only(id, task.Failed)
	s.Run("gateway", "stop")
	rig.Same(t, "the note with nothing waiting", s.Try("tasks").Stderr, "")
}

func TestURLSendsEveryCommandToThatGateway(t *testing.T) {
	t.Parallel()
	there, here := newWorld(t), newWorld(t)
	endpoint := there.Endpoint()
	s := here.with("ERRAND_URL="+endpoint.URL, "ERRAND_TOKEN="+endpoint.Token)
	id := s.run("echo from afar")
	s.ends(id, task.Succeeded)
	rig.Same(t, "log", s.logs(id), "from afar\n")
	rig.Same(t, "tasks", s.tasks(), there.tasks())
	rig.Same(t, "gateway", s.Gateway(), there.Gateway())

	s.refused(words("gateway stop"), "ERRAND_URL")
	s.with("ERRAND_TOKEN=wrong").refused(words("tasks"), "token")
	s.with("ERRAND_TOKEN=").refused(words("tasks"), "ERRAND_TOKEN")
	s.with("ERRAND_URL="+strings.TrimPrefix(endpoint.URL, "http://")).refused(words("tasks"), "not an HTTP address")
	local, err := filepath.Glob(filepath.Join(here.Root, "*"))
	must(t, err)
	rig.Same(t, "local files", local, []string{filepath.Join(here.Root, "errand.toml")})
}

func TestConfigEditTakesEffectByTheNextCommand(t *testing.T) {
	t.Parallel()
	raise := func(s world) { s.Config("[gateway]\nmax_running = 2") }
	remove := func(s world) { must(s.t, os.Remove(filepath.Join(s.Root, "errand.toml"))) }
	for name, c := range map[string]struct {
		edit    func(world)
		command string
	}{
		"one that reads":   {raise, "tasks"},
		"one that writes":  {raise, "run -- true"},
		"gateway start":    {raise, "gateway start"},
		"the file removed": {remove, "tasks"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t, "[gateway]", "max_running = 1", "[tasks]", `sweep_every = "1h"`)
			s.run(forever)
			rig.Same(t, "status", s.Show(s.run("echo ran > second")).Status, task.Queued)
			c.edit(s)
			s.Run(words(c.command)...)
			rig.Same(t, "the second task", s.line("second"), "ran")
		})
	}
}

func TestBrokenConfigLeavesTheRunningSettings(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[gateway]", "max_running = 1")
	s.run(forever)
	pid := s.Gateway().PID
	s.Config("[gateway]\nmax_running = 5\nmax_jobs = 5")

	result := s.Try("run", "--", "true")
	rig.Has(t, result.Stderr, "errand.toml", "line 3", "max_jobs", "keeps its running settings")
	rig.Same(t, "status", s.Show(strings.TrimSpace(result.Stdout)).Status, task.Queued)
	s.refused(words("gateway restart"), "not restarted", "max_jobs")
	rig.Same(t, "pid", s.Gateway().PID, pid)

	s.Run("gateway", "stop")
	s.refused(words("gateway start"), "max_jobs")
}

func TestAWaiterLeavesARestartToWhoeverStoppedTheGateway(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	held := s.gate()
	waiter := s.with("STARTED_BY=waiter").background("run", "--wait", "--", "echo attached; "+held.String())
	waiter.shows("attached")
	s.with("STARTED_BY=operator").Run("gateway", "restart")
	gateway, _ := proc.Find(s.Gateway().PID)
	rig.Same(t, "who started the gateway", gateway.Getenv("STARTED_BY"), "operator")
	held.open()
	rig.Same(t, "exit code", waiter.wait().Code, 0)
}
