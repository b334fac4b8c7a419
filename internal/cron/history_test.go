package cron_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestHistoryKeepsSkippedRunsApart(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		j := w.add()
		failed, active := w.run(task.Failed, ""), w.fire()
		older, _, _ := w.fire(), w.fire(), w.fire() // These overlap with the active run.
		Got(w.jobs.Remove(w.Ctx, "job")).Must(t)

		history := func(q cron.HistoryQuery) (ids []task.ID) {
			h := Got(w.jobs.History(w.Ctx, string(j.ID), q)).Must(t)
			Same(t, "the counts", []int{h.Ran, h.Skipped}, []int{2, 3})
			for _, run := range h.Entries {
				ids = append(ids, run.TaskID)
			}
			return ids
		}
		Same(t, "the runs", history(cron.HistoryQuery{Limit: 2}), []task.ID{active, failed})
		Same(t, "the last page of skips", history(cron.HistoryQuery{Skipped: true, Offset: 2}), []task.ID{older})
	})
}

func TestNextTimesAreThoseThatTheJobGets(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.add()
		for _, s := range []task.Schedule{
			every(time.Hour), every(time.Hour),
			{Kind: task.ScheduleCron, Expr: "0 7 * * 1-5", TZ: "asia/tokyo", StaggerMs: 60_000},
			{Kind: task.ScheduleAt, At: w.Now().Add(day).Time().Format(time.RFC3339)},
		} {
			w.Clock.Advance(time.Minute)
			foretold := Got(cron.NextTimes(w.job().Job, s, w.Now())).Must(t)
			Same(t, "the times", foretold, w.edit(func(in *api.PutJob) { in.Schedule = s }).NextRuns)
		}
	})
}

func TestAJobThatChangedSinceItWasSeenIsNotRun(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		seen := w.add()
		edited := w.edit(func(in *api.PutJob) { in.Payload.Argv = []string{"false"} })
		Got(w.jobs.RunRevision(w.Ctx, "job", seen.Revision, api.RunJob{})).Is(t, ledger.ErrConflict)
		started := Got(w.jobs.RunRevision(w.Ctx, "job", edited.Revision, api.RunJob{})).Must(t)
		Same(t, "what has started", w.start(), []task.ID{started.TaskID})
	})
}
