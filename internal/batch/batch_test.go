package batch_test

import (
	"fmt"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/batch"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

func TestEachTaskOfABatchTakesItsProjectsDefaults(t *testing.T) {
	w, dir := NewWorld(t, SQLite(t)), t.TempDir()
	const check = "find . -exec test -s {} +"
	admitter := w.Admitter(t, fmt.Sprintf("[projects.shop]\ndir = %q\ncheck = %q\nretry = 2", dir, check))
	in := api.SubmitBatch{Items: []task.OSString{"a", "b"}}
	in.Project, in.Command = "shop", []task.OSString{"echo"}

	made := Got(batch.Submit(w.Ctx, admitter, "", in)).Must(t)
	Same(t, "the batch's directory", made.Task.Dir, dir)
	Same(t, "its tasks", len(made.TaskIDs), 2)
	for i, id := range made.TaskIDs {
		request := Got(w.Request(w.Ctx, id)).Must(t)
		Same(t, "the command", request.Command, []task.OSString{"echo", in.Items[i]})
		Same(t, "the directory", string(request.Dir), dir)
		Same(t, "the check", request.Check, check)
		Same(t, "the retries", request.Retries, 2)
	}
}
