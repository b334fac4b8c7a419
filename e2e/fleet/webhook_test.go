package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAnyNodeTakesAWebhookAndAnotherRunsIt(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", patient), f.start("b", patient)
	j := rig.Decode[api.Job](t, a.Run("cron", "add", "--json", "--on-webhook", "--on", "a",
		"--command", `(echo $WHERE; cat "$ERRAND_PAYLOAD") >> got`))
	first, _ := b.Deliver(j, "1", "sent to b")
	again, _ := a.Deliver(j, "1", "sent to a")
	rig.Same(t, "the repeat", again, api.WebhookReceipt{OK: true, TaskID: first.TaskID, Duplicate: true})
	rig.Same(t, "the run", a.Wait(string(first.TaskID)).Status, task.Succeeded)
	got, err := os.ReadFile(filepath.Join(f.dir, "got"))
	must(t, err)
	rig.Same(t, "what it read", string(got), "a\nsent to b")
	rig.Lacks(t, a.Stored(), j.WebhookSecret, "sent to b")
}
