package operator

import (
	"bytes"
	"database/sql"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/testkit/year"
	"github.com/errand-run/errand/task"
)

func TestStatus_HasOneLineForTheTasks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	got := r.Run("status") + r.Run("tasks", "audit")
	if got != "Gateway  not running\nTasks  none\nThe audit is clean.\n" {
		t.Errorf("a new installation says %q", got)
	}
	wantText(t, r.Run("tasks", "maintenance", "--apply"), "No task or flow needs a change.")
	wantNoGateway(r)

	r.Config("[gateway]\nmax_running = 1")
	for _, command := range []string{"true", "true", "false"} {
		r.Wait(r.Start("run", "--", command))
	}
	asking := r.Start("spawn", "--acp", "fake", "ask Delete the cache")
	r.Until(asking, "it asks", func(t task.Task) bool { return t.ApprovalID != "" })
	r.Shim(r.Start("run", "--", untilOpened), 1)
	r.Start("run", "--", "true")
	const tasks = "Tasks  3 active · 1 queued · 2 running · 1 issue · audit clean · 6 tracked\n"
	endpoint := r.Endpoint()
	wantText(t, r.Run("status"), endpoint.URL, tasks, "Waiting  "+asking[:8], "Delete the cache",
		"Issues  see errand ls --status failed; then")

	elsewhere := rig.New(t)
	elsewhere.Env = append(elsewhere.Env, "ERRAND_URL="+endpoint.URL, "ERRAND_TOKEN="+endpoint.Token)
	for _, args := range [][]string{
		{"status"}, {"tasks", "audit", "--severity", "warn", "--limit", "3", "--json"}, {"tasks", "maintenance"},
	} {
		here, there := r.Run(args...), elsewhere.Run(args...)
		if here != there {
			t.Errorf("%q gives\n%s\nand through ERRAND_URL\n%s", args, here, there)
		}
	}

	r.Run("gateway", "stop")
	result := r.Try("status")
	wantText(t, result.Stdout+result.Stderr, "Gateway  not running", tasks, "1 task waiting")
}

func TestAudit_SaysWhatItsFiltersLeft(t *testing.T) {
	t.Parallel()
	r := openFixture(t, newest, "index.json").moveIn(t)
	for filters, want := range map[string]struct {
		text string
		rows int
	}{
		"":                                     {"23 findings · 10 errors · 13 warnings\n\n", 23},
		"--severity error --limit 2":           {"Showing the worst 2 of 10.", 2},
		"--code delivery_failed":               {"Showing the 2 that match.", 2},
		"--code cancel_stuck":                  {"Showing the 1 that matches.", 1},
		"--code stale_queued --severity error": {"None of them matches", 0},
	} {
		got := r.Run(append([]string{"tasks", "audit"}, strings.Fields(filters)...)...)
		wantText(t, got, want.text)
		if strings.Count(got, "  errand tasks ") != want.rows {
			t.Errorf("%s: want %d remedies in\n%s", filters, want.rows, got)
		}
	}
	for flag, want := range map[string]string{
		"--severity=fatal": "warn or error",
		"--code=stuck":     "stale_queued",
		"--limit=-1":       "--limit",
	} {
		result := r.Try("tasks", "audit", flag)
		if result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", flag, result)
		}
	}
}

func TestAudit_EachRemedyClearsItsFinding(t *testing.T) {
	t.Parallel()
	f := openFixture(t, newest, "index.json")
	// The remedies need a gateway, which reads the real clock.
	shift(t, f, task.TimeOf(time.Now())-f.CapturedAtMs)
	r := rig.New(t)
	r.Run("doctor", "--from", f.root)
	open, codes := findings(r), map[api.FindingCode]bool{}
	for _, finding := range open {
		codes[finding.Code] = true
	}
	if len(codes) != 11 {
		t.Fatalf("the fixture has only %v", codes)
	}
	for len(open) > 0 {
		first := open[0]
		// The gateway's own sweep may be quicker, and the command then too late.
		result := r.Try(strings.Fields(first.Remedy)[1:]...)
		open = findings(r)
		if slices.ContainsFunc(open,
			func(f api.Finding) bool { return f.Code == first.Code && f.Token == first.Token }) {
			t.Fatalf("%q did not clear %s: %+v", first.Remedy, first.Code, result)
		}
	}
}

// shift moves each time in a fixture.
func shift(t *testing.T, f fixture, by task.Time) {
	for table, columns := range map[string]string{
		"task_runs": "created_at started_at ended_at last_event_at cleanup_after",
		"flow_runs": "created_at updated_at ended_at cancel_requested_at",
	} {
		for column := range strings.FieldsSeq(columns) {
			execute(t, f.database(), "UPDATE "+table+" SET "+column+" = "+column+" + $1", by)
		}
	}
}

func TestMaintenance_AppliesExactlyWhatItPreviewed(t *testing.T) {
	t.Parallel()
	f := openFixture(t, newest, "index.json")
	r := f.moveIn(t)
	records := func(r *rig.Rig) map[string]any {
		all := map[string]any{}
		for _, one := range list(r) {
			all[string(one.ID)] = one
		}
		for _, one := range ask[api.FlowPage](r, "tasks", "flow", "list").Flows {
			all[string(one.ID)] = one.Flow
		}
		return all
	}
	for _, later := range []time.Duration{0, 25 * time.Hour, 8 * 24 * time.Hour} {
		r := at(r, f.CapturedAtMs.Add(later))
		before, preview := records(r), ask[api.Maintenance](r, "tasks", "maintenance")
		wantText(t, r.Run("tasks", "maintenance"), "This is a preview", task.ID(preview.Changes[0].ID).Short())
		if !reflect.DeepEqual(records(r), before) {
			t.Fatal("a preview changed something")
		}
		applied := ask[api.Maintenance](r, "tasks", "maintenance", "--apply")
		if !reflect.DeepEqual(applied.Changes, preview.Changes) {
			t.Errorf("previewed %+v\napplied %+v", preview.Changes, applied.Changes)
		}
		after := records(r)
		for id := range before {
			i := slices.IndexFunc(preview.Changes, func(c api.Change) bool { return c.ID == id })
			changed, pruned := !reflect.DeepEqual(before[id], after[id]), after[id] == nil
			if changed != (i >= 0) || pruned != (i >= 0 && preview.Changes[i].Action == api.ActionPrune) {
				t.Errorf("after %s, %+v became %+v", later, before[id], after[id])
			}
		}
	}
}

func TestMaintenance_PrunesFilesAndSparesWhatIsActiveOrUndelivered(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	rc.answerWith(http.StatusServiceUnavailable)
	done, owed := r.Wait(r.Start("run", "--", "echo done")), r.Wait(r.Start("run", "--webhook", rc.URL, "--", "true"))
	active := r.Start("run", "--", untilOpened)
	r.Shim(active, 1)
	r.Run("gateway", "stop")
	m := ask[api.Maintenance](at(r, done.CleanupAfter-1), "tasks", "maintenance", "--apply")
	if len(m.Changes) != 0 {
		t.Errorf("before the week is over: %+v", m.Changes)
	}
	at(r, done.CleanupAfter.Add(30*24*time.Hour)).Run("tasks", "maintenance", "--apply")
	kept := list(r)
	if len(kept) != 2 || string(kept[0].ID) != active || kept[1].ID != owed.ID ||
		len(must(os.ReadDir(filepath.Join(r.Root, "runs")))) != 2 {
		t.Errorf("kept %+v", kept)
	}
}

func TestMaintenance_TheGatewayPrunesByItselfAndApplyShrinksTheFile(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[tasks]\nretention = \"1ms\"\nsweep_every = \"1h\"")
	c, ctx, root := r.Client(), t.Context(), home.Root(r.Root)
	empty := must(year.Measure(ctx, root))[year.LedgerBytes]
	var ids []string
	for range 40 {
		ids = append(ids, string(must(c.Register(ctx, api.Register{Text: strings.Repeat("words ", 10_000)})).ID))
	}
	for _, id := range ids {
		must(c.End(ctx, id, api.End{Status: task.Succeeded}))
	}
	r.Config("[tasks]\nretention = \"1ms\"\nsweep_every = \"100ms\"")
	rig.Eventually(t, "the sweep has pruned them", func() bool { return ask[api.Status](r, "status").Tasks.Total == 0 })
	swept := must(year.Measure(ctx, root))
	r.Run("tasks", "maintenance", "--apply")
	shrunk := must(year.Measure(ctx, root))
	if swept[year.LedgerBytes]+swept[year.WALBytes] < 2<<20 || shrunk[year.LedgerBytes] > empty+16<<10 ||
		shrunk[year.WALBytes] != 0 || shrunk["task_events"] != 0 {
		t.Errorf("the empty ledger had %d bytes\nswept %v\nshrunk %v", empty, swept, shrunk)
	}
}

func TestGatewayLog_IsBounded(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const limit = 5 << 20
	for range 3 {
		check(os.WriteFile(home.Root(r.Root).Log(), bytes.Repeat([]byte("old\n"), limit/4), 0o600))
		r.Run("gateway", "start")
		rig.Eventually(t, "one older log is left", func() bool {
			return len(must(filepath.Glob(filepath.Join(r.Root, "gateway*.log")))) == 2
		})
		r.Run("gateway", "stop")
		size := must(os.Stat(home.Root(r.Root).Log())).Size()
		if size > 4<<10 {
			t.Errorf("the new log has %d bytes", size)
		}
	}
}

func TestDamagedRows_HideNoOthers(t *testing.T) {
	t.Parallel()
	r, rc := rig.New(t), newReceiver(t)
	rc.answerWith(http.StatusServiceUnavailable)
	c, ctx := r.Client(), t.Context()
	var ids []string
	for range 6 {
		id := string(must(c.Register(ctx, api.Register{Common: api.Common{Webhook: rc.URL}, Text: "work"})).ID)
		must(c.End(ctx, id, api.End{Status: task.Succeeded}))
		ids = append(ids, id)
	}
	r.Run("gateway", "stop")
	execute(t, ledgerOf(r), `UPDATE task_outbox SET task_json = '{"broken' WHERE task_id = $1`, ids[0])
	execute(t, ledgerOf(r), `UPDATE task_runs SET status = 'bogus' WHERE task_id = $1`, ids[1])
	execute(t, ledgerOf(r), `UPDATE task_runs SET detail_json = '{"broken', exit_code = 'none' WHERE task_id = $1`,
		ids[2])
	execute(t, ledgerOf(r), `DELETE FROM outbox_holds; UPDATE task_outbox SET next_attempt_at = 0`)

	rc.answerWith(http.StatusOK)
	r.Run("gateway", "start")
	for _, id := range ids[2:] {
		untilDelivery(r, id, task.Delivered)
	}
	wantText(t, r.Show(ids[0]).DeliveryError, "damaged")
	wantText(t, r.Run("tasks", "list"), ids[0][:8], "bogus", ids[2][:8], ids[5][:8])
	var named []string
	for _, finding := range ask[api.Audit](r, "tasks", "audit", "--code", "restore_failed").Findings {
		named = append(named, finding.Token)
	}
	slices.Sort(named)
	if !slices.Equal(named, slices.Sorted(slices.Values(ids[1:3]))) {
		t.Errorf("the audit names %v of %v", named, ids)
	}

	r.Run("gateway", "stop")
	at(r, task.TimeOf(time.Now().AddDate(0, 1, 0))).Run("tasks", "maintenance", "--apply")
	kept := list(r)
	if len(kept) != 1 || kept[0].Status != "bogus" {
		t.Errorf("kept %+v", kept)
	}
}

func TestWAL_ASweepWaitsForNoReaderAndAStopEmptiesIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[tasks]\nretention = \"1ms\"\nsweep_every = \"100ms\"")
	r.Run("gateway", "start")
	reader := must(sql.Open("sqlite", ledgerOf(r)))
	defer reader.Close()
	snapshot := must(reader.BeginTx(t.Context(), nil))
	check(snapshot.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM task_runs`).Scan(new(int)))

	// The second is pruned by a later sweep, so the checkpoint of the first has returned.
	for range 2 {
		r.Run("run", "--", "true")
		rig.Eventually(t, "the sweep has pruned it", func() bool { return len(list(r)) == 0 })
	}
	size := func() int64 { return must(year.Measure(t.Context(), home.Root(r.Root)))[year.WALBytes] }
	if size() == 0 {
		t.Error("the WAL was cut under its reader")
	}
	rig.Lacks(t, string(must(os.ReadFile(home.Root(r.Root).Log()))), "incomplete")

	check(errors.Join(snapshot.Rollback(), reader.Close()))
	r.Run("gateway", "stop")
	rig.Same(t, "the WAL's size after a stop", size(), 0)
}
