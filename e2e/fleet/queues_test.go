package fleet_test

import (
	"fmt"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestALockAndAPauseHoldAcrossNodes(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "")
	a.Run("queues", "set", "lock", "--max", "1")
	b.Run("queues", "pause")
	a.Start("run", "--queue", "lock", "--on", "nowhere", "--", "true") // It must keep nobody waiting.
	var last string
	var want []string
	for i, on := range []string{"a", "b", "b", "a", "b"} {
		line := fmt.Sprintf("echo in%d >> order; sleep 0.05; echo out%[1]d >> order", i)
		last = a.Start("run", "--queue", "lock", "--on", on, "--", line)
		want = append(want, fmt.Sprint("in", i), fmt.Sprint("out", i))
	}
	rig.Has(t, b.Show(last).WaitingFor, "all work is paused")
	rig.Same(t, "begun in the pause", len(f.lines("order")), 0)
	a.Run("queues", "resume")
	rig.Same(t, "the last", a.Wait(last).Status, task.Succeeded)
	rig.Same(t, "order", f.lines("order"), want)
}

func TestALockOutlastsItsHoldersNode(t *testing.T) {
	f := newFleet(t)
	b := f.start("b", hasty)
	b.Run("queues", "set", "lock", "--max", "1")
	b.Start("run", "--queue", "lock", "--retry", "1", "--",
		"echo $WHERE >> ran; [ $WHERE = a ] || { "+until("never")+"; }")
	f.awaitLines("ran", 1)
	a := f.start("a", patient)
	next := a.Start("run", "--queue", "lock", "--priority", "9", "--", "echo next >> ran")
	b.freeze()
	rig.Same(t, "the next", a.Wait(next).Status, task.Succeeded)
	rig.Same(t, "order", f.lines("ran"), []string{"b", "a", "next"})
}
