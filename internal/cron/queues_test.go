package cron_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestAJobCatchesUpAfterAPauseAndMissesNothing(t *testing.T) {
	for _, paused := range []string{ledger.AllWork, "q"} {
		for policy, madeUp := range map[task.MissedPolicy]int{
			task.MissedSkip: 0,
			task.MissedOnce: 1,
			task.MissedAll:  5,
		} {
			t.Run(paused+" "+string(policy), func(t *testing.T) {
				onBoth(t, func(t *testing.T, w *world) {
					w.MustSetQueue("q", 1)
					w.add(func(s *task.JobSpec) { s.Schedule, s.Queue, s.Missed = every(time.Hour), "Q", policy })
					w.MustSetPaused(paused, true)
					w.Clock.Advance(5*time.Hour + 30*time.Minute)
					w.restart()
					Same(t, "the next due time", w.catchUp(), 0)
					Same(t, "tasks", w.List(ledger.Filter{}), nil)
					Same(t, "jobs that missed a run", Got(w.jobs.Status(w.Ctx)).Must(t).Missed, 0)

					w.MustSetPaused(paused, false)
					w.catchUp()
					Same(t, "runs", len(w.List(ledger.Filter{Status: task.Queued})), madeUp)
					w.start()
					w.Clock.Advance(30 * time.Minute) // The next is due while they are still going.
					w.catchUp()
					Same(t, "missed runs", w.job().State.Missed, nil)
					w.wantSent()

					w.Clock.Advance(time.Hour)
					w.catchUp()
					Same(t, "a later overlap is reported", w.job().State.Missed != nil, true)
				})
			})
		}
	}
}
