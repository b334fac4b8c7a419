package importer

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/task"
)

func TestAJSONFileWithNoListOfJobsIsReported(t *testing.T) {
	for text, want := range map[string]bool{
		`{"gateway":{"port":18789}}`: true,
		`null`:                       true,
		`{"version":1,"jobs":[]}`:    false,
	} {
		path := filepath.Join(t.TempDir(), "openclaw.json")
		check(os.WriteFile(path, []byte(text), 0o600))
		var report Report
		check(ImportJobs(t.Context(), nil, []string{path}, &report))
		problem := report.Sources[0].Error
		if (problem != "") != want {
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

// importFiles imports cron/jobs.json from a directory with these files.
func importFiles(t *testing.T, files map[string]string) (jobs []task.Job, report Report) {
	dir := t.TempDir()
	for name, text := range files {
		check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	store := func(_ context.Context, j task.Job) (bool, error) {
		jobs = append(jobs, j)
		return true, nil
	}
	check(ImportJobs(t.Context(), store, []string{filepath.Join(dir, "jobs.json")}, &report))
	return jobs, report
}

func TestEachOfOpenClawsEarlierFormsOfAJobIsRead(t *testing.T) {
	const turn = `"payload":{"kind":"agentTurn","message":"hi"`
	for old, want := range map[string]string{
		`"jobId":"old"`: `"id":"old"`,
		`"id":7`:        `"id":"7"`,

		`"schedule":" 0 7 * * * "`: `"schedule":{"kind":"cron","expr":"0 ` +
			`7 * * *"}`,
		`"schedule":{"kind":"Cron","cron":"0 7 * * *","tz":"Asia/Tokyo"}`: `"schedule":{"kind":"cron","expr":"0 7 * ` +
			`* *","tz":"Asia/Tokyo"}`,
		`"schedule":{"atMs":1800000000000}`: `"schedule":{"kind":"at",` +
			`"at":"2027-01-15T08:00:00Z"}`,
		`"schedule":{"kind":"at","at":"2027-01-31T18:00"}`:                `"at":"2027-01-31T18:00:00Z"`,
		`"schedule":{"kind":"at","at":"2027-01-31"}`:                      `"deleteAfterRun":false`,
		`"createdAtMs":5,"schedule":{"kind":"every","everyMs":"60000.5"}`: `"everyMs":60000,"anchorMs":5}`,

		turn +
			`,"deliver":true,"channel":"Telegram","to":"42","threadId":7,"bestEffortDeliver":true}`: `"delivery":` +
			`{"mode":"announce","channel":"telegram","to":"42","threadId":"7","bestEffort":true}`,
		turn +
			`,"provider":"slack","to":"C1"},"delivery":{"mode":"none","channel":"last"}`: `"delivery":` +
			`{"mode":"announce","channel":"slack","to":"C1"}`,
		turn +
			`,"deliver":false,"to":"42"}`: `"delivery":{"mode":"none"`,
		turn +
			`},"delivery":{"mode":"deliver","channel":"last","to":"telegram:group:-100"}`: `"delivery":` +
			`{"mode":"announce","channel":"telegram","to":"-100"}`,
		turn +
			`},"channel":"discord","to":"user:9","model":"a/b","thinking":"low"`: `"model":"a/b","thinking":"low"},` +
			`"delivery":{"mode":"announce","channel":"discord","to":"user:9"}`,
		turn +
			`},"sessionKey":"agent:ops:main","sessionTarget":"Isolated"`: `"agentId":"ops","schedule"`,

		`"message":"hi","timeoutSeconds":30`: `"payload":{"kind":"agentTurn","message":"hi",` +
			`"timeoutSeconds":30}`,
		`"command":"tidy up"`:                                `"payload":{"kind":"systemEvent","text":"tidy up"}`,
		`"payload":{"kind":"systemevent","message":"wake"}`:  `"payload":{"kind":"systemEvent","text":"wake"}`,
		`"payload":{"kind":"command","argv":["true"]}`:       `"timeoutSeconds":600},"pauseAfter":10`,
		`"payload":{"kind":"command","timeoutSeconds":0}`:    `"timeoutSeconds":0}`,
		`"state":{"lastStatus":"error"}`:                     `"lastRunStatus":"error"`,
		`"notify":true`:                                      `no setting for its notify`,
		`"failureAlert":{"mode":"webhook","to":"https://x"}`: `no setting for its failureAlert webhook`,
	} {
		jobs, report := importFiles(t, map[string]string{"jobs.json": `{"jobs":[{` + old + `}]}`})
		got, _ := json.Marshal(jobs)
		if !strings.Contains(string(got), want) {
			t.Errorf("%s\n  became %s %v\n  want %s", old, got, report.Skipped, want)
		}
	}
}

func TestAJobsFileIsReadAsOpenClawReadsIt(t *testing.T) {
	files := map[string]string{
		"jobs.json": "// edited by hand\n[{id: 'a', createdAtMs: 1800000000000, text: 'x',}, {text: 'y'}, " +
			"{text: 'z'},]",
		"jobs-state.json": `{"version":1,"jobs":{"a":{"state":{"lastRunStatus":"ok"}}}}`,
	}
	jobs, report := importFiles(t, files)
	if len(jobs) != 3 || jobs[0].State.LastRunStatus != task.RunOK || jobs[0].CreatedAt != 1800000000000 {
		t.Fatalf("got %+v and %+v", jobs, report)
	}
	again, _ := importFiles(t, files)
	if jobs[1].ID != again[1].ID || jobs[1].ID == jobs[2].ID {
		t.Errorf("jobs with no id got %s and %s, and then %s", jobs[1].ID, jobs[2].ID, again[1].ID)
	}
}
