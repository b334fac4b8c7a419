package importer

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/gateway/hooks"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/task"
)

// fixture is a state root that OpenClaw wrote, with the answers of its CLI.
type fixture struct {
	dir, root    string // root is a copy
	CapturedAtMs task.Time
	Answers      []struct {
		Args         []string
		File, SQL    string
		CapturedAtMs task.Time
		Exit         int
	}
}

func openFixture(t *testing.T, version, index string) fixture {
	t.Helper()
	f := fixture{dir: filepath.Join(need.Shared(t), "openclaw", "fixtures", version), root: t.TempDir()}
	check(os.CopyFS(f.root, os.DirFS(filepath.Join(f.dir, "root"))))
	check(json.Unmarshal(must(os.ReadFile(filepath.Join(f.dir, index))), &f))
	return f
}

func (f fixture) answer(file string) map[string]any {
	return decode(must(os.ReadFile(filepath.Join(f.dir, file)))).(map[string]any)
}

func TestFixture_GivesOpenClawsAnswers(t *testing.T) {
	t.Parallel()
	f := openFixture(t, "2026.9.6", "index.json")
	l := newLedger(t, f.CapturedAtMs)
	report := importUntouched(t, l, f.root)
	if report.Tasks.Imported != 35 || report.Flows.Imported != 13 || len(report.Skipped)+len(report.Damaged) > 0 {
		t.Fatalf("report = %+v", report)
	}
	chores := must(l.Chores(t.Context()))
	if report.PastRetention != len(chores.Prune) {
		t.Errorf("%d are past retention, but the sweep would delete %d", report.PastRetention, len(chores.Prune))
	}

	stored := map[any]any{}
	for _, record := range f.answer("answers/list.json")["tasks"].([]any) {
		stored[record.(map[string]any)["taskId"]] = record
	}
	for _, recorded := range f.Answers {
		command := strings.Join(recorded.Args, " ")
		if !strings.HasSuffix(command, "--json") || recorded.Args[0] != "tasks" || recorded.Args[1] == "maintenance" ||
			strings.Contains(recorded.File, "bad-status") {
			continue
		}
		got, err := ask(t, l, recorded.Args[1:])
		if recorded.Exit != 0 {
			if !errors.Is(err, ledger.ErrNotFound) && !api.HasCode(err, api.CodeNotFound) {
				t.Errorf("%s: error = %v", command, err)
			}
			continue
		}
		want := f.answer(recorded.File)
		if want["error"] == "backing session missing" { // The loss may be projected.
			want = stored[want["taskId"]].(map[string]any)
		}
		findings, _ := want["findings"].([]any)
		for _, finding := range findings {
			delete(finding.(map[string]any), "detail")
		}
		covers(t, command, asJSON(must(got, err)), want)
	}
}

// ask answers the arguments that follow "tasks", as far as the ledger and the
// audit have a part in that.
func ask(t *testing.T, l *ledger.Ledger, args []string) (any, error) {
	ctx := t.Context()
	flag := func(name string) *string {
		i := slices.Index(args, name)
		if i >= 0 {
			return &args[i+1]
		}
		return nil
	}
	value := func(name string) string {
		if flag(name) == nil {
			return ""
		}
		return *flag(name)
	}
	switch {
	case args[0] == "list":
		filter := ledger.Filter{Runtime: task.Runtime(value("--runtime")), Status: task.Status(value("--status"))}
		if filter.Status == "blocked" {
			filter.Status, filter.Blocked = "", true
		}
		tasks, _, err := l.Page(ctx, filter, ledger.Cursor{}, 100)
		return map[string]any{
			"count":   len(tasks),
			"runtime": flag("--runtime"),
			"status":  flag("--status"),
			"tasks":   tasks,
		}, err
	case args[0] == "show":
		return l.Lookup(ctx, args[1])
	case args[0] == "audit":
		q := api.AuditQuery{Severity: (*api.Severity)(flag("--severity")), Code: (*api.FindingCode)(flag("--code"))}
		if flag("--limit") != nil {
			q.Limit = new(must(strconv.Atoi(value("--limit"))))
		}
		return audit.Report(findings(t, l), q), nil
	case args[1] == "show":
		return flow.Flows{Ledger: l}.Show(ctx, args[2])
	}
	filter := flow.Filter{Status: task.FlowStatus(value("--status"))}
	flows, _, err := flow.Flows{Ledger: l}.List(ctx, filter, ledger.Cursor{}, 100)
	return map[string]any{"count": len(flows), "status": flag("--status"), "flows": flows}, err
}

func findings(t *testing.T, l *ledger.Ledger) []api.Finding {
	survey := must(l.Survey(t.Context()))
	in := audit.Input{Now: l.Now(), Retention: retention, Tasks: survey.Tasks, BrokenJSON: survey.BrokenJSON}
	in.Flows = must(flow.ForAudit(t.Context(), l.Reader))
	return audit.Find(in)
}

func TestFixture_RemediesClearTheirFindings(t *testing.T) {
	t.Parallel()
	f := openFixture(t, "2026.9.6", "index.json")
	ctx, l := t.Context(), newLedger(t, f.CapturedAtMs)
	importAll(t, l, Find(f.root)...)
	for {
		all := findings(t, l)
		next := slices.IndexFunc(all, func(f api.Finding) bool { return !strings.Contains(f.Remedy, " show ") })
		if next < 0 {
			for _, left := range all {
				if left.Code != api.InconsistentTimestamps {
					t.Errorf("no command clears %s of %s", left.Code, left.Token)
				}
			}
			return
		}
		finding := all[next]
		args := strings.Fields(finding.Remedy)[2:]
		switch args[0] {
		case "cancel":
			must(l.Cancel(ctx, must(l.Lookup(ctx, args[1])).ID, "by the test"))
		case "dismiss":
			must(l.Dismiss(ctx, must(l.Lookup(ctx, args[1])).ID))
		case "flow":
			must(flow.Flows{Ledger: l}.Cancel(ctx, args[2]))
		case "maintenance":
			check(l.DoChores(ctx, must(l.Chores(ctx)), func(task.ID) error { return nil }))
		}
		if slices.ContainsFunc(findings(t, l),
			func(f api.Finding) bool { return f.Code == finding.Code && f.Token == finding.Token }) {
			t.Fatalf("%q did not clear %s", finding.Remedy, finding.Code)
		}
	}
}

func TestFixture_OneDamagedRowHidesNoOther(t *testing.T) {
	t.Parallel()
	f := openFixture(t, "2026.9.6", "variants.json")
	for _, variant := range f.Answers {
		if variant.SQL != "" {
			execute(t, Find(f.root)[0], variant.SQL)
		}
	}
	l := newLedger(t, f.Answers[0].CapturedAtMs)
	report := importAll(t, l, Find(f.root)...)
	if report.Tasks.Imported != 35 || report.Flows.Imported != 13 || len(report.Damaged) != 2 {
		t.Errorf("report = %+v", report)
	}
	// The flow had two findings while it was running.
	summary, healthy := audit.Summarize(findings(t, l)), int(f.answer("answers/audit.json")["count"].(float64))
	if summary.ByCode[api.RestoreFailed] != 1 || summary.Flows.ByCode[api.RestoreFailed] != 1 ||
		summary.Combined.Total != healthy {
		t.Errorf("summary = %+v", summary)
	}
}

func TestFixture_EveryColumnOfEveryRowArrives(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2026.5.22", "2026.7.1", "2026.9.6"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			f := openFixture(t, version, "index.json")
			ctx, path := t.Context(), filepath.Join(t.TempDir(), "ledger.sqlite")
			l := must(ledger.Open(ctx, path, ledger.Options{
				Hooks:     hooks.All(hooks.Settings{}),
				Retention: func() task.Retention { return retention },
				Now:       f.CapturedAtMs.Time,
			}))
			defer func() { check(l.Close()) }()
			importUntouched(t, l, f.root)

			for _, table := range []string{"task_runs", "task_delivery_state", "flow_runs"} {
				theirs, ours := map[string]map[string]any{}, dump(t, path, table)
				for _, source := range Find(f.root) {
					maps.Copy(theirs, dump(t, source, table))
				}
				if len(theirs) == 0 || len(ours) != len(theirs) {
					t.Errorf("%s has %d rows, want %d", table, len(ours), len(theirs))
				}
				for id, row := range theirs {
					notes, _ := ours[id]["import_notes"].(string)
					notes += strings.Join(history(t, l, task.ID(id)), "\n")
					for column, value := range row {
						kept := strings.Contains(notes, column+" was "+literal(value))
						got := ours[id][column]
						if got != value && !kept && (value != "" || got != nil) {
							t.Errorf("%s %s: %s = %v, want %v", table, id, column, got, value)
						}
					}
				}
			}

			// The older versions repair fewer times than 2026.9.6 does.
			want := f.answer("answers/list.json")
			for _, record := range want["tasks"].([]any) {
				delete(record.(map[string]any), "lastEventAt")
			}
			covers(t, "list", asJSON(must(ask(t, l, []string{"list"}))), want)
		})
	}
}

// dump returns a table's rows by their first column, or none if it is not there.
func dump(t *testing.T, path, table string) map[string]map[string]any {
	db := openDB(path)
	defer func() { check(db.Close()) }()
	all := map[string]map[string]any{}
	rows, err := db.QueryContext(t.Context(), `SELECT * FROM `+table)
	if err != nil {
		return all
	}
	defer func() { check(rows.Close()) }()
	columns := must(rows.Columns())
	for rows.Next() {
		row, fields := map[string]any{}, make([]any, len(columns))
		for i := range fields {
			fields[i] = new(any)
		}
		check(rows.Scan(fields...))
		for i, column := range columns {
			row[column] = *fields[i].(*any)
		}
		all[row[columns[0]].(string)] = row
	}
	check(rows.Err())
	return all
}
