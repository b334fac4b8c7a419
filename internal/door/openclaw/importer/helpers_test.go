package importer

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const now task.Time = 1_800_000_000_000

var retention = task.Retention{Ended: 7 * 24 * time.Hour, Lost: 24 * time.Hour}

// schema has the columns of 2026.9.6 and no constraints but the keys, so that a
// test can store anything.
const schema = `
	PRAGMA journal_mode = WAL;
	CREATE TABLE task_runs (task_id PRIMARY KEY, runtime DEFAULT 'cli', task_kind, source_id,
		requester_session_key DEFAULT 'me', owner_key DEFAULT 'me', scope_kind DEFAULT 'session', child_session_key,
		parent_flow_id, parent_task_id, agent_id, requester_agent_id, run_id,
		execution_owner_host, execution_owner_pid, execution_owner_start_identity, label, task DEFAULT 'work',
		status DEFAULT 'running', delivery_status DEFAULT 'pending', notify_policy DEFAULT 'done_only',
		created_at DEFAULT 100, started_at, ended_at, last_event_at, cleanup_after, tool_use_count, last_tool_name,
		error, progress_summary, terminal_summary, terminal_outcome, detail_json);
	CREATE TABLE task_delivery_state (task_id PRIMARY KEY, requester_origin_json, last_notified_event_at);
	CREATE TABLE flow_runs (flow_id PRIMARY KEY, shape, sync_mode DEFAULT 'managed', owner_key DEFAULT 'me',
		requester_origin_json, controller_id DEFAULT 'boss', revision DEFAULT 0, status DEFAULT 'running',
		notify_policy DEFAULT 'done_only', goal DEFAULT 'goal', current_step, blocked_task_id, blocked_summary,
		state_json, wait_json, cancel_requested_at, created_at DEFAULT 100, updated_at DEFAULT 100, ended_at);`

// asSidecar turns schema into that of tasks/runs.sqlite.
const asSidecar = `DROP TABLE flow_runs; ALTER TABLE task_runs DROP requester_agent_id;`

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newLedger(t testing.TB, at task.Time) *ledger.Ledger {
	t.Helper()
	l := must(ledger.Open(t.Context(), filepath.Join(t.TempDir(), "ledger.sqlite"), ledger.Options{
		Hooks:     hooks.All(hooks.Settings{}),
		Retention: func() task.Retention { return retention },
		Now:       at.Time,
	}))
	t.Cleanup(func() { check(l.Close()) })
	return l
}

func openDB(path string) *sql.DB {
	db := must(sql.Open("sqlite",
		(&url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=synchronous(OFF)"}).String()))
	db.SetMaxOpenConns(1)
	return db
}

func execute(t testing.TB, path string, statements ...string) {
	t.Helper()
	db := openDB(path)
	must(db.ExecContext(t.Context(), strings.Join(statements, ";\n")))
	check(db.Close())
}

// newSource returns the path of a closed database.
func newSource(t testing.TB, statements ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), sharedFile)
	execute(t, path, append([]string{schema}, statements...)...)
	return path
}

// manyTasks inserts tasks with the ids t00001, t00002 and so on.
func manyTasks(n int) string {
	return fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO task_runs (task_id, created_at, task) SELECT format('t%%05d', i), i, format('work %%05d %%200s', i,
		'') FROM n`, n)
}

// importAll fails the test unless every file can be read.
func importAll(t testing.TB, l *ledger.Ledger, paths ...string) Report {
	t.Helper()
	report := must(Import(t.Context(), l, retention, paths))
	for _, source := range report.Sources {
		if source.Error != "" {
			t.Fatalf("%s: %s", source.Path, source.Error)
		}
	}
	return report
}

func history(t *testing.T, l *ledger.Ledger, id task.ID) []string {
	t.Helper()
	var notes []string
	for _, e := range must(l.Events(t.Context(), id, 0, 100)) {
		notes = append(notes, e.Message)
	}
	return notes
}

// filesIn returns the contents of every file below dir.
func filesIn(dir string) map[string]string {
	files := map[string]string{}
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = string(must(os.ReadFile(path)))
		}
		return err
	}))
	return files
}

// importUntouched is importAll, and fails the test if a byte below dir changes.
func importUntouched(t *testing.T, l *ledger.Ledger, dir string) Report {
	t.Helper()
	before := filesIn(dir)
	report := importAll(t, l, Find(dir)...)
	after := filesIn(dir)
	if !maps.Equal(before, after) {
		t.Errorf("the source changed: it had %v, and has %v", slices.Sorted(maps.Keys(before)),
			slices.Sorted(maps.Keys(after)))
	}
	return report
}

func decode(text []byte) (value any) {
	check(json.Unmarshal(text, &value))
	return value
}

func asJSON(value any) any { return decode(must(json.Marshal(value))) }

// absent, as a wanted value, says that the key must not be there.
const absent = "(absent)"

// covers fails the test unless got has all that want has, in the same order.
func covers(t *testing.T, path string, got, want any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			field, ok := object[key]
			if !ok {
				field = absent
			}
			covers(t, path+"."+key, field, value)
		}
	case []any:
		list, ok := got.([]any)
		if !ok || len(list) != len(want) {
			t.Errorf("%s = %v, want a list of %d", path, got, len(want))
			return
		}
		for i := range want {
			covers(t, fmt.Sprintf("%s[%d]", path, i), list[i], want[i])
		}
	default:
		if got != want {
			t.Errorf("%s = %#v, want %#v", path, got, want)
		}
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
