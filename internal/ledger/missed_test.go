package ledger_test

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestRunsThatPileUpBehindOneThatHangsAlertOnce(t *testing.T) {
	for overlap, want := range map[task.OverlapPolicy][]string{
		task.OverlapSkip:  {"b task.cancelled"},
		task.OverlapQueue: {"c task.progress"},
		task.OverlapAllow: nil,
	} {
		t.Run(string(overlap), func(t *testing.T) {
			onBoth(t, func(t *testing.T, w world) {
				w.addJob(overlap)
				for _, id := range []task.ID{"a", "b", "c", "d"} {
					w.fire(id, Notify(task.Silent))
				}
				Same(t, "notices", w.deliverAll(), want)
				Same(t, "whether the job shows it", w.job().State.Missed != nil, want != nil)
			})
		})
	}
}

func TestARunWhoseRunnerIsGoneHoldsUpNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		w.addJob(task.OverlapSkip)
		w.fire("a")
		Got(w.RecordGone(w.Ctx, w.MustTask("a"), "its shim was killed")).Must(t)
		Same(t, "started", w.fire("b"), []task.ID{"b"})
	})
}

func TestJobsOfSchema7GetTheNewDefaultsUnlessTheyWereImported(t *testing.T) {
	t.Parallel()
	w := at(t, filepath.Join(t.TempDir(), "errand.sqlite"))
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

	l := Got(ledger.Open(w.Ctx, w.Path, w.Options())).Must(t)
	defer l.Close()
	for id, c := range cases {
		j := Got(l.Job(w.Ctx, id)).Must(t)
		Same(t, string(id), limits{j.PauseAfter, j.Payload.Timeout()}, c.want)
		Same(t, "its command", j.Payload.Argv, c.payload.Argv)
	}
}
