package importer

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand-run/errand/task"
)

func TestAJSONFileWithNoListOfJobsIsReported(t *testing.T) {
	for text, want := range map[string]bool{`{"gateway":{"port":18789}}`: true, `null`: true, `{"version":1,"jobs":[]}`: false} {
		path := filepath.Join(t.TempDir(), "openclaw.json")
		check(os.WriteFile(path, []byte(text), 0o600))
		var report Report
		check(ImportJobs(t.Context(), nil, []string{path}, &report))
		if problem := report.Sources[0].Error; (problem != "") != want {
			t.Errorf("%s gave the error %q", text, problem)
		}
	}
}

func TestNoJobIsTakenFromAFileThatHasChanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), sharedFile)
	execute(t, path, `CREATE TABLE cron_jobs (job_id TEXT, job_json TEXT)`,
		`INSERT INTO cron_jobs VALUES ('a', '{"id":"a"}'), ('b', '{"id":"b"}')`)
	store := func(context.Context, task.Job) (bool, error) {
		return true, os.Chtimes(path, time.Time{}, time.Unix(1, 0))
	}
	report := Report{Sources: []Source{{Path: path}}}
	check(ImportJobs(t.Context(), store, []string{path}, &report))
	if report.Jobs.Imported != 1 || report.Sources[0].Error != errChanged.Error() {
		t.Errorf("got %+v", report)
	}
}
