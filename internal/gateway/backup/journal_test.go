package backup

import (
	"cmp"
	"os"
	"testing"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/shim/rundir"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// Whatever a power cut has left in a journal, a restore can read it, and finds what was added afterwards.
func FuzzJournal(f *testing.F) {
	for _, left := range []string{
		"", `{"admitted":{"task":{"taskId":"a`, "\x00\x00\x00", "null\n[]\n", `{"ended":{"error":"other"}}` + "\n",
		`{"admitted":{},"ended":7}`,
	} {
		f.Add([]byte(left))
	}
	runs, id := f.TempDir(), task.ID(uuid.NewString())
	dir := rundir.Of(runs, id)
	if err := os.Mkdir(string(dir), 0o700); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, left []byte) {
		if err := os.WriteFile(dir.Journal(), left, 0o600); err != nil {
			t.Fatal(err)
		}
		ended := task.Task{ID: id, Status: task.Succeeded}
		appendLine(dir, journal{Ended: &ended})
		appendLine(dir, journal{Delivery: task.Delivered})

		found := Got(readRuns(runs, nil)).Must(t)
		Same(t, "the end", found[0].Ended, &ended)
		Same(t, "the delivery", found[0].Delivery, task.Delivered)
	})
}

func TestATaskWithNoJournalStaysInItsSandbox(t *testing.T) {
	runs, id := t.TempDir(), task.ID(uuid.NewString())
	attempt := rundir.Of(runs, id).Attempt(1)
	spec := rundir.Spec{Format: rundir.Format, TaskID: id, Argv: []task.OSString{"true"}, Sandbox: &sandbox.Policy{}}
	if err := cmp.Or(os.MkdirAll(string(attempt), 0o700), attempt.WriteSpec(spec)); err != nil {
		t.Fatal(err)
	}

	admitted := admissionFromSpec(runs, run{id: id, attempt: 1}, nil)
	Same(t, "the task is sandboxed", admitted.Task.Sandboxed, true)
	Same(t, "a rerun would be", admitted.Request.IsSandboxed(), true)
}
