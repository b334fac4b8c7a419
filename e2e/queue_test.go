package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

const oneSlot = "[gateway]\nmax_running = 1"

func TestQueueIsDurableOrderedAndFair(t *testing.T) {
	t.Parallel()
	s := newWorld(t, oneSlot)
	held := s.gate()
	s.Shim(s.run(held.String()), 1)
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprintf("echo a%d >> order; test %[1]d -lt 3 || %s", i, forever))
	}
	many := s.submit(api.Common{Requester: "s-1"}, lines...)
	few := s.run("echo b >> order", "--requester", "s-2")
	rig.Same(t, "waitingFor", s.Show(few).WaitingFor, "a free slot")
	rig.Has(t, s.Run("tasks", "--limit", "1"), "queued", "waiting for a free slot")
	rig.Has(t, s.Run("tasks", "cancel", many[1]), "Cancelled")

	s.KillGateway()
	held.open()
	s.ends(many[2], task.Succeeded)
	rig.Eventually(t, "the fourth has run", func() bool { return len(words(s.read("order"))) >= 4 })
	rig.Same(t, "order", words(s.read("order")), words("a0 b a2 a3"))
	rig.Same(t, "running", len(s.tasks("--status", "running")), 1)
}

func TestTimeInTheQueueIsNotTakenFromTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 500 * time.Millisecond
	s := newWorld(t, oneSlot)
	held := s.gate()
	s.run(held.String())
	id := s.run(forever, "--timeout", limit.String())
	s.Until(id, "it has been queued for longer than its limit", func(queued task.Task) bool {
		return time.Since(queued.CreatedAt.Time()) > limit
	})
	opened := task.TimeOf(time.Now())
	held.open()
	ran := s.ends(id, task.TimedOut).EndedAt.Sub(opened)
	if ran < limit {
		t.Errorf("it was given %s", ran)
	}
}

func TestParentThatWaitsLendsItsSlotToItsChild(t *testing.T) {
	t.Parallel()
	const cleared = `env -i PATH="$PATH" ERRAND_STATE_DIR="$ERRAND_STATE_DIR" `
	for name, line := range map[string]string{
		"run --wait":          "errand run --wait -- echo from the child",
		"tasks wait":          "errand tasks wait $(errand run -- echo from the child)",
		"logs -f":             "errand tasks logs -f $(errand run -- echo from the child)",
		"cleared environment": cleared + "errand run --wait -- echo from the child",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newWorld(t, oneSlot)
			parent := s.ends(s.run(line), task.Succeeded)
			rig.Has(t, parent.Result(), "from the child")
			rig.Same(t, "the child's parent", s.tasks()[0].ParentTaskID, parent.ID)
		})
	}
}

func TestWaitingForAnApprovalOrARetryHoldsNoSlot(t *testing.T) {
	t.Parallel()
	s := newWorld(t, oneSlot)
	s.untilAsked(s.spawn("ask deploy"), "deploy")
	retrying := s.run("false", "--retry", "100")
	s.ends(s.run("true"), task.Succeeded)
	rig.Same(t, "status", s.Show(retrying).Status, task.Running)
	s.Run("tasks", "cancel", retrying)
	s.ends(retrying, task.Cancelled)
}
