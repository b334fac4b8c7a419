package operator

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/gateway/doctor"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// diagnose returns the doctor's one check of this name and level.
func diagnose(r *rig.Rig, name string, level doctor.Level, args ...string) doctor.Check {
	r.T.Helper()
	result := r.Try(append([]string{"doctor", "--json"}, args...)...)
	report := rig.Decode[doctor.Report](r.T, result.Stdout)
	failed := level == doctor.Error
	if report.OK == failed || (result.Code == 1) != failed {
		r.T.Errorf("doctor exited %d with %s", result.Code, result.Stdout)
	}
	checks := slices.DeleteFunc(report.Checks, func(c doctor.Check) bool { return c.Name != name || c.Level != level })
	if len(checks) != 1 {
		r.T.Fatalf("want one check of %s that is %s in %s", name, level, result.Stdout)
	}
	return checks[0]
}

func TestDoctor_ImportsOnceAndOnlyReads(t *testing.T) {
	t.Parallel()
	f := openFixture(t, newest, "index.json")
	r, source := at(rig.New(t), f.CapturedAtMs), must(os.ReadFile(f.database()))
	wantText(t, r.Run("doctor", "--from", f.root), "Tasks  35 imported (2 repaired)", "Flows  13 imported",
		"2 imported tasks are already past retention", "9 imported tasks are queued or running")
	state := func() string {
		return r.Run("tasks", "list", "--json") + r.Run("tasks", "flow", "list", "--json") +
			r.Run("tasks", "events", "c1da1c0d", "--json")
	}
	before := state()
	wantText(t, r.Run("doctor", "--from", f.root), "Tasks  0 imported · 35 imported before",
		"Flows  0 imported · 13 imported before")
	if state() != before {
		t.Error("the second import changed something")
	}

	r.Run("tasks", "maintenance", "--apply")
	before = state()
	r.Run("doctor", "--from", f.root)
	if state() != before {
		t.Error("an import undid a sweep")
	}
	if !bytes.Equal(source, must(os.ReadFile(f.database()))) {
		t.Error("the source was changed")
	}
	wantNoGateway(r)
}

func TestDoctor_ImportsFromItsOwnStateRoot(t *testing.T) {
	t.Parallel()
	f := openFixture(t, "2026.5.22", "index.json")
	r := at(rig.New(t), f.CapturedAtMs)
	check(os.CopyFS(r.Root, os.DirFS(f.root)))
	got := ask[doctor.Report](r, "doctor").Import
	if got == nil || got.Tasks.Imported != 20 || got.Flows.Imported != 11 {
		t.Errorf("import = %+v", got)
	}
}

func TestDoctor_ImportedTasksNeverRunOrNotify(t *testing.T) {
	t.Parallel()
	f, r, rc := openFixture(t, newest, "index.json"), rig.New(t), newReceiver(t)
	// The rows get all that it would take to run and to be sent, and are recent
	// enough to be kept whenever the test runs.
	execute(t, f.database(),
		`UPDATE task_runs SET task = 'touch ran', notify_policy = 'state_changes', delivery_status = 'pending',
		created_at = $1, started_at = NULL, ended_at = NULL, last_event_at = NULL, cleanup_after = NULL`,
		task.TimeOf(time.Now().Add(-time.Hour)))
	execute(t, f.database(), `INSERT OR REPLACE INTO task_delivery_state (task_id, requester_origin_json)
		SELECT task_id, json_object('channel', iif(rowid % 2, 'webhook', 'command'), 'to', $1) FROM task_runs`, rc.URL)
	r.Config("[tasks]\nsweep_every = \"100ms\"\n[notify]\ncommand = [\"sh\", \"-c\", \"echo \\\"$0\\\" >> " + r.Dir +
		"/notices\"]")
	r.Run("doctor", "--from", f.root)
	r.Run("gateway", "start")
	rig.Eventually(t, "the sweep has ended each imported task", func() bool {
		return ask[api.Status](r, "status").Tasks.Active == 0
	})
	for _, verb := range []string{"retry", "rerun"} {
		result := r.Try("tasks", verb, "b98a58f5")
		if result.Code != 1 {
			t.Errorf("%s: %+v", verb, result)
		}
	}

	// Each destination is served in order, so anything owed would come before these.
	viaCommand, viaWebhook := r.Start("run", "--", "true"), r.Start("run", "--webhook", rc.URL, "--", "true")
	rc.wantOnly(r, viaWebhook, "task.succeeded")
	untilDelivery(r, viaCommand, task.Delivered)
	notices := line(r, "notices")
	if strings.Contains(notices, "\n") {
		t.Errorf("notices:\n%s", notices)
	}
	status := ask[api.Status](r, "status")
	runs := must(os.ReadDir(filepath.Join(r.Root, "runs")))
	if len(runs) != 2 || exists(filepath.Join(r.Dir, "ran")) || status.NoticesOwed != 0 {
		t.Errorf("%d tasks have files, and %d notices are owed", len(runs), status.NoticesOwed)
	}
	lost := status.Tasks.ByStatus[task.Lost]
	if lost != 3+9 {
		t.Errorf("%d tasks are lost", lost)
	}
}

func TestDoctor_SaysWhatIsWrongWithASource(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	check(os.MkdirAll(filepath.Join(r.Dir, "text", "state"), 0o700))
	check(os.WriteFile(filepath.Join(r.Dir, "text", "state", "openclaw.sqlite"),
		[]byte(strings.Repeat("not a database\n", 100)), 0o600))
	for from, want := range map[string]string{
		"text":    "not an SQLite database",
		"missing": "does not exist",
		".":       "has no state/openclaw.sqlite",
	} {
		wantText(t, diagnose(r, "openclaw", doctor.Error, "--from", from).Detail, want)
	}
	wantText(t, r.Try("doctor", "--from", "text").Stdout, "Nothing was imported.")
}

func TestDoctor_NamesABadRowAndImportsTheRest(t *testing.T) {
	t.Parallel()
	const id = "9709689b-0774-4c2f-ba3e-03289aea16c9"
	f := openFixture(t, newest, "index.json")
	execute(t, f.database(), `UPDATE task_runs SET task = hex(zeroblob(5000000)) WHERE task_id = $1`, id)
	wantText(t, rig.New(t).Run("doctor", "--from", f.root), "34 imported", "1 skipped", "Skipped task "+id)
}

func TestDoctor_PointsToOpenClawsUsualPlace(t *testing.T) {
	t.Parallel()
	f, r := openFixture(t, newest, "index.json"), rig.New(t)
	check(os.Rename(f.root, filepath.Join(r.Dir, ".openclaw")))
	wantText(t, diagnose(r, "openclaw", doctor.Note).Remedy, "errand doctor --from ~/.openclaw")
	if len(list(r)) != 0 {
		t.Error("it was imported unasked")
	}
	wantText(t, r.Run("doctor", "--from", "~/.openclaw"), "35 imported")
}

func TestDoctor_FindsFaultsInTheConfig(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	diagnose(r, "config", doctor.Good)
	for config, want := range map[string]string{
		"[tasks]\nlost_afterr = \"1m\"":             "lost_afterr",
		"[notify]\ncommand = [\"no-such-program\"]": "no-such-program",
		"[webhook]\nsecret_env = \"NOT_SET\"":       "NOT_SET",
	} {
		r.Config(config)
		got := diagnose(r, "config", doctor.Error)
		wantText(t, got.Detail, want)
		if got.Remedy == "" {
			t.Errorf("no remedy for %s", got.Detail)
		}
	}
	r.Config("[acp.mine]\ncommand = [\"no-such-agent\"]")
	wantText(t, diagnose(r, "agents", doctor.Warn).Detail, "no-such-agent")
	wantText(t, diagnose(r, "agents", doctor.Good).Detail, "fake")
	wantNoGateway(r)
}

func TestDoctor_ItsRemedyMendsPermissions(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Run("gateway", "start")
	check(os.Chmod(filepath.Join(r.Root, "gateway.token"), 0o644))
	check(exec.CommandContext(t.Context(), "sh", "-c", diagnose(r, "permissions", doctor.Warn).Remedy).Run())
	diagnose(r, "permissions", doctor.Good)
}

func TestDoctor_FindsAGatewayThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	url := r.Endpoint().URL
	wantText(t, diagnose(r, "gateway", doctor.Good).Detail, url)
	wantText(t, diagnose(at(r, 1), "gateway", doctor.Warn).Detail, "version") // That build has none.

	gateway, _ := proc.Find(r.Gateway().PID)
	check(gateway.Signal(syscall.SIGSTOP))
	r.Run(strings.Fields(diagnose(r, "gateway", doctor.Error).Remedy)[1:]...)
	diagnose(r, "gateway", doctor.Good)
}

func TestDoctor_FindsADamagedOrMissingLedger(t *testing.T) {
	t.Parallel()
	f, r := openFixture(t, newest, "index.json"), rig.New(t)
	r.Run("run", "--wait", "--", "true")
	r.Run("gateway", "stop")
	damaged := must(os.ReadFile(ledgerOf(r)))
	copy(damaged[len(damaged)/2:], bytes.Repeat([]byte{0xff}, 16<<10))
	check(os.WriteFile(ledgerOf(r), damaged, 0o600))
	wantText(t, diagnose(r, "ledger", doctor.Error).Detail, "damaged")
	wantText(t, diagnose(r, "openclaw", doctor.Error, "--from", f.root).Detail, "nothing was imported")
	if !bytes.Equal(damaged, must(os.ReadFile(ledgerOf(r)))) {
		t.Error("the damaged ledger was changed")
	}

	check(os.RemoveAll(filepath.Dir(ledgerOf(r))))
	wantText(t, diagnose(r, "ledger", doctor.Warn).Detail, "no record of 1 task that ran here")
}

func TestDoctor_NamesTheArchivedCodexAdapter(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, `FAKEAGENT_INFO={"name":"codex-acp","version":"0.16.0"}`) // As that adapter answers.
	r.Config("")
	check := diagnose(r, "agents", doctor.Warn)
	rig.Has(t, check.Detail, "codex-acp 0.16.0, which is archived")
	rig.Has(t, check.Remedy, "npm install -g @agentclientprotocol/codex-acp")
}

func TestDoctor_LooksForAKeyWhereTheGatewayDoes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[providers.local]\nbase_url = 'http://127.0.0.1:1/v1'\napi_key_env = 'LOCAL_KEY'\n" +
		"[agents.main]\nmodel = 'local/m'")
	r.Run("gateway", "start")
	r.Env = append(r.Env, "LOCAL_KEY=only-in-this-shell")
	rig.Has(t, diagnose(r, "config", doctor.Warn).Detail, "LOCAL_KEY, which the running gateway does not have")
}
