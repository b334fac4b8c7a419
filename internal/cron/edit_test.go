package cron_test

import (
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestAddingAgainMakesNoSecondJob(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		declared := func(s *task.JobSpec) { s.DeclarationKey = " key " }
		first := w.add(declared)
		repeat := Got(w.jobs.Add(w.Ctx, api.PutJob{ID: first.ID, JobSpec: command()})).Must(t)
		Same(t, "the revision after a repeat of the request", repeat.Revision, first.Revision)
		edited := w.add(declared, overlap(task.OverlapQueue))
		Same(t, "the job with the key", edited.ID, first.ID)
		Same(t, "its policy", edited.Overlap, task.OverlapQueue)
		Got(w.jobs.Add(w.Ctx, api.PutJob{JobSpec: command()})).Is(t, ledger.ErrConflict)

		unnamed := func(s *task.JobSpec) { s.Name = " " }
		Same(t, "made-up names", []string{w.add(unnamed).Name, w.add(unnamed).Name}, []string{"true", "true"})
		_, err := w.jobs.Get(w.Ctx, "true")
		Same(t, "whether that name is ambiguous", api.HasCode(err, api.CodeAmbiguous), true)
	})
}

func TestAnEditMovesOnlyAScheduleThatItChanges(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		first := w.add(func(s *task.JobSpec) { s.Schedule = every(time.Hour) })
		w.Clock.Advance(time.Minute)
		same := w.edit(func(in *api.PutJob) { in.Schedule = every(time.Hour) })
		Same(t, "the next run", same.State.NextRunAt, first.State.NextRunAt)
		other := w.edit(func(in *api.PutJob) { in.Schedule = every(day) })
		Same(t, "the next run of another period", other.State.NextRunAt, w.Now().Add(day))

		stale := api.PutJob{JobSpec: first.JobSpec, ExpectedRevision: first.Revision}
		Got(w.jobs.Edit(w.Ctx, "job", stale)).Is(t, ledger.ErrConflict)
	})
}

func TestSecretsStayOutOfTheLedgerAndOutlastAnEdit(t *testing.T) {
	const token = "hunter2-long-enough"
	onBoth(t, func(t *testing.T, w *world) {
		id := w.add(func(s *task.JobSpec) { s.Payload.Env = map[string]string{"API_TOKEN": token} }).ID
		dir := filepath.Join(w.jobs.Root.Jobs(), string(id))
		edited := w.edit(func(in *api.PutJob) { in.Description = "edited" })
		Same(t, "files", w.files(dir), []string{edited.Revision + ".json"})
		Same(t, "in the ledger", strings.Contains(w.Column(`SELECT spec_json FROM cron_jobs`)[0], token), false)
		run := w.fire()
		Same(t, "a run's variables", Got(w.jobs.Admission.Files.Env(w.Ctx, run)).Must(t),
			[]string{"PATH=/bin", "API_TOKEN=" + token})
		w.MustCancel(run)

		w.OK(os.RemoveAll(dir))
		Same(t, "a run without the file", w.MustTask(w.fire()).Status, task.Failed)
		w.wantSent("secrets is gone")
		w.edit(func(in *api.PutJob) { in.Payload.Env["API_TOKEN"] = token })
		Got(w.jobs.Remove(w.Ctx, "job")).Must(t)
		Same(t, "files of a removed job", w.files(w.jobs.Root.Jobs()), nil)
	})
}

func TestAJobIsImportedDisabledAndOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		imported := task.Job{ID: "theirs", JobSpec: command(), Enabled: true}
		Same(t, "added", Got(w.jobs.Import(w.Ctx, imported)).Must(t), true)
		Same(t, "enabled", Got(w.jobs.AnyEnabled(w.Ctx)).Must(t), false)
		Same(t, "added again", Got(w.jobs.Import(w.Ctx, imported)).Must(t), false)
		Got(w.jobs.Remove(w.Ctx, "theirs")).Must(t)
		Same(t, "added after it was removed", Got(w.jobs.Import(w.Ctx, imported)).Must(t), false)
	})
}

func TestJobsOfSchema7GetTheNewDefaultsUnlessTheyWereImported(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "errand.sqlite")
	w := NewWorld(t, &Fixture{Clock: &Clock{}, DB: Got(sql.Open("sqlite", path)).Must(t), Path: path})
	defer w.DB.Close()
	w.OK(sqldb.CreateSQLite(w.Ctx, w.Path, 7))
	type limits struct {
		PauseAfter int
		Timeout    time.Duration
	}
	command := task.Payload{Kind: task.PayloadCommand, Argv: []string{`,"pauseAfter":10}`}}
	limited := task.Payload{Kind: task.PayloadCommand, TimeoutSeconds: new(5.0)}
	cases := map[task.JobID]struct {
		payload    task.Payload
		pauseAfter int
		want       limits
	}{
		"command":          {command, 10, limits{}},
		"flow":             {task.Payload{Kind: task.PayloadFlow}, 10, limits{}},
		"chosen":           {limited, 100, limits{100, 5 * time.Second}},
		"agent":            {task.Payload{Kind: task.PayloadACP}, 10, limits{10, time.Hour}},
		"imported":         {command, 10, limits{10, 10 * time.Minute}},
		"imported-limited": {limited, 10, limits{10, 5 * time.Second}},
	}
	for id, c := range cases {
		spec := Got(json.Marshal(task.JobSpec{Payload: c.payload, PauseAfter: c.pauseAfter})).Must(t)
		w.SQL(`INSERT INTO cron_jobs (job_id, name, spec_json, enabled, revision, created_at, updated_at)
			VALUES ($1, $1, $2, 1, 'r', 1, 1)`, id, string(spec))
	}
	w.SQL(`INSERT INTO imports (kind, id) VALUES ('job', 'imported'), ('job', 'imported-limited')`)

	w.Ledger = w.OpenAgain(t)
	jobs := newWorld(t, w.Fixture).jobs
	for id, c := range cases {
		j := Got(jobs.Get(w.Ctx, string(id))).Must(t)
		Same(t, string(id), limits{j.PauseAfter, j.Payload.Timeout()}, c.want)
		Same(t, "its command", j.Payload.Argv, c.payload.Argv)
	}
}
