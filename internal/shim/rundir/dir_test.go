package rundir_test

import (
	"testing"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

func TestAnEarlierOutcomeIsNotAContinuationsAfterAPowerCut(t *testing.T) {
	dir := newAttempt(t)
	must(t, dir.WriteExit(rundir.Exit{Status: task.Succeeded}))
	put(t, dir, "spec.json", nil) // The first shim's was never synced.
	if !dir.IsBefore(1) {
		t.Error("the first shim's outcome passes for that of the continuation")
	}
	must(t, dir.Reopen())
	must(t, dir.WriteSpec(rundir.Spec{Continuation: 1}))
	if dir.IsBefore(1) {
		t.Error("the continuation would start again")
	}
}
