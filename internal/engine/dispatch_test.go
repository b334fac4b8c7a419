package engine_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// submitToys gives an engine with two slots three tasks, one after another.
func submitToys(w *world) {
	w.configure(func(c *config.Config) { c.Gateway.MaxRunning = 2 })
	w.start()
	for _, id := range []task.ID{"a", "b", "c"} {
		must(w.Ledger.Admit(w.t.Context(), ledger.Admission{Task: record(id, toyRunner), Request: &task.Request{}}))
		w.pass(time.Second)
	}
}

func TestANewRunnerObeysMaxRunning(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		submitToys(w)
		w.want("b", task.Running)
		w.want("c", task.Queued)
		w.work.report("a", succeeded)
		w.want("c", task.Running)
	})
}

func TestARunnerThatTakesNoSlotLeavesThemFree(t *testing.T) {
	inWorld(t, func(_ *testing.T, w *world) {
		w.work.needsNoSlot = true
		submitToys(w)
		w.wantCalls("start a/1", "start b/1", "start c/1")
	})
}
