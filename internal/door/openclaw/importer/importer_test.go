package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestFind(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	var all []string
	for _, name := range []string{"state/openclaw.sqlite", "tasks/runs.sqlite", "flows/registry.sqlite"} {
		path := filepath.Join(root, name)
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		check(os.WriteFile(path, nil, 0o600))
		all = append(all, path)
	}
	for dir, want := range map[string][]string{
		root: all, filepath.Join(root, "state"): all[:1], all[1]: all[1:2], t.TempDir(): nil,
		filepath.Join(root, "nowhere"): nil,
	} {
		got := Find(dir)
		if !slices.Equal(got, want) {
			t.Errorf("Find(%s) = %v, want %v", dir, got, want)
		}
	}
}

func TestImport_CountsAndQueuesNoNotice(t *testing.T) {
	t.Parallel()
	ctx, l := t.Context(), newLedger(t, now)
	path := newSource(t, fmt.Sprintf(`INSERT INTO task_runs (task_id, status, ended_at, cleanup_after) VALUES
		('queued', 'queued', NULL, 200), ('running', 'running', NULL, NULL), ('due', 'failed', 200, %[1]d), ('kept',
		'failed', 200, %[1]d + 1),
		('unstamped', 'succeeded', 200, NULL), ('lost', 'lost', %[2]d, %[1]d + 1), ('recent', 'cancelled', %[2]d, NULL);
		INSERT INTO task_delivery_state VALUES ('due', '{"channel": "webhook", "to": "http://127.0.0.1/"}', NULL);
		INSERT INTO flow_runs (flow_id) VALUES ('f')`, now, now.Add(-retention.Lost)))

	report, chores := importAll(t, l, path), must(l.Chores(ctx))
	if report.Tasks != (Counts{Imported: 7}) || report.Active != 2 || report.PastRetention != 3 ||
		len(chores.Prune) != 3 {
		t.Errorf("report = %+v, chores = %+v", report, chores)
	}
	backlog := must(l.Backlog(ctx))
	if backlog != (ledger.Backlog{}) {
		t.Errorf("backlog = %+v", backlog)
	}

	// A second import changes nothing, and does not bring back what was pruned.
	check(l.DoChores(ctx, chores, func(task.ID) error { return nil }))
	lastEvent := must(l.LastEventID(ctx))
	covers(t, "", asJSON(importAll(t, l, path)), decode([]byte(`{"tasks": {"imported": 0, "alreadyThere": 7},
		"flows": {"imported": 0, "alreadyThere": 1}, "active": 0, "pastRetention": 0, "skipped": [], "damaged": []}`)))
	if must(l.LastEventID(ctx)) != lastEvent {
		t.Error("the second import added to the history")
	}
}

func TestImport_TheSharedFileWins(t *testing.T) {
	t.Parallel()
	l, sidecar := newLedger(t, now), filepath.Join(t.TempDir(), "runs.sqlite")
	execute(t, sidecar, schema, asSidecar, `INSERT INTO task_runs (task_id, label)
		VALUES ('both', 'old'), ('only', 'old')`)
	report := importAll(t, l, sidecar, newSource(t, `INSERT INTO task_runs (task_id, label) VALUES ('both', 'new')`))
	got := must(l.Task(t.Context(), "both"))
	if got.Label != "new" || report.Tasks != (Counts{Imported: 2, AlreadyThere: 1}) {
		t.Errorf("label = %q, counts = %+v", got.Label, report.Tasks)
	}
}

func TestImport_ReportsBadRowsAndTakesTheRest(t *testing.T) {
	t.Parallel()
	l := newLedger(t, now)
	report := importAll(t, l, newSource(t, fmt.Sprintf(`
		INSERT INTO task_runs (task_id, status, created_at, label) VALUES
			(NULL, 'running', 1, NULL), (' ', 'running', 1, NULL), (CAST(x'61ff' AS TEXT), 'running', 1, NULL),
			('no-status', NULL, 1, NULL), ('no-time', 'running', 'noon', NULL), ('huge', 'running', 1,
			zeroblob(%[1]d + 1)),
			('large', 'running', 1, hex(zeroblob(%[1]d / 2 - 100))), ('huge-origin', 'running', 1, NULL);
		INSERT INTO task_delivery_state VALUES ('huge-origin', zeroblob(%[1]d + 1), NULL);
		INSERT INTO task_runs (task_id, runtime, scope_kind, status, delivery_status, notify_policy, terminal_outcome)
			VALUES ('odd', 'a', 'b', 'c', 'd', 'e', 'f');
		INSERT INTO flow_runs (flow_id, owner_key, sync_mode, status, notify_policy) VALUES
			('no-owner', ' ', 'managed', 'running', 'silent'), ('odd', 'me', 'a', 'b', 'c')`, MaxRowBytes)))

	covers(t, "", asJSON(report), decode([]byte(`{
		"tasks": {"imported": 3, "skipped": 6}, "flows": {"imported": 1, "skipped": 1},
		"skipped": [
			{"kind": "task", "id": "row 1", "reason": "it has no task_id"}, {"id": "row 2"}, {"id": "a\ufffd"},
			{"id": "no-status", "reason": "it has no status"}, {"id": "no-time"}, {"id": "huge"},
			{"kind": "flow", "id": "no-owner"}],
		"damaged": [{"id": "huge-origin"}, {"kind": "task", "id": "odd"}, {"kind": "flow", "id": "odd"}]}`)))
	mentions(t, fmt.Sprint(report.Skipped), "noon", "8 MiB")
	mentions(t, report.Damaged[1].Reason, `runtime "a"`, `scope_kind "b"`, `status "c"`, `delivery_status "d"`,
		`policy "e"`, `outcome "f"`)
	mentions(t, report.Damaged[2].Reason, `sync_mode "a"`, `status "b"`, `policy "c"`)
	covers(t, "", asJSON(must(l.Task(t.Context(), "odd"))), decode([]byte(
		`{"runtime": "a", "scopeKind": "b", "status": "c", "deliveryStatus": "d", "notifyPolicy": "e", `+
			`"terminalOutcome": "f"}`)))
}

func TestImport_ReportsBadFilesAndTakesTheRest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	check(os.WriteFile(in("text"), []byte("not a database\n"), 0o600))
	check(os.WriteFile(in("empty"), nil, 0o600))
	execute(t, in("other"), `CREATE TABLE notes (text); CREATE VIEW task_runs AS SELECT 1`)
	execute(t, in("strange"), schema, `ALTER TABLE task_runs DROP status; INSERT INTO flow_runs (flow_id) VALUES ('f')`)
	execute(t, in("good ?#%.sqlite"), schema, manyTasks(1))
	want := map[string]string{
		in("text"): "not an SQLite database", in("empty"): "empty", dir: "not a file", in("absent"): "no such file",
		in("other"): "neither of OpenClaw's tables", in("strange"): "lacks status",
	}
	var paths []string
	for path := range want {
		paths = append(paths, path)
	}
	report := must(Import(t.Context(), newLedger(t, now), retention, append(paths, in("good ?#%.sqlite"))))
	for _, source := range report.Sources {
		mentions(t, source.Error, want[source.Path])
	}
	if report.Tasks.Imported != 1 || report.Flows.Imported != 1 || len(report.Sources) != len(want)+1 {
		t.Errorf("report = %+v", report)
	}
}

func TestImport_FailsWithItsLedgerOrContext(t *testing.T) {
	t.Parallel()
	paths := []string{newSource(t, manyTasks(1))}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Import(ctx, newLedger(t, now), retention, paths); !errors.Is(err, context.Canceled) {
		t.Errorf("with a cancelled context: %v", err)
	}

	closed := must(ledger.Open(t.Context(), filepath.Join(t.TempDir(), "ledger.sqlite"), ledger.Options{}))
	check(closed.Close())
	if report, err := Import(t.Context(), closed, retention, paths); err == nil || report.Sources[0].Error != "" {
		t.Errorf("with a closed ledger: %v, %+v", err, report)
	}
}

func BenchmarkImport100k(b *testing.B) {
	path := newSource(b, manyTasks(100_000), `
		UPDATE task_runs SET task_id = lower(hex(randomblob(18))), run_id = hex(randomblob(18)),
		child_session_key = hex(randomblob(18)),
			status = 'succeeded', started_at = created_at, ended_at = created_at + 5, cleanup_after = created_at + 9;
		INSERT INTO task_delivery_state SELECT task_id, '{"channel":"telegram","to":"1"}', NULL FROM task_runs
		WHERE rowid % 2`)
	for b.Loop() {
		importAll(b, newLedger(b, now), path)
	}
}
