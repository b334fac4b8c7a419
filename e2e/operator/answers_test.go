package operator

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

const newest = "2026.9.6"

// fixture is a state root that OpenClaw wrote, with the answers of its CLI.
type fixture struct {
	dir, root    string // root is a copy
	CapturedAtMs task.Time
	Answers      []recorded
}

type recorded struct {
	Args      []string
	File, SQL string
	Exit      int
}

type object = map[string]any

func openFixture(t *testing.T, version, index string) fixture {
	t.Helper()
	f := fixture{dir: filepath.Join(need.Shared(t), "openclaw", "fixtures", version), root: t.TempDir()}
	check(os.CopyFS(f.root, os.DirFS(filepath.Join(f.dir, "root"))))
	// Only index.json has the time at its top.
	for _, name := range []string{"index.json", index} {
		f.Answers = nil
		check(json.Unmarshal(must(os.ReadFile(filepath.Join(f.dir, name))), &f))
	}
	return f
}

func (f fixture) database() string { return filepath.Join(f.root, "state", "openclaw.sqlite") }

func (f fixture) answer(t testing.TB, file string) object {
	return rig.Decode[object](t, string(must(os.ReadFile(filepath.Join(f.dir, file)))))
}

// moveIn returns a new installation that has imported the fixture, and whose clock
// is held at the time of the answers.
func (f fixture) moveIn(t *testing.T) *rig.Rig {
	r := at(rig.New(t), f.CapturedAtMs)
	r.Run("doctor", "--from", f.root)
	return r
}

// covers checks that got has all that want has, and its rows in the same order.
// With keysOnly, values may differ, and so may the lengths of lists.
func covers(t testing.TB, path string, got, want any, keysOnly bool) {
	t.Helper()
	switch want := want.(type) {
	case object:
		fields, _ := got.(object)
		for key, value := range want {
			if field, ok := fields[key]; ok {
				covers(t, path+"."+key, field, value, keysOnly)
			} else {
				t.Errorf("%s lacks %s", path, key)
			}
		}
	case []any:
		rows, ok := got.([]any)
		if !ok || len(rows) != len(want) && !keysOnly {
			t.Errorf("%s has %d rows, want %d", path, len(rows), len(want))
			return
		}
		for i := range min(len(rows), len(want)) {
			covers(t, fmt.Sprintf("%s[%d]", path, i), rows[i], want[i], keysOnly)
		}
	default:
		if got != want && !keysOnly {
			t.Errorf("%s = %#v, want %#v", path, got, want)
		}
	}
}

// withoutWording drops what is said in prose, and so may differ.
func withoutWording(answer object) object {
	rows, _ := answer["findings"].([]any)
	for _, finding := range rows {
		delete(finding.(object), "detail")
	}
	if failure, ok := answer["error"].(object); ok {
		delete(failure, "message")
	}
	return answer
}

func (rec recorded) replay(r *rig.Rig, wantExit int) object {
	r.T.Helper()
	result := r.Try(rec.Args...)
	if result.Code != wantExit {
		r.T.Errorf("%q exited %d, want %d: %s", rec.Args, result.Code, wantExit, result.Stderr)
	}
	return rig.Decode[object](r.T, result.Stdout)
}

func TestOpenClaw_RecordedAnswersAreOursToo(t *testing.T) {
	t.Parallel()
	f := openFixture(t, newest, "index.json")
	r := f.moveIn(t)
	stored := map[any]object{}
	for _, row := range f.answer(t, "answers/list.json")["tasks"].([]any) {
		stored[row.(object)["taskId"]] = row.(object)
	}
	compared := 0
	for _, rec := range append(f.Answers, openFixture(t, newest, "variants.json").Answers...) {
		if !slices.Contains(rec.Args, "--json") || rec.SQL != "" || rec.Args[0] == "status" ||
			rec.Args[1] == "maintenance" {
			continue
		}
		want := withoutWording(f.answer(t, rec.File))
		// OpenClaw's show projects a loss that its list does not have.
		if row, ok := stored[want["taskId"]]; ok && want["status"] == "lost" && row["status"] != "lost" {
			want = row
		}
		covers(t, strings.Join(rec.Args, " "), rec.replay(r, rec.Exit), want, false)
		compared++
	}
	if compared < 50 {
		t.Errorf("only %d answers were compared", compared)
	}
	wantNoGateway(r)
}

func TestOpenClaw_MaintenanceAndStatusKeepItsKeysAndNumbers(t *testing.T) {
	t.Parallel()
	f := openFixture(t, newest, "index.json")
	r := f.moveIn(t)
	preview, applied := f.answer(t, "answers/maintenance.json"), f.answer(t, "answers/maintenance-apply.json")
	status := f.answer(t, "answers/status-tasks.json")
	covers(t, "status", ask[object](r, "status"), status, true)

	// OpenClaw counts as if it had swept. We count what is stored, as its audit does.
	stored := f.answer(t, "answers/audit.json")["summary"]
	got := ask[object](r, "tasks", "maintenance")
	covers(t, "preview", got, preview, true)
	delete(preview, "tasks")
	preview["auditBefore"], preview["auditAfter"], applied["auditBefore"] = stored, stored, stored
	covers(t, "preview", got, preview, false)
	covers(t, "apply", ask[object](r, "tasks", "maintenance", "--apply"), applied, false)
	wantNoGateway(r)
}

// Once the loss that OpenClaw projects is stored, its status is ours in every number.
func TestOpenClaw_StatusCountsByItsRules(t *testing.T) {
	t.Parallel()
	f := openFixture(t, newest, "index.json")
	lost := f.answer(t, "answers/show-id-projected-lost.json")
	execute(t, f.database(),
		`UPDATE task_runs SET status = 'lost', ended_at = $1, last_event_at = $1, cleanup_after = $2
			WHERE task_id = $3`,
		int64(lost["endedAt"].(float64)), int64(lost["cleanupAfter"].(float64)), lost["taskId"])
	covers(t, "status", ask[object](f.moveIn(t), "status"), f.answer(t, "answers/status-tasks.json"), false)
}

func TestOpenClaw_OneDamagedRowHidesNoOther(t *testing.T) {
	t.Parallel()
	for _, rec := range openFixture(t, newest, "variants.json").Answers {
		if rec.SQL == "" {
			continue
		}
		t.Run(filepath.Base(rec.File), func(t *testing.T) {
			t.Parallel()
			f := openFixture(t, newest, "index.json")
			execute(t, f.database(), rec.SQL)
			damaged := func(id any) bool { return strings.Contains(rec.SQL, id.(string)) }
			got := rec.replay(f.moveIn(t), 0)
			switch rec.Args[1] {
			case "list":
				want := f.answer(t, "answers/list.json")
				for _, row := range want["tasks"].([]any) {
					if damaged(row.(object)["taskId"]) {
						row.(object)["status"] = "bogus"
					}
				}
				covers(t, "list", got, want, false)
			case "maintenance":
				covers(t, "maintenance", got["maintenance"], f.answer(t, "answers/maintenance.json")["maintenance"],
					false)
			case "audit":
				// Each finding of OpenClaw's, and those about the other flows, which it drops.
				without := func(answer object, drop func(object) bool) []any {
					return slices.DeleteFunc(slices.Clone(withoutWording(answer)["findings"].([]any)),
						func(row any) bool { return drop(row.(object)) })
				}
				ofOtherFlow := func(row object) bool {
					return row["kind"] == "task_flow" && row["code"] != "restore_failed"
				}
				ofDamaged := func(row object) bool { return damaged(row["token"]) }
				covers(t, "theirs", without(got, ofOtherFlow), without(f.answer(t, rec.File), ofOtherFlow), false)
				covers(t, "the rest", without(got, ofDamaged), without(f.answer(t, "answers/audit.json"), ofDamaged),
					false)
			default:
				t.Fatalf("no rule for %q", rec.Args)
			}
		})
	}
}

func TestOpenClaw_OlderVersionsArriveWholeUnderTheNewestRules(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2026.5.22", "2026.7.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			f := openFixture(t, version, "index.json")
			r := f.moveIn(t)
			tasks, flows := f.answer(t, "answers/list.json"), f.answer(t, "answers/flow-list.json")
			rows := slices.Clone(tasks["tasks"].([]any))
			for _, flow := range flows["flows"].([]any) {
				rows = append(rows, flow.(object)["tasks"].([]any)...)
			}
			for _, row := range rows {
				repairAsNewest(row.(object))
			}
			covers(t, "list", ask[object](r, "tasks", "list"), tasks, false)
			covers(t, "flow list", ask[object](r, "tasks", "flow", "list"), flows, false)

			// These versions took a flow that ended blocked for a stale one, and kept a loss for a week.
			for _, finding := range findings(r) {
				if finding.Code == api.StaleBlocked && finding.Flow.EndedAt != 0 {
					t.Errorf("flow %s has ended, and is called stale", finding.Token)
				}
			}
			r.Run("tasks", "maintenance", "--apply")
			const day = 24 * 60 * 60 * 1000
			for _, kept := range list(r) {
				if kept.Status == task.Lost && kept.EndedAt+day <= f.CapturedAtMs ||
					kept.Status.Terminal() && kept.CleanupAfter <= f.CapturedAtMs {
					t.Errorf("task %s (%s) outlived its retention", kept.ID, kept.Status)
				}
			}
		})
	}
}

// repairAsNewest makes the two repairs of a task's times that only 2026.9.6 makes.
func repairAsNewest(row object) {
	last, hasLast := row["lastEventAt"].(float64)
	if _, ended := row["endedAt"]; !ended && hasLast && task.Status(row["status"].(string)).Terminal() {
		row["endedAt"] = last
	}
	if ended, ok := row["endedAt"].(float64); ok && hasLast {
		row["lastEventAt"] = max(last, ended)
	}
}
