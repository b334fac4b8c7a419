package operator

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestRemote_HasTheSameViewsAndDelivery(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	c := newCurl(r)
	register := `{"task": "Train the model", "runId": "job/17", "key": "k", "webhook": "` + rc.URL + `"}`
	registered := call[task.Task](c, "POST /v1/tasks/register", register)
	again := call[task.Task](c, "POST /v1/tasks/register", register)
	if registered.Status != task.Running || again.ID != registered.ID {
		t.Errorf("registered %+v, and then %+v", registered, again)
	}
	call[task.Task](c, "POST /v1/tasks/job%2F17/report", `{"progressSummary": "epoch \u001b[1m3\u001b[0m of 9"}`)
	call[task.Task](c, "POST /v1/tasks/job%2F17/report", ``)
	wantText(t, r.Run("tasks", "list"), "running", "epoch 3 of 9")
	wantText(t, r.Run("status"), "1 active · 0 queued · 1 running")
	stale := findings(at(r, registered.CreatedAt.Add(time.Hour)))
	if len(stale) != 1 || stale[0].Code != api.StaleRunning {
		t.Errorf("an hour later the audit has %+v", stale)
	}

	for range 2 {
		call[task.Task](c, "POST /v1/tasks/job%2F17/end",
			`{"status": "failed", "error": "out of memory", "exitCode": 137}`)
	}
	got := r.Wait("job/17")
	if got.Status != task.Failed || got.Error != "out of memory" || *got.ExitCode != 137 ||
		len(events(r, "job/17", task.EventLateResult)) != 0 {
		t.Errorf("task = %+v", got)
	}
	rc.wantOnly(r, string(got.ID), "task.failed")
}

func TestRemote_LearnsOfACancelAtItsNextReport(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, ctx := r.Client(), t.Context()
	id := string(must(c.Register(ctx, api.Register{Text: "crawl"})).ID)
	wantText(t, r.Run("tasks", "cancel", id, "--reason", "wrong site"), "learns of this at its next report")
	got := must(c.Report(ctx, id, api.Report{Progress: strings.Repeat("a long line ", 1000)}))
	if got.Status != task.Running || got.CancelRequestedAt == 0 || len(got.Progress) > 1024 {
		t.Errorf("after the cancel: %+v", got)
	}
	ended := must(c.End(ctx, id,
		api.End{Status: task.Succeeded, Summary: "40 pages"}))
	if ended.Status != task.Cancelled ||
		ended.Error != "wrong site" {
		t.Errorf("after its end: %+v", ended)
	}
	wantText(t, events(r, id, task.EventLateResult)[0].Message, "succeeded: 40 pages")
}

func TestRemote_IsLostWhenItsLeaseRunsOutAndStaysSo(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	c, ctx := r.Client(), t.Context()
	id := string(
		must(c.Register(ctx, api.Register{Common: api.Common{Webhook: rc.URL}, Text: "render", LeaseMs: 100})).ID)
	lost := must(c.Wait(ctx, id))
	wantText(t, lost.Error, "its lease ran out")
	for _, got := range []task.Task{
		lost,
		must(c.Report(ctx, id, api.Report{Progress: "still here"})),
		must(c.End(ctx, id, api.End{Status: task.Succeeded, Summary: "120 frames"})),
	} {
		if got.Status != task.Lost || got.EndedAt != lost.EndedAt || got.Result()+got.Progress != "" {
			t.Errorf("task = %+v", got)
		}
	}
	wantText(t, r.Run("tasks", "events", id), "succeeded: 120 frames")
	rc.wantOnly(r, id, "task.lost")
	found := findings(r)
	if len(found) != 1 || found[0].Code != api.Lost {
		t.Errorf("findings = %+v", found)
	}
}

func TestRemote_GetsAFreshLeaseFromEachGateway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, restart := located(r)
	ctx := t.Context()
	patient := string(must(c.Register(ctx, api.Register{Text: "reports again", LeaseMs: time.Hour.Milliseconds()})).ID)
	silent := string(must(c.Register(ctx, api.Register{Text: "never reports", LeaseMs: time.Hour.Milliseconds()})).ID)
	// The gateway is down for a day, as far as the records can tell.
	execute(t, ledgerOf(r),
		`UPDATE task_runs SET created_at = created_at - $1, started_at = started_at - $1,
			last_event_at = last_event_at - $1,
		lease_ms = iif(task_id = $2, 100, lease_ms)`, (24 * time.Hour).Milliseconds(), silent)
	restart()
	got := must(c.Wait(ctx, silent))
	if got.Status != task.Lost {
		t.Errorf("the silent task is %s", got.Status)
	}
	must(c.Maintenance(ctx, true))
	other := must(c.End(ctx, patient, api.End{Status: task.Succeeded}))
	if other.Status != task.Succeeded {
		t.Errorf("the other is %s", other.Status)
	}
}

func TestRemote_TakesNoSlotAndCannotSpeakForErrandsOwnWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[gateway]\nmax_running = 1")
	c := newCurl(r)
	call[task.Task](c, "POST /v1/tasks/register", `{"task": "elsewhere"}`)
	id := r.Start("run", "--", untilOpened)
	r.Shim(id, 1)
	wantText(t, c.refused(http.StatusBadRequest, "POST /v1/tasks/"+id+"/end", `{"status": "failed"}`),
		"nobody can report for it")
	c.refused(http.StatusBadRequest, "POST /v1/tasks/"+id+"/report", ``)
	openGate(r)
	got := r.Wait(id)
	if got.Status != task.Succeeded {
		t.Errorf("task = %+v", got)
	}
}
