package ledger_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestASessionsTasksIncludeLongWorkThatHasJustEnded(t *testing.T) {
	onBoth(t, func(t *testing.T, w world) {
		asked := func(a *ledger.Admission) { a.Task.RequesterSessionKey = "s" }
		w.run("long", asked)
		for _, id := range []task.ID{"a", "b", "c"} {
			w.Clock.Advance(time.Hour)
			w.run(id, asked)
			w.end(id, task.Succeeded)
		}
		w.Clock.Advance(time.Hour)
		w.end("long", task.Failed)
		same(t, "tasks", ids(got(w.TasksOf(w.ctx, "s", 2)).must(t)), []task.ID{"long", "c", "b"})
	})
}
