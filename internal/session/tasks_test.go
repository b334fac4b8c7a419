package session_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestASessionsTasksIncludeLongWorkThatHasJustEnded(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		asked := func(a *ledger.Admission) { a.Task.RequesterSessionKey = "s" }
		w.MustRun("long", asked)
		for _, id := range []task.ID{"a", "b", "c"} {
			w.Clock.Advance(time.Hour)
			w.MustRun(id, asked)
			w.MustEnd(id, task.Succeeded)
		}
		w.Clock.Advance(time.Hour)
		w.MustEnd("long", task.Failed)
		Same(t, "tasks", IDs(Got(session.RecentTasks(w.Ctx, w.Ledger, "s", 2)).Must(t)), []task.ID{"long", "c", "b"})
	})
}
